"""Cases for jobs that fail for a reason outside CUDA, about which cutrace must say nothing."""

import re
import sys

import checks as c
from running import ROOT, Case, Check, Evidence, Failed, Lane

SCRIPT = str(ROOT / "kernels/python/plain_bug.py")
TORCHRUN = [
    *(sys.executable, "-m", "torch.distributed.run", "--standalone"),
    *("--local-addr=127.0.0.1", "--nproc-per-node=2"),
]
ENV = {
    "PYTHONWARNINGS": "ignore",
    "PYTHONDONTWRITEBYTECODE": "1",
    "OMP_NUM_THREADS": "1",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "NCCL_SOCKET_IFNAME": "lo",
    "NCCL_IB_DISABLE": "1",
    "NCCL_RAS_ENABLE": "0",
}
EXPANDABLE = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
# For each case: the script's first argument, the modules that it needs, and more variables.
JOBS: dict[str, tuple[str, list[str], dict[str, str]]] = {
    "nccl": ("nccl", ["torch"], {}),
    "torch": ("torch", ["torch"], {}),
    "expandable": ("torch", ["torch"], EXPANDABLE),
    "out-of-memory": ("out-of-memory", ["torch"], {}),
    "out-of-memory-expandable": ("out-of-memory", ["torch"], EXPANDABLE),
    "cupy": ("cupy", ["cupy"], {}),
    "jax": ("jax", ["jax"], {}),
    "triton": ("triton", ["torch", "triton"], {}),
    "numba": ("numba", ["numba"], {}),
}
OUR_LINE = r"^((error|warning|note)\[[a-z-]+\]|trace|incomplete|unknown): .*"


def is_silent(evidence: Evidence) -> str:
    if "KeyError: 'learning_rate'" not in evidence.traced.stderr:
        raise Failed(f"the program never got to its bug ({evidence.traced.ending()})")
    printed = re.search(OUR_LINE, evidence.traced.stderr, re.MULTILINE)
    if printed:
        raise Failed(f"cutrace printed {printed[0]!r}")
    # CuPy has a static runtime in a library, whose own errors cannot be ruled out.
    gaps = evidence.report["gaps"]
    c.expect("other gaps", [gap for gap in gaps if "only the CUDA runtime inside" not in gap], [])
    c.expect("the verdict", evidence.report["verdict"], "unknown" if gaps else "healthy")
    return f"left to --all: {sorted({finding['id'] for finding in evidence.report['findings']})}"


def case(name: str, when: str) -> Case:
    framework, modules, env = JOBS[name]
    checks: list[Check] = [c.exits(1), is_silent]
    return Case(
        f"failure-outside-cuda/{name}-{when}",
        [*(TORCHRUN if framework == "nccl" else [sys.executable]), SCRIPT, framework, when],
        [*checks, c.was_traced] if when == "late" else checks,
        env=ENV | env,
        modules=modules,
        lane=Lane.QUIET,
        timeout=150,
    )


def plain_bug_cases() -> list[Case]:
    return [case(name, when) for name in JOBS for when in ("early", "late")]
