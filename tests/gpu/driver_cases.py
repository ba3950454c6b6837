"""Cases for the driver-API programs of tests/programs/core, which `make test` runs on the fake."""

from collections.abc import Iterator
from typing import Any

import checks as c
from running import Case, Check, Evidence, Failed, Lane

PROVEN = c.found("kernel-fault", certainty="proven")
FAULTY_GRID = 7777  # only the faulty launch of a schedule or a storm has it
SCHEDULES = {"standard": range(20), "light": range(20, 26)}
CODES = {
    "load": 700,
    "store": 700,
    "atomic": 700,
    "assert": 710,
    "trap": 719,
    "misaligned": 716,
    "shared": 700,
}


def case(label: str, command: str, *checks: Check, **settings: Any) -> Case:
    name = "-".join([label, "driver", *command.split()[1:]])
    return Case(name, f"@programs/{command}".split(), checks, **settings)


def healthy(label: str, command: str, **settings: Any) -> Case:
    return case(label, command, c.undisturbed(), c.was_traced, compare=True, **settings)


def faults() -> Iterator[Case]:
    exact = [PROVEN, c.blames_planted]
    for kind, code in CODES.items():
        yield case("fault", f"fault {kind}", *exact, c.error_code(code))
    for command in ("loader dlsym", "loader proc-address", "loader proc-address per-thread"):
        yield case("fault", command, *exact)
    for scenario in ("threads", "exec-child"):
        yield case("fault", f"sticky {scenario}", *exact)
    listed = [c.found("kernel-fault"), c.blames_planted]
    yield case("fault-beside-busy", "sticky busy-stream", *listed, lane=Lane.QUIET)
    yield case("fault-beside-busy", "sticky destroyed-stream", *listed)

    finalizer = c.found("kernel-fault", when="finalizer")
    for first in ("unload", "stream", "free"):
        yield case("fault-in-cleanup", f"sticky cleanup {first}", *exact, finalizer, c.exits(0))
    unreported = [*exact, c.found("kernel-fault", when="unreported"), c.exits(0)]
    for ending in ("return", "destructor", "_exit"):
        yield case("fault-unreported", f"sticky unreported {ending}", *unreported, lane=Lane.QUIET)

    thrown = [c.found("kernel-exception", when="finalizer"), c.blames_planted, c.exits(0)]
    for variant in ("global", "flag", "info", "info worker"):
        yield case("exception-flag", f"exception {variant}", *thrown)
    for command in ("loader deepbind", "loader deepbind-only", "sticky waiting-stream"):
        yield case("fault-still-proven", command, *exact)
    yield case("fault-still-proven", "sticky idle-streams", *exact, lane=Lane.QUIET)


def mismatches() -> Iterator[Case]:
    mismatch = c.found("arch-mismatch")
    for route in ("data", "library"):
        yield case(
            "arch-mismatch", f"arch newer-gpu {route}", mismatch, c.mentions("(sm|compute)_120")
        )
        yield case(
            "arch-mismatch", f"arch other-a {route}", mismatch, c.mentions("(sm|compute)_100a")
        )
        yield case(
            "ptx-too-new", f"arch newer-ptx {route}", c.found("ptx-too-new"), c.mentions(r"9\.9")
        )
    two_gpus = {"LD_LIBRARY_PATH": "@fake", "FAKE_CUDA_DEVICES": "sm_80,sm_90"}
    checks = [mismatch, c.mentions("CUDA_VISIBLE_DEVICES=GPU-[-0-9a-f]*2")]
    yield Case(
        "other-gpu-fits-fake-driver", ["@programs/arch", "only-sm_90a"], checks, env=two_gpus
    )


def healthy_programs() -> Iterator[Case]:
    for command in ("healthy basic", "healthy memory", "exception converged", "loader manners"):
        yield healthy("healthy", command)
    for scenario in ("capture", "graph-update", "per-thread", "launch-kinds", "reset", "contexts"):
        yield healthy("healthy-feature", f"healthy {scenario}")
    yield healthy("waits-released", "healthy green", lane=Lane.QUIET)


def lists_faulty_grid(evidence: Evidence) -> None:
    grids = [(culprit.get("grid") or [0])[0] for culprit in c.culprits(evidence)]
    proven = c.finding(evidence)["certainty"] == "proven"
    if FAULTY_GRID not in grids or (proven and len(grids) > 1):
        raise Failed(f"the {'proven' if proven else 'listed'} launches have the grids {grids[:20]}")


def long_runs() -> Iterator[Case]:
    checks = [c.found("kernel-fault"), lists_faulty_grid]
    for mode, seeds in SCHEDULES.items():
        for seed in seeds:
            command = ["@programs/schedule", str(seed), "1"]
            # Some leave the fault to the exit check, whose second a crowded GPU can use up.
            options, name = ["--mode", mode], f"schedule-{mode}/{seed}"
            yield Case(name, command, checks, options, lane=Lane.ALONE, timeout=30)
    for position in range(3000, 3004):
        yield Case(f"storm/{position}", ["@programs/storm", str(position)], checks, lane=Lane.ALONE)


def backlogs() -> Iterator[Case]:
    listed = [c.found("kernel-fault"), c.blames_planted]
    for before in ("warm created", "warm legacy", "cold created"):
        yield case("backlog", f"stress backlog 700 {before}", *listed, c.proven_by_counters)
    yield case("backlog", "stress backlog 700 warm per-thread", *listed, c.proven_by_counters)
    yield case("backlog", "stress backlog 700 warm created overlap", *listed)
    for mode in ("light", "standard", "deep"):
        command, options = "stress deep-queue 960 kernel", ["--mode", mode]
        yield healthy(f"waits-released-{mode}", command, options=options, lane=Lane.QUIET)
    for nodes in (9, 100, 1000):
        yield healthy("waits-released", f"stress graph-queue 960 {nodes}", lane=Lane.ALONE)
    # With four or more, the release comes too late without cutrace as well.
    yield healthy("waits-released", "stress release-late 3", lane=Lane.QUIET)
    two = {"CUDA_DEVICE_MAX_CONNECTIONS": "2"}
    yield healthy("waits-released", "stress release-late 2", env=two, lane=Lane.QUIET)


def driver_cases() -> list[Case]:
    return [*faults(), *mismatches(), *healthy_programs(), *backlogs(), *long_runs()]
