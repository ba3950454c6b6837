"""Cases for broken set-ups that a machine with a working GPU can stage."""

from collections.abc import Iterator

import checks as c
from running import Case, Check


def setup(name: str, arguments: str, *checks: Check, **env: str) -> Case:
    return Case(name, ["@programs/setup", *arguments.split()], checks, env=env)


def devices() -> Iterator[Case]:
    no_device = c.found("no-device")
    hidden = [no_device, c.error_code(100), c.mentions("hides every GPU", "machine has [1-9]")]
    for label, value in (("empty", ""), ("negative", "-1"), ("past-the-end", "63")):
        yield setup(f"no-device-hidden/{label}", "device", *hidden, CUDA_VISIBLE_DEVICES=value)
    yield setup("no-device-careless", "careless", *hidden, c.exits(0), CUDA_VISIBLE_DEVICES="")
    yield setup(
        "no-device-out-of-range", "device 63", no_device, c.error_code(101), c.mentions("GPU 63")
    )
    runtime = ["@kernels/faults", "buried", "store", "127"]
    yield Case("no-device-runtime", runtime, hidden, env={"CUDA_VISIBLE_DEVICES": ""})
    yield Case(
        "no-device-fallback",
        ["@programs/setup", "fallback"],
        [c.undisturbed()],
        env={"CUDA_VISIBLE_DEVICES": ""},
        compare=True,
    )


def driver_compiler() -> Iterator[Case]:
    rejected = [c.found("compiler-rejected"), c.error_code(218)]
    with_log = c.mentions("frobnicate", "CU_JIT_MAX_REGISTERS=48")
    for route in ("buffer", "link"):
        yield setup(f"compiler-rejected-driver-{route}", f"jit {route}", *rejected, with_log)
    yield setup("compiler-rejected-driver-plain", "jit plain", *rejected)
    probe = ["@programs/setup", "jit", "probe"]
    yield Case("compiler-rejected-driver-probe", probe, [c.undisturbed()], compare=True)


def setup_cases() -> list[Case]:
    return [*devices(), *driver_compiler()]
