#!/usr/bin/env python3
"""Runs the cases on a real GPU and prints which give their verdict."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

from cases import all_cases
from running import Case, Failed, Lane, Setup, Skipped, gather

MOST_JOBS = {Lane.QUIET: 6, Lane.ALONE: 1}


@dataclass(frozen=True)
class Result:
    case: Case
    status: str
    remark: str
    folder: Path


def judge(case: Case, setup: Setup, work: Path) -> Result:
    name = case.name.replace("/", "-")
    folder = work / name
    folder.mkdir()
    try:
        evidence = gather(case, setup, folder, work / f"{name}.caches")
        remarks = [check(evidence) for check in case.checks]
    except Skipped as reason:
        return Result(case, "SKIP", str(reason), folder)
    except (Failed, OSError) as reason:
        return Result(case, "FAIL", str(reason), folder)
    except (LookupError, TypeError, ValueError) as error:
        return Result(case, "FAIL", f"unexpected report or output: {error!r}", folder)
    return Result(case, "PASS", "; ".join(filter(None, remarks)), folder)


def run_cases(cases: list[Case], setup: Setup, work: Path, jobs: int) -> Iterator[Result]:
    for lane in Lane:
        pool = ThreadPoolExecutor(min(jobs, MOST_JOBS.get(lane, jobs)))
        try:
            futures = [pool.submit(judge, case, setup, work) for case in cases if case.lane is lane]
            for future in as_completed(futures):
                yield future.result()
        finally:
            pool.shutdown(cancel_futures=True)


def describe(results: list[Result]) -> str:
    """One line for a group, showing its worst result."""
    worst = min(results, key=lambda result: ("FAIL", "SKIP", "PASS").index(result.status))
    remark = worst.remark
    if len(results) > 1:
        passed = sum(result.status == "PASS" for result in results)
        which = "" if worst.status == "PASS" else f"{worst.case.name}: "
        remark = f"{passed} of {len(results)}; {which}{remark}"
    return f"{worst.status}  {worst.case.group:<40} {remark}".rstrip()


def keep(result: Result, earlier: list[Result], target: Path) -> None:
    """Keeps every failure, and the first pass of each group."""
    first_pass = result.status == "PASS" and all(other.status != "PASS" for other in earlier)
    if result.status == "FAIL" or first_pass:
        shutil.move(result.folder, target / result.folder.name)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cutrace", required=True, metavar="PATH", help="the command to test")
    parser.add_argument("--build", required=True, type=Path, metavar="DIR", help="make's BUILD")
    parser.add_argument("--only", default="", metavar="REGEX", help="run the cases that match")
    parser.add_argument(
        "--marks",
        choices=["auto", "on", "off"],
        default="auto",
        help="cutrace's option; with off, a launch need only be among the candidates",
    )
    parser.add_argument("--jobs", type=int, metavar="N", help="cases at once; 1 with --marks on")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="store traces and output here")
    arguments = parser.parse_args()
    if arguments.jobs is None:
        # On a shared GPU a backlog builds up, in which marks thin out.
        arguments.jobs = 1 if arguments.marks == "on" else min(12, len(os.sched_getaffinity(0)))
    if arguments.jobs < 1:
        parser.error("--jobs must be at least 1")
    if not shutil.which(arguments.cutrace):
        parser.error(f"cannot run {arguments.cutrace}")
    if arguments.keep and arguments.keep.exists() and any(arguments.keep.iterdir()):
        parser.error(f"{arguments.keep} is not empty")
    try:
        arguments.cases = [case for case in all_cases() if re.search(arguments.only, case.name)]
    except re.error as error:
        parser.error(f"--only: {error}")
    if not arguments.cases:
        parser.error(f"no case matches {arguments.only!r}")
    return arguments


def find_gpu(build: Path) -> str:
    probe = build / "kernels/healthy"
    if not os.access(probe, os.X_OK):
        sys.exit(f"scoreboard: cannot run {probe}; `make kernels` builds it")
    run = subprocess.run([probe, "gpu"], capture_output=True, text=True, check=False)
    if run.returncode != 0:
        sys.exit(f"scoreboard: no usable GPU: {run.stderr.strip()}")
    return run.stdout.strip()


def main() -> int:
    arguments = parse_arguments()
    build = arguments.build.resolve()
    cutrace = Path(shutil.which(arguments.cutrace) or "").absolute()
    setup = Setup(cutrace, build, find_gpu(build), arguments.marks)
    if arguments.keep:
        arguments.keep.mkdir(parents=True, exist_ok=True)

    sizes = Counter(case.group for case in arguments.cases)
    groups: dict[str, list[Result]] = defaultdict(list)
    totals: Counter[str] = Counter()
    with tempfile.TemporaryDirectory(prefix="scoreboard-") as work:
        for result in run_cases(arguments.cases, setup, Path(work), arguments.jobs):
            group = groups[result.case.group]
            if arguments.keep:
                keep(result, group, arguments.keep)
            group.append(result)
            totals[result.status] += 1
            if len(group) == sizes[result.case.group]:
                print(describe(group), flush=True)
    print(f"{totals['PASS']} passed, {totals['FAIL']} failed, {totals['SKIP']} skipped")
    return 1 if totals["FAIL"] or not totals["PASS"] else 0


if __name__ == "__main__":
    sys.exit(main())
