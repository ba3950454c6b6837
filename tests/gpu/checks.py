"""The checks that cases are made of. Each compares the report with what the program printed."""

import json
import re
import shutil
import subprocess
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any

from running import ROOT, Check, Evidence, Failed, Json, Skipped


def expect(what: str, actual: object, wanted: object) -> None:
    if actual != wanted:
        raise Failed(f"{what} is {actual!r}, not {wanted!r}")


def marked_line(source: str, mark: str) -> tuple[str, int]:
    """The file name and number of the line under kernels/ whose comment is "line: MARK"."""
    lines = (ROOT / "kernels" / source).read_text().splitlines()
    numbers = [n for n, line in enumerate(lines, 1) if line.endswith(f" line: {mark}")]
    if len(numbers) != 1:
        raise ValueError(f"{source} has {len(numbers)} lines marked '{mark}'")
    return Path(source).name, numbers[0]


def titles(findings: list[Json]) -> str:
    return "; ".join(f"{finding['id']}: {finding['title']}" for finding in findings) or "none"


def finding(evidence: Evidence) -> Json:
    """Every faulty program has one cause, so there must be exactly one error."""
    errors: list[Json] = [f for f in evidence.report["findings"] if f["severity"] == "error"]
    if len(errors) != 1:
        raise Failed(f"{len(errors)} errors, not 1: {titles(errors)} ({evidence.traced.ending()})")
    return errors[0]


def culprits(evidence: Evidence) -> list[Json]:
    listed: list[Json] = finding(evidence).get("culprits") or []
    if not listed:
        raise Failed("the finding has no culprit")
    return listed


def planted(evidence: Evidence) -> Json:
    """The culprit that is the launch the program planted."""
    launch = int(evidence.traced.printed("planted: launch").split()[0])
    for culprit in culprits(evidence):
        if culprit["launch"] == launch:
            return culprit
    raise Failed(f"launch {launch} is not among {[c['launch'] for c in culprits(evidence)][:20]}")


