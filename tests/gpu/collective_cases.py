"""Jobs with the real NCCL on one GPU: a C program, and PyTorch under torchrun.

ALL_JOBS=1 gives every scenario, on two ranks and on four.
"""

import os
import sys
from collections.abc import Iterator

import checks as c
from running import ROOT, Case, Check, Evidence, Lane

ENV = {
    "NCCL_SOCKET_IFNAME": "lo",
    "NCCL_NET": "Socket",
    "NCCL_RAS_ENABLE": "0",
    "OMP_NUM_THREADS": "1",
    "PYTHONWARNINGS": "ignore",
    # By default the watchdog waits a minute for Flight Recorder before it aborts.
    "TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": "100",
}
SCRIPT = "python/collectives.py"
SAMPLE = {
    *("nccl-torch-ddp/2", "nccl-torch-skip/2", "nccl-torch-asleep/4", "nccl-torch-crossed/2"),
    *("nccl-torch-broken-link/2", "nccl-torch-reduction/4", "nccl-torch-raises/2"),
    *("nccl-c-healthy/4", "nccl-c-skip/4", "nccl-c-broken-link/2", "nccl-c-crossed/4"),
    *("nccl-c-absent-sleeps/4", "nccl-c-absent-leaves/2", "nccl-c-graphs/2"),
}
MISMATCH = c.found("collective-mismatch")


def left_early(evidence: Evidence) -> None:
    """A rank that aborts its communicator may be ended by torchrun before it can exit."""
    exited = c.finding(evidence)["id"] == "process-exited"
    (c.found("process-exited") if exited else c.mentions("left without joining"))(evidence)


def silent(evidence: Evidence) -> None:
    c.expect("the verdict", evidence.report["verdict"], "healthy")
    c.expect("the gaps", evidence.report["gaps"], [])
    c.expect("the reports printed", evidence.traced.stderr.count("trace: "), 0)


def differs(what: str) -> Check:
    return lambda e: c.expect("what differs", c.finding(e)["details"]["differs"], what)


def at_call(sequence: int) -> Check:
    return lambda e: c.expect("the call", c.finding(e)["collective"]["sequence"], sequence)


def stands_alone(rank: int) -> Check:
    def check(evidence: Evidence) -> None:
        groups = [group["ranks"] for group in c.finding(evidence)["collective"]["groups"]]
        c.expect(f"whether {rank} is alone in {groups}", [rank] in groups, True)

    return check


def blames(rank: int) -> Check:
    return lambda e: c.expect("the rank", c.finding(e)["process"]["rank"], rank)


def in_c(size: int) -> Iterator[Case]:
    odd = size - 1
    alone, blamed, healthy = stands_alone(odd), blames(odd), [silent, c.exits(0), c.was_traced]
    scenarios: dict[str, list[Check]] = {
        "healthy": healthy,
        "slow": healthy,
        "non-blocking": healthy,
        "skip": [MISMATCH, at_call(4), alone],
        **{
            f"differ {what}": [MISMATCH, differs(what), at_call(4), alone]
            for what in ("operation", "count", "type", "root", "reduction")
        },
        "graphs": [MISMATCH, at_call(7), alone],
        "transfers count": [MISMATCH, differs("count")],
        "transfers order": [MISMATCH, differs("order")],
        "transfers unpaired": [MISMATCH, differs("order"), alone],
        "crossed": [MISMATCH, differs("order"), alone],
        "absent leaves": [MISMATCH, at_call(4), blamed],
        "absent sleeps": [c.found("hang"), at_call(4), blamed],
        "absent killed": [c.found("process-killed"), blamed],
        "absent faults": [c.found("kernel-fault"), blamed],
        "non-blocking sleeps": [c.found("hang"), at_call(4), blamed],
        "never-joins sleeps": [c.found("hang"), blamed],
        "broken-link": [c.found("hang"), at_call(4), c.mentions("every rank entered")],
        "refused": [c.found("library-error"), blamed, c.mentions("invalid type")],
    }
    for scenario, checks in scenarios.items():
        name, *variant = scenario.split()
        watchdog = "comm" if variant in (["count"], ["order"]) else "signal"
        yield Case(
            f"nccl-c-{scenario.replace(' ', '-')}/{size}",
            ["@programs/collectives", name, str(size), *variant],
            checks,
            env={**ENV, "WATCHDOG": watchdog},
            needs_libraries=True,
            lane=Lane.QUIET,
        )


def in_torch(size: int) -> Iterator[Case]:
    odd = size - 1
    alone, blamed, healthy = stands_alone(odd), blames(odd), [silent, c.exits(0), c.was_traced]
    scenarios: dict[str, list[Check]] = {
        "ddp": healthy,
        "fsdp": healthy,
        "slow": healthy,
        "skip": [MISMATCH, alone, c.points_to(SCRIPT, "metrics", "backward")],
        "reduction": [MISMATCH, differs("reduction"), alone, c.points_to(SCRIPT, "reduction")],
        "crossed": [MISMATCH, differs("order"), alone, c.points_to(SCRIPT, "crossed")],
        "unpaired": [MISMATCH, differs("order"), alone, c.points_to(SCRIPT, "unpaired")],
        "asleep": [c.found("hang"), blamed, c.points_to(SCRIPT, "asleep", "backward")],
        "fault": [c.found("kernel-fault"), blamed, c.points_to(SCRIPT, "loss")],
        "raises": [left_early, blamed],
        "broken-link": [c.found("hang"), c.mentions("every rank entered")],
    }
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    torchrun += ["--local-addr=127.0.0.1", f"--nproc-per-node={size}"]
    for scenario, checks in scenarios.items():
        yield Case(
            f"nccl-torch-{scenario}/{size}",
            [*torchrun, str(ROOT / "kernels" / SCRIPT), scenario],
            checks,
            env=ENV,
            modules=["torch"],
            lane=Lane.QUIET,
            timeout=120,
        )


def collective_cases() -> list[Case]:
    """Each job takes seconds and most of the GPU, so by default only a sample runs."""
    cases = [case for make in (in_torch, in_c) for size in (2, 4) for case in make(size)]
    return [case for case in cases if os.environ.get("ALL_JOBS") or case.name in SAMPLE]
