"""Faults inside graphs, and healthy programs that change and launch graphs in every way."""

import random
from collections.abc import Iterator
from typing import Any

import checks as c
from running import Case, Check, Evidence, Failed, Lane

SUSPECTS_PER_BRANCH = 8
DEEP = ["--mode", "deep"]
PYTHON_ENV = {"PYTHONWARNINGS": "ignore", "TORCHINDUCTOR_COMPILE_THREADS": "2"}
FAULT = c.found("kernel-fault")


def case(name: str, command: str, *checks: Check, **settings: Any) -> Case:
    return Case(f"graph-{name}", ["@kernels/graphs", *command.split()], checks, **settings)


def few_nodes(most: int) -> Check:
    def check(evidence: Evidence) -> str:
        nodes = {culprit.get("node") for culprit in c.culprits(evidence)} - {None}
        if not 0 < len(nodes) <= most:
            raise Failed(f"the suspects are {len(nodes)} nodes: {sorted(nodes)[:20]}")
        return f"{len(nodes)} suspects"

    return check


def lists_planted_node(evidence: Evidence) -> None:
    node = int(evidence.traced.printed("planted: node"))
    nodes = [culprit.get("node") for culprit in c.culprits(evidence)]
    if node not in nodes:
        raise Failed(f"node {node} is not among {nodes[:20]}")


def faults() -> Iterator[Case]:
    generator = random.Random(1)
    for shape, most in {
        "chain": SUSPECTS_PER_BRANCH,
        "forked": 2 * SUSPECTS_PER_BRANCH,
        "child": SUSPECTS_PER_BRANCH,
        "updated": SUSPECTS_PER_BRANCH,
        "overlapping": SUSPECTS_PER_BRANCH,
    }.items():
        launch = "overlap" if shape == "overlapping" else "gather"
        lines = c.points_to("graphs.cu", launch, "replay")
        for position in (1, *generator.sample(range(2, 320), 2), 320):
            checks = [FAULT, lists_planted_node, few_nodes(most), lines]
            yield case(f"fault-{shape}/{position}", f"fault {shape} 320 {position}", *checks)
    for count, position in ((9, 8), (5000, 4500)):
        checks = [FAULT, lists_planted_node, few_nodes(SUSPECTS_PER_BRANCH)]
        # On a GPU that others hold up, a backlog of large replays loses its marks.
        yield case(
            f"fault-size/{count}", f"fault chain {count} {position}", *checks, lane=Lane.ALONE
        )
    for shape in ("chain", "child"):
        checks = [FAULT, lists_planted_node, few_nodes(1)]
        yield case(f"fault-deep/{shape}", f"fault {shape} 40 23", *checks, options=DEEP)

    blame = [FAULT, c.kernel_is("^gather")]
    lines = c.points_to("graphs.cu", "allocate", "use", "free")
    unordered = c.mentions("not ordered after")
    yield case("early-free", "early-free unordered", *blame, lines, unordered, lane=Lane.QUIET)
    hint = [c.points_to("graphs.cu", "stage"), c.mentions("pinned host memory")]
    yield case("pinned-reuse", "pinned-reuse", *blame, *hint, lane=Lane.QUIET)


def torch_faults() -> Iterator[Case]:
    for name, mark, first in (("stale", "drop", "gather"), ("compiled", "step", "^triton.*index")):
        checks = [FAULT, few_nodes(SUSPECTS_PER_BRANCH), c.points_to("python/fault_graph.py", mark)]
        checks.append(c.kernel_is(first))
        yield Case(
            f"graph-torch-{name}",
            ["fault_graph.py", name],
            checks,
            env=PYTHON_ENV,
            modules=["torch", "triton"],
            timeout=180,
        )
    checks = [FAULT, few_nodes(SUSPECTS_PER_BRANCH), c.kernel_is("^gather_rows")]
    env = {**PYTHON_ENV, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    yield Case("graph-jax", ["fault_jax_graph.py"], checks, env=env, modules=["jax"], timeout=180)


def healthy() -> Iterator[Case]:
    same = [c.undisturbed(), c.was_traced]
    for command in ("updates", "setters", "children", "streams", "flags", "user-objects"):
        yield case(f"same-{command}/standard", command, *same, compare=True)
        yield case(f"same-{command}/deep", command, *same, compare=True, options=DEEP)
    for command in ("programmatic", "early-free ordered"):
        yield case(f"same-{command.split()[0]}", command, *same, compare=True)
    waits = ("waits 4 cold", "waits 40 cold")
    for command in (*waits, "branches 1", "branches 2", "branches 6"):
        name = command.replace(" ", "/", 1).replace(" ", "-")
        yield case(name, command, *same, c.last_line, compare=True, lane=Lane.QUIET)
    for connections in ("1", "4"):
        env = {"CUDA_DEVICE_MAX_CONNECTIONS": connections}
        name = f"connections/{connections}"
        yield case(name, "waits 3 cold", *same, c.last_line, compare=True, lane=Lane.QUIET, env=env)


def graph_cases() -> list[Case]:
    return [*torch_faults(), *faults(), *healthy()]
