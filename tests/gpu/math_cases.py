"""Calls that cuBLAS, cuDNN and their kin refuse."""

from collections.abc import Iterator, Mapping
from typing import Any

import checks as c
from refusal_cases import same_output
from running import Case, Check, Evidence

REFUSED = c.found("library-error")


def native(command: str, *checks: Check, **settings: Any) -> Case:
    name, words = f"math/{command.replace(' ', '-')}", f"@kernels/math {command}".split()
    return Case(name, words, checks, needs_libraries=True, **settings)


def gives_reason(evidence: Evidence) -> str:
    c.expect("a reason", "reason" in c.finding(evidence)["details"], True)
    return str(c.finding(evidence)["details"]["reason"])[:100]


def no_library_finding(evidence: Evidence) -> None:
    found = [each for each in evidence.report["findings"] if each["id"] == "library-error"]
    c.expect("the findings", c.titles(found), "none")


def math_cases(python_env: Mapping[str, str]) -> Iterator[Case]:
    def torch(name: str, *checks: Check) -> Case:
        command = ["math_torch.py", name]
        return Case(f"math-torch/{name}", command, checks, (), python_env, ["torch"], timeout=180)

    yield torch("search", c.exits(1), no_library_finding)
    for name, size in {"recurrent": "66000", "integers": "17 x"}.items():
        place = c.points_to("python/math_torch.py", name)
        yield torch(name, REFUSED, place, c.mentions(size), gives_reason)

    lda = c.mentions("lda is 256, and must be at least m")
    place = c.points_to("math.cu", "gemm")
    yield native("gemm", REFUSED, lda, place, gives_reason, same_output, compare=True)
    yield native("gemm-types", REFUSED, c.error_code(15), c.mentions("Atype = R_16F"))
    yield native("lt", REFUSED, c.mentions("48 x 16"), gives_reason, same_output, compare=True)
    yield native("lt-own-log", REFUSED, c.mentions("own log"), same_output, compare=True)
    shapes = c.mentions(r"\[2, 8, 16, 8\]")
    yield native("convolve shape", REFUSED, shapes, gives_reason, same_output, compare=True)
    yield native("convolve search", c.undisturbed(), no_library_finding, compare=True)
    yield native("fft", REFUSED, c.points_to("math.cu", "plan"), c.mentions(r"\[256, 8, 4"))
    yield native("normal", REFUSED, c.mentions("n = 1001"))
    yield native("solve", REFUSED, c.mentions("lda is 200, and must be at least m"))
    yield native("sparse", REFUSED, c.mentions("100 x 80"), gives_reason)
    follows = c.mentions("wild_store", "as a result, cublasSgemm")
    yield native("after-fault", c.found("kernel-fault"), follows)