def places(value: Any) -> Iterator[tuple[str, int]]:
    """Every file and line in a piece of the report, whether as fields or in its text."""
    if isinstance(value, dict):
        if value.get("file") and value.get("line"):
            yield Path(value["file"]).name, value["line"]
        yield from places(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from places(item)
    elif isinstance(value, str):
        for name, line in re.findall(r"([\w.-]+):(\d+)", value):
            yield name, int(line)


def found(identifier: str, **fields: str) -> Check:
    def check(evidence: Evidence) -> None:
        if finding(evidence)["id"] != identifier:
            raise Failed(f"wanted {identifier}, got {titles([finding(evidence)])}")
        for name, wanted in fields.items():
            if name != "certainty" or evidence.setup.marks != "off":
                expect(name, finding(evidence).get(name), wanted)
        expect("the verdict", evidence.report["verdict"], "failed")
        expect("complete", evidence.report["complete"], True)

    return check


def proven_by_counters(evidence: Evidence) -> None:
    if evidence.setup.marks == "auto":
        expect("certainty", finding(evidence)["certainty"], "proven")
        expect("the first source of evidence", finding(evidence)["evidence"][0], "counters")


def leads(evidence: Evidence) -> None:
    if evidence.setup.marks != "off":
        expect("the first culprit", culprits(evidence)[0], planted(evidence))


def leads_in_backlog(evidence: Evidence) -> None:
    """Marks thin out in a backlog, so without counters only the address can single it out."""
    proven_by_counters(evidence)
    leads(evidence)


def error_code(code: int) -> Check:
    return lambda evidence: expect("the error", finding(evidence)["error"]["code"], code)


def exits(status: int) -> Check:
    return lambda evidence: expect("the exit status", evidence.traced.status, status)


def blames_planted(evidence: Evidence) -> str:
    """The true launch is listed, and only it may be called proven."""
    planted(evidence)
    certainty, count = finding(evidence)["certainty"], len(culprits(evidence))
    if certainty == "proven":
        expect("the number of proven culprits", count, 1)
        return "proven"
    return f"{certainty}, among {count}"


def kernel_is(pattern: str) -> Check:
    """Of the planted launch or, where the program cannot count launches, of the first culprit."""

    def check(evidence: Evidence) -> None:
        counted = "planted: launch" in evidence.traced.stdout
        name = (planted(evidence) if counted else culprits(evidence)[0])["kernel"]
        if not re.search(pattern, name):
            raise Failed(f"the kernel is {name[:200]!r}, which does not match {pattern!r}")

    return check


def launched_at(source: str, mark: str) -> Check:
    place = marked_line(source, mark)

    def check(evidence: Evidence) -> None:
        stack = list(places(planted(evidence)["stack"]))
        if place not in stack:
            raise Failed(f"{place[0]}:{place[1]} is not in the culprit's stack {stack}")

    return check


def points_to(source: str, *marks: str) -> Check:
    """The finding names each marked line somewhere."""
    wanted = [marked_line(source, mark) for mark in marks]

    def check(evidence: Evidence) -> None:
        named = set(places(finding(evidence)))
        for mark, place in zip(marks, wanted, strict=True):
            if place not in named:
                raise Failed(f"the finding does not name {place[0]}:{place[1]} ({mark})")

    return check


def mentions(*patterns: str) -> Check:
    def check(evidence: Evidence) -> None:
        for pattern in patterns:
            if not re.search(pattern, json.dumps(finding(evidence))):
                raise Failed(f"the finding does not mention {pattern!r}")

    return check


def first_seen_as_printed(evidence: Evidence) -> None:
    """The report may name the runtime's call or the driver call beneath it."""
    call = evidence.traced.printed("first error:").split()[0]
    pattern = "cu(da|Mem)?" + re.sub("^cu(da|Mem)?", "", call)
    seen = (finding(evidence).get("first_seen") or {}).get("call")
    if not re.match(pattern, seen or ""):
        raise Failed(f"first seen by {seen}, but the program first saw it in {call}")


def counts_later_failures(evidence: Evidence) -> str:
    later, counted = int(evidence.traced.printed("later failures:")), finding(evidence)["follow_on"]
    expect("the number of calls that failed later", later, 900)
    if counted < later:
        raise Failed(f"follow_on is {counted}, but {later} later calls failed")
    return f"follow_on {counted}"


def explains_mismatch(kind: str, file: str) -> Check:
    """The file, the code it holds, the GPU, and a flag that builds for that GPU."""

    def check(evidence: Evidence) -> None:
        lines = (evidence.setup.build / "kernels/targets").read_text().splitlines()
        held = dict(line.split() for line in lines)[kind]
        mentions(re.escape(file), held, evidence.setup.gpu)(evidence)
        advice = " ".join(finding(evidence)["help"])
        if not re.search(f"-(arch|gencode).*{evidence.setup.gpu}", advice):
            raise Failed(f"the help gives no flag for {evidence.setup.gpu}: {advice!r}")

    return check


def sanitizer_finds_it(evidence: Evidence) -> str:
    """The printed command, run as it is, reports the fault in the culprit's kernel."""
    if not shutil.which("compute-sanitizer"):
        raise Skipped("compute-sanitizer is not installed")
    command = finding(evidence)["sanitizer_command"]
    run = subprocess.run(
        command, shell=True, env=evidence.env, capture_output=True, text=True, check=False
    )
    name = re.split("[<(]", culprits(evidence)[0]["kernel"])[0].split("::")[-1]
    # It names no kernel for an assertion, but reports one only in a launch that it checks.
    asserted = finding(evidence)["error"]["code"] == 710
    wanted = "Warp assert" if asserted else f"(at|Device Frame:) .*{re.escape(name)}"
    if not re.search(f"^=+ +{wanted}", run.stdout, re.MULTILINE):
        raise Failed(f"'{command}' did not stop in {name}: {run.stdout[-400:]!r}")
    return "the sanitizer agrees" + (" on that launch" if "--launch-skip" in command else "")


def shows(label: str) -> Check:
    return lambda evidence: f"{label} {evidence.traced.printed(label)[:120]}"


def last_line(evidence: Evidence) -> str:
    return evidence.traced.stdout.splitlines()[-1]


def expect_same(stream: str, traced: str, untraced: str) -> None:
    for ours, theirs in zip_longest(traced.split("\n"), untraced.split("\n")):
        if ours != theirs:
            raise Failed(f"{stream} has {ours!r:.200} where the untraced run has {theirs!r:.200}")


def undisturbed(status: int = 0, verdict: str = "healthy") -> Check:
    """The same output and exit status as without cutrace, and nothing to report."""

    def check(evidence: Evidence) -> None:
        traced, untraced, report = evidence.traced, evidence.untraced, evidence.report
        assert untraced
        if untraced.status != status:
            raise Failed(f"the program fails without cutrace ({untraced.ending()})")
        if traced.status != status:
            raise Failed(f"the program fails only under cutrace ({traced.ending()})")
        if report["verdict"] != verdict:
            raise Failed(f"the verdict is {report['verdict']}: {titles(report['findings'])}")
        expect("complete", report["complete"], True)
        expect_same("stdout", traced.stdout, untraced.stdout)
        expect_same("stderr", traced.stderr, untraced.stderr)

    return check


def launches_seen(evidence: Evidence) -> int:
    return sum(process["launches"] for process in evidence.report["processes"])


def was_traced(evidence: Evidence) -> None:
    """Silence proves nothing if cutrace never saw the program's kernels."""
    if not launches_seen(evidence):
        raise Failed("cutrace saw no launch")


def counts_as_profiler(evidence: Evidence) -> str:
    profiled = int(evidence.traced.printed("kernels:"))
    expect("the number of launches that cutrace saw", launches_seen(evidence), profiled)
    return f"{profiled} launches"


def exit_not_held_up(evidence: Evidence) -> str:
    """The margin covers the exit check's second and a session's start and end."""
    assert evidence.untraced
    times = f"{evidence.traced.seconds:.1f} s traced, {evidence.untraced.seconds:.1f} s untraced"
    if evidence.traced.seconds > evidence.untraced.seconds + 3.5:
        raise Failed(f"the exit was held up: {times}")
    return times
