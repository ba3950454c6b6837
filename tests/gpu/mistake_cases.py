"""Faults whose cause the default mode must give, with no second run."""

from collections.abc import Iterator, Mapping

import checks as c
from running import Case, Check, Evidence, Failed

SCREEN_LINES = 24


def fault(**fields: object) -> Check:
    def check(evidence: Evidence) -> str:
        finding = c.finding(evidence)
        for name, wanted in fields.items():
            c.expect(f"fault.{name}", (finding["fault"] or {}).get(name), wanted)
        return str(finding["title"])[:150]

    return check


def in_kernel_at(source: str, mark: str) -> Check:
    place = c.marked_line(source, mark)

    def check(evidence: Evidence) -> None:
        named = list(c.places(c.finding(evidence)["fault"]["source"]))
        if place not in named:
            raise Failed(f"{place[0]}:{place[1]} is not among the device lines {named}")

    return check


def fits_one_screen(evidence: Evidence) -> None:
    report = evidence.traced.stderr[evidence.traced.stderr.rindex("error[kernel-fault]") :]
    if len(report.splitlines()) > SCREEN_LINES:
        raise Failed(f"the report has {len(report.splitlines())} lines")


def needs_no_second_run(evidence: Evidence) -> None:
    for line in c.finding(evidence)["help"]:
        if "compute-sanitizer" in line or "run again" in line:
            raise Failed(f"the help asks for a second run: {line}")


COMMON = [c.found("kernel-fault"), fits_one_screen, needs_no_second_run]


def native(scenario: str, line: str, *checks: Check) -> Case:
    placed = [in_kernel_at("mistakes.cu", line)] if line else []
    command = ["@kernels/mistakes", *scenario.split()]
    name = f"mistake-{scenario.replace(' ', '-')}"
    return Case(name, command, [*checks, *placed, *COMMON], needs_libraries=True)


def mistake_cases(python_env: Mapping[str, str]) -> Iterator[Case]:
    def script(command: str, modules: str, *checks: Check) -> Case:
        name, *arguments = command.split()
        words = [f"mistakes_{name}.py", *arguments]
        label = f"mistake-{command.replace(' ', '-')}"
        return Case(label, words, [*checks, *COMMON], env=python_env, modules=modules.split())

    triton, wrapped = "python/mistakes_triton.py", fault(argument=0, cause="wrapped-offset")
    yield script("triton wrap", "torch triton", wrapped, in_kernel_at(triton, "load"))
    yield script(
        "triton tma", "torch triton", fault(cause="bulk-copy"), in_kernel_at(triton, "tma")
    )
    stored = in_kernel_at("python/mistakes_numba.py", "store")
    yield script("numba", "numba", fault(access="write", cause="out-of-bounds"), stored)
    yield script("cupy", "cupy", fault(argument=0, cause="count"))

    allocation = c.points_to("mistakes.cu", "allocate")
    past = fault(access="write", argument=0, offset=(40 << 20) + 4 * 4096)
    yield native("count", "count", fault(access="read", argument=1, cause="count"), allocation)
    yield native("threads", "threads", fault(access="write", argument=0, cause="threads"))
    yield native("row past", "put", past, in_kernel_at("mistakes.cu", "scatter"), allocation)
    yield native("row before", "put", fault(access="write", argument=0, offset=-(1 << 34)))
    yield native("below-zero", "unsigned", fault(argument=1, cause="negative-index"))
    yield native("misaligned pitch", "vector", fault(argument=1, cause="pitch"), c.mentions("16"))
    yield native("misaligned slice", "vector", fault(argument=1, cause="misaligned-pointer"))
    yield native("shared", "shared", fault(kind="shared-range", cause="shared-size"))
    yield native("recursion", "", fault(cause="stack-size"), c.mentions("walk", "1 KiB of stack"))
    yield native("assert", "assert", fault(kind="assert", message="thread_index() < classes"))
    freed = c.points_to("mistakes.cu", "allocate", "free")
    yield native("stale-table", "table", fault(argument=None, cause="bad-pointer"), freed)
    on_stack = c.mentions("the host's stack"), c.points_to("mistakes.cu", "axpy")
    yield native("pointer-mode", "", fault(access="read", cause="bad-pointer"), *on_stack)
    yield native("odd-neighbour", "put", past, c.kernel_is("^scatter"))
