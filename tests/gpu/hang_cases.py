"""Kernels that do not end in time. Each spin ends by itself within 20 seconds."""

import re
from collections.abc import Iterator
from typing import Any

import checks as c
from running import Case, Check, Evidence, Failed, Lane

MODES = {
    "standard": ["--mode", "standard"],
    "light": ["--mode", "light"],
    "deep": ["--mode", "deep"],
    "no-marks": ["--marks", "off"],
}
KILL = ["--hang-timeout", "1", "--hang-kill"]
HANG = [c.found("hang"), c.blames_planted, c.kernel_is("^spin")]
EXACT = [c.found("hang", certainty="proven"), c.launched_at("hang.cu", "launch")]

# Signals cutrace, the shell's parent, some seconds after the kernel has been launched.
INTERRUPT = """
signal=$1 delay=$2; shift 2
(until grep -qs planted traced.stdout; do sleep 0.1; done; sleep "$delay"; kill -"$signal" $PPID) &
exec env --default-signal=INT "$@"
"""


def case(name: str, command: str, options: list[str], *checks: Check, **settings: Any) -> Case:
    words = ["@kernels/hang", *command.split()]
    return Case(f"hang-{name}", words, checks, options, lane=Lane.QUIET, **settings)


def interrupted(name: str, signal: str, command: str, options: list[str], *checks: Check) -> Case:
    words = ["bash", "-c", INTERRUPT, "-", signal, "3", "@kernels/hang", *command.split()]
    return Case(f"hang-{name}", words, checks, options, lane=Lane.QUIET)


def detail(name: str, pattern: str) -> Check:
    def check(evidence: Evidence) -> None:
        value = c.finding(evidence)["details"].get(name)
        if not re.fullmatch(pattern, value or ""):
            raise Failed(f"details.{name} is {value!r}, which does not match {pattern!r}")

    return check


def no_hang(evidence: Evidence) -> None:
    findings = evidence.report["findings"]
    c.expect("the errors", c.titles([f for f in findings if f["severity"] == "error"]), "none")


def hangs() -> Iterator[Case]:
    waits = [detail("waiting_threads", "1")]
    for mode, options in MODES.items():
        exact = {"no-marks": [], "light": [c.found("hang"), c.proven_by_counters]}
        marked = exact.get(mode, [*EXACT, detail("queued_behind", "5")])
        line = [c.points_to("hang.cu", "spin")] if mode == "deep" else []
        checks = [*HANG, *waits, *marked]
        yield interrupted(f"signal/{mode}", "TERM", "stuck sync", options, *checks)
        yield case(f"kill/{mode}", "stuck sync", [*options, *KILL], *checks, *line)
    yield interrupted("ctrl-c", "INT", "stuck sync", [], *HANG, c.points_to("hang.cu", "wait"))
    for way in ("poll", "copy", "free"):
        yield case(f"waiting/{way}", f"stuck {way}", [*MODES["light"], *KILL], *HANG, *waits)
    node = [c.found("hang"), c.kernel_is("^spin"), c.points_to("hang.cu", "spin")]
    yield case("graph", "graph", [*MODES["deep"], *KILL], *node)
    lazy = [c.points_to("hang.cu", "first launch"), c.mentions("newcomer", "EAGER")]
    yield interrupted("lazy-load", "INT", "lazy-load", [], c.found("hang"), *lazy)
    lines = [c.points_to("hang.cu", "barrier", "others"), c.mentions("128 of 384 threads wait")]
    yield case("barrier", "barrier", [*MODES["deep"], *KILL], c.found("hang"), *lines)
    finished = detail("finished_after_seconds", r"[\d.]+")
    yield case("goes-on", "slow 3", ["--hang-timeout", "1"], *HANG, finished, c.exits(0))


def healthy() -> Iterator[Case]:
    for mode, options in MODES.items():
        for command in ("idle", "steady"):
            name = f"{command}/{mode}"
            yield case(name, f"{command} 2", [*options, *KILL], no_hang, c.exits(0), c.was_traced)


def hang_cases() -> list[Case]:
    return [*hangs(), *healthy()]
