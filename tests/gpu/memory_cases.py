"""Cases for stale tensors, and for who holds the memory when it runs out."""

from collections.abc import Iterator, Mapping

import checks as c
from running import Case, Check, Evidence, Failed, Lane

SOURCE = "python/memory.py"
EXPANDABLE = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}


def tensor_lived(made: str, dropped: str) -> Check:
    wanted = [c.marked_line(SOURCE, mark)[1] for mark in (made, dropped)]

    def check(evidence: Evidence) -> str:
        finding = c.finding(evidence)
        buffer = finding["fault"]["buffer"]
        c.expect("the kind of buffer", buffer["kind"], "tensor")
        lines = [buffer[site]["line"] for site in ("allocation_site", "free_site")]
        c.expect("the tensor's lines", lines, wanted)
        if c.marked_line(SOURCE, "first-owner") in c.places(finding):
            raise Failed("the finding names the block's first owner")
        return str(finding["title"])[:150]

    return check


def caused_by(cause: str) -> Check:
    def check(evidence: Evidence) -> str:
        c.found("out-of-memory")(evidence)
        c.expect("the cause", c.finding(evidence)["details"].get("cause"), cause)
        return str(c.finding(evidence)["title"])[:150]

    return check


def most_is_held_by(source: str, mark: str) -> Check:
    place = c.marked_line(source, mark)

    def check(evidence: Evidence) -> None:
        holder = c.finding(evidence)["holders"][0]
        c.expect("the largest holder", list(c.places(holder["site"])), [place])
        c.expect("whether it grew", holder["growing"], True)

    return check


def memory_cases(python_env: Mapping[str, str]) -> Iterator[Case]:
    """Those named full-gpu take all of its memory."""
    faulted = c.found("kernel-fault")
    leaks = [caused_by("leak"), most_is_held_by(SOURCE, "keep")]
    scripts: dict[str, list[Check]] = {
        "stale": [faulted, tensor_lived("temporary", "temporary")],
        "stale-graph": [faulted, tensor_lived("cache", "regrow")],
    }
    plain_only: dict[str, list[Check]] = {
        "leak 0.05": [*leaks, c.mentions("its own limit")],
        "training-leak 0.05": [caused_by("leak"), most_is_held_by(SOURCE, "history")],
        "leak": [*leaks, c.mentions("PyTorch could not get")],
        "deep 0.05": [caused_by("working-set")],
        "fragments 0.05": [caused_by("fragmentation")],
    }
    for suffix, env, table in ("", {}, scripts | plain_only), ("-expandable", EXPANDABLE, scripts):
        for command, checks in table.items():
            is_full = command == "leak"
            yield Case(
                f"{'full-gpu' if is_full else 'tensors'}-{command.split()[0]}{suffix}",
                ["memory.py", *command.split()],
                checks,
                env={**python_env, **env},
                modules=["torch", "cupy"] if command == "stale" else ["torch"],
                lane=Lane.ALONE if is_full else Lane.CROWDED,
            )
    yield Case(
        "full-gpu-plain-leak",
        ["@kernels/causes", "leak"],
        [caused_by("leak"), most_is_held_by("causes.cu", "leak")],
        lane=Lane.ALONE,
    )
    yield Case(
        "full-gpu-jax-pool",
        ["memory_jax.py"],
        [caused_by("pool"), c.mentions("XLA_PYTHON_CLIENT_MEM_FRACTION")],
        env={**python_env, "XLA_PYTHON_CLIENT_PREALLOCATE": "true"},
        modules=["jax"],
        lane=Lane.ALONE,
    )
