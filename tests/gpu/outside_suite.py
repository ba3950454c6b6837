#!/usr/bin/env python3
"""Runs a pytest command without and with cutrace, and compares the outcome of each test."""

import argparse
import json
import shlex
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

SHOWN = 20
WORST_FIRST = ("error", "failure", "skipped")

Outcomes = dict[str, str]


def read_outcomes(path: Path) -> Outcomes:
    """A test that fails and then errs in its teardown is listed twice."""
    marks: dict[str, set[str]] = {}
    for case in ElementTree.parse(path).iter("testcase"):
        name = f"{case.get('classname', '')}::{case.get('name', '')}"
        marks.setdefault(name, set()).update(child.tag for child in case)
    return {
        name: next((mark for mark in WORST_FIRST if mark in found), "passed")
        for name, found in marks.items()
    }


def run(label: str, command: list[str], folder: Path) -> tuple[int, Outcomes]:
    results, log = folder / f"{label}.xml", folder / f"{label}.log"
    start = time.monotonic()
    with log.open("wb") as output:
        status = subprocess.run(
            [*command, f"--junitxml={results}"],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            check=False,
        ).returncode
    try:
        outcomes = read_outcomes(results)
    except (OSError, ElementTree.ParseError) as error:
        sys.exit(f"outside_suite: the {label} run left no results ({error}); see {log}")
    counts = ", ".join(f"{n} {name}" for name, n in sorted(Counter(outcomes.values()).items()))
    print(f"{label}: exit {status} in {time.monotonic() - start:.1f} s; {counts}", flush=True)
    return status, outcomes


def differences(untraced: Outcomes, traced: Outcomes) -> list[str]:
    return [
        f"{name}: {untraced.get(name, 'absent')} without, {traced.get(name, 'absent')} with"
        for name in sorted(untraced.keys() | traced.keys())
        if untraced.get(name) != traced.get(name)
    ]


def print_findings(path: Path) -> None:
    report = json.loads(path.read_text())
    launches = sum(process["launches"] for process in report["processes"])
    print(
        f"verdict {report['verdict']}, complete {report['complete']}, "
        f"{len(report['processes'])} processes, {launches} launches"
    )
    for gap in report.get("gaps", [])[:SHOWN]:
        print(f"gap: {gap}")
    for finding in report["findings"]:
        tests = finding["tests"]
        print(f"{finding['severity']}[{finding['id']}]: {finding['title']}")
        print(f"  in {len(tests)} tests: {', '.join(tests[:3])}; {finding['victim_count']} victims")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cutrace", required=True, metavar="PATH", help="the command to test")
    parser.add_argument("--options", default="", help="for cutrace, as in --options='--mode light'")
    parser.add_argument("--keep", required=True, type=Path, metavar="DIR", help="a new folder")
    parser.add_argument("--together", action="store_true", help="make both runs at once")
    parser.add_argument("command", nargs="+", help="after --, a command that takes --junitxml")
    arguments = parser.parse_args()
    if arguments.keep.exists() and any(arguments.keep.iterdir()):
        parser.error(f"{arguments.keep} is not empty")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    folder = arguments.keep.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    report = folder / "report.json"
    tracer = [arguments.cutrace, "-o", str(folder / "trace"), "--json", str(report)]
    tracer += shlex.split(arguments.options)
    # The traced run goes first, so that it is the one that finds the compilers' caches empty.
    with ThreadPoolExecutor(2 if arguments.together else 1) as pool:
        first = pool.submit(run, "traced", [*tracer, "--", *arguments.command], folder)
        second = pool.submit(run, "untraced", arguments.command, folder)
    (traced_status, traced), (untraced_status, untraced) = first.result(), second.result()

    changed = differences(untraced, traced)
    print(f"{len(changed)} of {len(untraced)} tests differ")
    for line in changed[:SHOWN]:
        print(f"  {line}")
    print_findings(report)
    if "passed" not in untraced.values():
        print("no test passes without cutrace, so this shows nothing")
        return 1
    return 1 if changed or traced_status != untraced_status else 0


if __name__ == "__main__":
    sys.exit(main())
