"""Cases for test suites: one test launches a fault and passes, and hundreds fail after it."""

import re
import sys

import checks as c
from running import ROOT, Case, Check, Evidence, Failed

SUITE = str(ROOT / "kernels/python/suite_torch.py")
PYTEST = [sys.executable, "-m", "pytest", "-q", "--tb=no", "-rN", "-p", "no:cacheprovider", SUITE]
QUIET = {"PYTHONWARNINGS": "ignore", "PYTHONDONTWRITEBYTECODE": "1", "OMP_NUM_THREADS": "2"}


def is_test(what: str, name: str | None, method: str) -> None:
    if not re.search(rf"(::Suite::|^__main__\.Suite\.){method}$", name or ""):
        raise Failed(f"{what} is {name!r}, not {method}")


def names_tests(evidence: Evidence) -> None:
    finding = c.finding(evidence)
    is_test("the launching test", finding["test"], "test_b_culprit")
    is_test("the first to see it", finding["first_seen"]["test"], "test_c_first")


def counts_victims(evidence: Evidence) -> str:
    """Against the runner's own count of failures."""
    printed = evidence.traced.stdout + evidence.traced.stderr
    failed = re.search(r"(\d+) failed|errors=(\d+)", printed)
    if not failed:
        raise Failed(f"the runner counts no failures ({evidence.traced.ending()})")
    victims = c.finding(evidence)["victim_count"]
    c.expect("the number of victims", victims, int(failed[1] or failed[2]))
    return f"{victims} victims"


def case(name: str, command: list[str], options: list[str], *modules: str) -> Case:
    checks: list[Check] = [c.found("kernel-fault"), names_tests, counts_victims, c.exits(1)]
    if "light" not in options:
        checks.append(c.points_to("python/suite_torch.py", "launch"))
    return Case(
        f"test-named-{name}", command, checks, options, QUIET, ["torch", *modules], timeout=60
    )


def suite_cases() -> list[Case]:
    light = ["--mode", "light"]
    xdist = [*PYTEST, "-n", "2", "--dist", "loadscope"]
    return [
        case("pytest", PYTEST, [], "pytest"),
        case("pytest-light", PYTEST, light, "pytest"),
        case("pytest-cupti", PYTEST, ["--cupti", "auto"], "pytest"),
        case("xdist", xdist, [], "xdist"),
        case("unittest", ["suite_torch.py"], []),
        case("unittest-light", ["suite_torch.py"], light),
    ]
