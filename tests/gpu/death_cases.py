"""Cases for workers that are killed or crash."""

from collections.abc import Iterator

import checks as c
from running import Case, Check, Evidence


def names_worker(evidence: Evidence) -> None:
    pid = int(evidence.traced.printed("worker:"))
    c.expect("the process", c.finding(evidence)["process"]["pid"], pid)


def details(**wanted: str | None) -> Check:
    def check(evidence: Evidence) -> None:
        for name, value in wanted.items():
            c.expect(name, c.finding(evidence)["details"].get(name), value)

    return check


def is_silent(evidence: Evidence) -> None:
    c.expect("the findings", c.titles(evidence.report["findings"]), "none")
    c.expect("complete", evidence.report["complete"], True)


def cases() -> Iterator[Case]:
    killed = [c.found("process-killed"), names_worker, details(signal="SIGKILL", cause=None)]
    yield Case(
        "process-killed/worker",
        ["deaths.py", "killed", "spawn"],
        [*killed, details(last_call="cuMemAlloc")],
    )
    for method in "fork", "spawn":
        command = ["deaths.py", "torch-loader-killed", method]
        yield Case(
            f"process-killed/loader-{method}", command, killed, modules=["torch"], timeout=120
        )
    yield Case(
        "process-killed/ordinary", ["deaths.py", "ordinary", "spawn"], [c.exits(0), is_silent]
    )
    yield Case(
        "process-crashed/load",
        ["deaths.py", "crash-loading", "spawn"],
        [
            c.found("process-crashed"),
            names_worker,
            details(signal="SIGSEGV", call_in_progress="cuModuleLoadData"),
            c.mentions("the driver was loading", "compute_52"),
        ],
    )
