"""Cases for the runtime's own errors, destroyed handles and refused descriptors, by default."""

from collections.abc import Iterator
from typing import Any

import checks as c
from cupti_cases import QUIET
from running import Case, Check, Evidence, Skipped

SOURCE = "refusals.cu"
PROGRAMS = {"static": "refusals", "shared": "refusals-shared"}


def native(name: str, command: str, *checks: Check, **settings: Any) -> Case:
    return Case(name, f"@kernels/{command}".split(), checks, needs_libraries=True, **settings)


def same_output(evidence: Evidence) -> None:
    assert evidence.untraced
    c.expect_same("stdout", evidence.traced.stdout, evidence.untraced.stdout)


def is_unknown(evidence: Evidence) -> None:
    c.expect("the verdict", evidence.report["verdict"], "unknown")
    c.expect("the findings", c.titles(evidence.report["findings"]), "none")


def was_refused(evidence: Evidence) -> str:
    """Reading freed memory may happen to work."""
    if evidence.traced.status == 0:
        raise Skipped("the driver accepted the destroyed handle")
    return evidence.traced.ending()


def runtime_errors() -> Iterator[Case]:
    for label, program in PROGRAMS.items():
        checks = [c.found("no-device"), c.points_to(SOURCE, "set-device"), same_output]
        yield native(f"runtime-device/{label}", f"{program} set-device 9", *checks, compare=True)
        for flaw, code in {"kind": 21, "pitch": 12}.items():
            checks = [c.found("api-error"), c.error_code(code), c.points_to(SOURCE, "copy")]
            yield native(f"runtime-copy/{label}-{flaw}", f"{program} copy {flaw}", *checks)
        for flaw in ("block", "grid", "shared"):
            checks = [c.found("launch-rejected"), c.points_to(SOURCE, "launch")]
            yield native(f"runtime-launch/{label}-{flaw}", f"{program} launch {flaw}", *checks)
        command = f"{program} fail-elsewhere"
        yield native(f"runtime-elsewhere/{label}", command, c.undisturbed(1), compare=True)
    yield native("runtime-unseen", "tracer-stripped set-device 9", is_unknown)
    checks = [c.undisturbed(), c.was_traced]
    yield native("runtime-late-profiler", "tracer profile late", *checks, compare=True)
    command_words = ["tracer.py", "bad-device"]
    yield Case("runtime-torch", command_words, [c.found("no-device")], (), QUIET, ["torch"])


def stale_handles() -> Iterator[Case]:
    stale = [was_refused, c.found("stale-handle")]
    history = c.points_to(SOURCE, "stream-made", "stream-destroyed")
    for label, program in PROGRAMS.items():
        for heap in ("fresh", "reused"):
            for use in ("launch", "sync", "free", "query"):
                command = f"{program} stale-stream {use} {heap}"
                yield native(f"stale-stream/{label}-{use}-{heap}", command, *stale, history)
            place = c.points_to(SOURCE, "event-destroyed")
            command = f"{program} stale-event {heap}"
            yield native(f"stale-event/{label}-{heap}", command, *stale, place)
    yield native("stale-reset", "refusals stale-after-reset", *stale, c.points_to(SOURCE, "reset"))
    yield native("stale-churn", "refusals churn", c.undisturbed(), c.was_traced, compare=True)


def descriptors() -> Iterator[Case]:
    broken = {
        "stride": r"globalStrides\[0\] is 2002, and must be a multiple of 16",
        "address": "globalAddress is 0x.*aligned to 16 bytes",
        "box": r"boxDim\[1\] is 300, and must be at most 256",
        "swizzle": r"boxDim\[0\] is 128, and must be at most 64",
    }
    for flaw, text in broken.items():
        checks = [c.found("api-error"), c.mentions(text)]
        yield native(f"refused-tensor-map/{flaw}", f"refusals tensor-map {flaw}", *checks)
    command = "refusals tensor-map none"
    yield native("refused-tensor-map/none", command, c.undisturbed(), compare=True)
    checks = [c.found("api-error"), c.mentions("srcPitch is 32, and must be at least 128")]
    yield native("refused-copy", "refusals driver-copy", *checks)


def refusal_cases() -> list[Case]:
    return [*runtime_errors(), *stale_handles(), *descriptors()]
