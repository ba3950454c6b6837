#!/usr/bin/env python3
"""Plants random overruns on a real GPU, and scores what the reports say of them."""

import argparse
import json
import os
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice
from pathlib import Path

from running import Json, execute

PAGE = 4096
LEAST_RIGHT = 0.95
PROGRESS_EVERY = 50


def is_right(fault: Json, truth: list[str]) -> bool:
    argument, access, buffer, offset = int(truth[0]), truth[1], int(truth[2], 16), int(truth[3])
    return (
        (fault.get("argument"), fault.get("access")) == (argument, access)
        and int(fault["buffer"]["address"], 16) == buffer
        and abs(fault["offset"] - offset) < PAGE
    )


def score(report: Json, truth: list[str]) -> str:
    """One of right, wrong and silent; the first two either guessed or stated."""
    finding = report["findings"][0]
    fault = finding.get("fault") or {}
    if not fault.get("buffer"):
        return "silent"
    hedged = "probably" in finding["title"] or finding["certainty"] == "candidates"
    return f"{'right' if is_right(fault, truth) else 'wrong'}, {'guessed' if hedged else 'stated'}"


def trial(cutrace: str, build: Path, work: Path, seed: int) -> tuple[str, str] | None:
    """The kind of access and the score, or None if the access did not fault."""
    report = work / f"{seed}.json"
    command = [cutrace, "-o", str(work / str(seed)), "--json", str(report), "--"]
    command += [str(build / "kernels/overruns"), str(seed)]
    run = execute(command, os.environ, work / str(seed), 60)
    if run.status == 0:
        return None
    truth = run.printed("truth:").split()
    result = score(json.loads(report.read_text()), truth)
    if not result.startswith("right"):
        print(f"seed {seed}: {result}: {run.stderr.strip().splitlines()[0]}", flush=True)
    return truth[1], result


def tally(results: list[tuple[str, str]]) -> tuple[int, int]:
    """How many are right, and how many are wrong without "probably"."""
    scores = [result for _, result in results]
    return sum(each.startswith("right") for each in scores), scores.count("wrong, stated")


def summarise(results: list[tuple[str, str]]) -> str:
    right, false = tally(results)
    return f"{right} of {len(results)} right; {false} wrong without 'probably'"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cutrace", required=True, metavar="PATH", help="the command to test")
    parser.add_argument("--build", required=True, type=Path, metavar="DIR", help="make's BUILD")
    parser.add_argument("--trials", type=int, default=300, help="that must fault")
    parser.add_argument("--seed", type=int, default=1, help="of the first trial")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="store traces and output here")
    arguments = parser.parse_args()
    cutrace, build = str(Path(arguments.cutrace).absolute()), arguments.build.resolve()

    results: list[tuple[str, str]] = []
    seeds = iter(islice(count(arguments.seed), 4 * arguments.trials))
    with tempfile.TemporaryDirectory(prefix="overruns-") as scratch, ThreadPoolExecutor(14) as pool:
        work = (arguments.keep or Path(scratch)).resolve()
        work.mkdir(parents=True, exist_ok=True)
        while batch := list(islice(seeds, arguments.trials - len(results))):
            for result in pool.map(lambda seed: trial(cutrace, build, work, seed), batch):
                results += [result] if result else []
                if result and len(results) % PROGRESS_EVERY == 0:
                    print(f"so far: {summarise(results)}", flush=True)

    for (access, result), times in sorted(Counter(results).items()):
        print(f"{access:<8}{result:<16}{times}")
    print(summarise(results))
    right, false = tally(results)
    return int(len(results) < arguments.trials or right < LEAST_RIGHT * len(results) or false > 0)


if __name__ == "__main__":
    sys.exit(main())
