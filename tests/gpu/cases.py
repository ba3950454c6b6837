"""The table of cases. A: the core verdicts. B: causes that lie elsewhere. H: healthy programs."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import checks as c
from collective_cases import collective_cases
from cupti_cases import cupti_cases
from death_cases import cases as death_cases
from driver_cases import driver_cases
from graph_cases import graph_cases
from hang_cases import hang_cases
from job_cases import job_cases
from live_cases import live_cases
from math_cases import math_cases
from memory_cases import memory_cases
from mistake_cases import mistake_cases
from plain_bug_cases import plain_bug_cases
from refusal_cases import refusal_cases
from running import EXIT_SKIP, Case, Check, Lane
from setup_cases import setup_cases
from suite_cases import suite_cases
from traceback_cases import traceback_cases

SEED = 1
POSITIONS = 20

# For each kind of fault: its kernel and its error code.
FAULTS = {
    "load": ("wild_load", 700),
    "store": ("wild_store", 700),
    "assert": ("failed_assert", 710),
    "trap": ("trapped", 719),
    "misaligned": ("misaligned", 716),
    "shared": ("shared_overrun", 700),
}
PYTHON_FAULTS = {
    "torch": (["torch"], "(?i)index|gather", 710),
    "triton": (["torch", "triton"], "shifted_copy", 700),
    "cupy": (["cupy"], "shifted_fill", 700),
}
PROVEN = c.found("kernel-fault", certainty="proven")
ONE_QUEUE = {"CUDA_DEVICE_MAX_CONNECTIONS": "1"}
PYTHON_ENV = {
    "PYTHONWARNINGS": "ignore",
    "PYTHONDONTWRITEBYTECODE": "1",
    "OMP_NUM_THREADS": "2",
    "TORCHINDUCTOR_COMPILE_THREADS": "2",
    "KINETO_LOG_LEVEL": "99",
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
}
NCCL_ENV = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1", "NCCL_RAS_ENABLE": "0"}


def built(command: str) -> list[str]:
    """Splits a command whose program and "@" files are in the build's kernels folder."""
    return f"@{command}".replace("@", "@kernels/").split()


def fault(name: str, command: str, *checks: Check, **settings: Any) -> Case:
    """A case of faults.cu, whose second argument is the kind of fault."""
    kernel, code = FAULTS[command.split()[1]]
    common = [
        c.error_code(code),
        c.blames_planted,
        c.kernel_is(rf"^{kernel}\(float ?\*, long\)$"),
    ]
    return Case(name, built(f"faults {command}"), [*checks, *common], **settings)


def placed_fault(name: str, command: str, *checks: Check, **settings: Any) -> Case:
    case = fault(name, command, *checks, **settings)
    return replace(case, checks=[*case.checks, c.launched_at("faults.cu", "launch")])


def exact_fault(name: str, command: str, *checks: Check, **settings: Any) -> Case:
    return placed_fault(name, command, PROVEN, *checks, **settings)


def healthy(name: str, command: str, *checks: Check, **settings: Any) -> Case:
    checks = (c.undisturbed(), c.was_traced, *checks)
    return Case(name, built(command), checks, compare=True, **settings)


def python(name: str, command: Sequence[str], *checks: Check, **settings: Any) -> Case:
    return Case(name, command, checks, env=PYTHON_ENV, timeout=180, **settings)


def buried_faults() -> Iterator[Case]:
    generator = random.Random(SEED)
    seen = c.first_seen_as_printed
    for kind in FAULTS:
        for position in sorted(generator.sample(range(1, 201), POSITIONS)):
            yield exact_fault(f"fault-{kind}/{position}", f"buried {kind} {position}", seen)
    for position in (1, 200):
        yield exact_fault(f"fault-ends/{position}", f"buried store {position}", seen)

    command, any_certainty = "buried store 127", c.found("kernel-fault")
    light = ["--mode", "light"]
    yield fault("fault-light", command, any_certainty, c.proven_by_counters, options=light)
    yield fault("fault-marks-off", command, any_certainty, options=["--marks", "off"])
    yield exact_fault("fault-blocking", command, seen, env={"CUDA_LAUNCH_BLOCKING": "1"})
    yield exact_fault("fault-follow-on", "carry-on load 127", seen, c.counts_later_failures)
    yield fault("fault-beside-busy", "beside-busy store 127", any_certainty, lane=Lane.QUIET)
    for kind in ("misaligned", "shared", "assert", "trap"):
        beside = f"beside-busy {kind} 127"
        yield fault(f"fault-beside-busy-{kind}", beside, any_certainty, c.leads, lane=Lane.QUIET)

    in_plugin = [c.blames_planted, c.kernel_is("gather_rows"), c.launched_at("plugin.cu", "launch")]
    yield Case(
        "fault-still-proven-deepbind",
        built("faults from-plugin @libplugin.so"),
        [PROVEN, *in_plugin],
    )
    yield exact_fault("fault-still-proven-idle-3", "beside-idle store 127 3", seen)
    yield exact_fault("fault-still-proven-idle-40", "beside-idle store 127 40", seen)
    yield exact_fault(
        "fault-still-proven-idle-one-queue", "beside-idle store 127 40", seen, env=ONE_QUEUE
    )


def late_faults() -> Iterator[Case]:
    common = [c.leads_in_backlog, c.exits(0)]
    finalizer = [c.found("kernel-fault", when="finalizer"), c.first_seen_as_printed, *common]
    for first in ("module", "stream", "memory"):
        command = f"in-cleanup store 127 {first}"
        yield placed_fault(
            f"fault-in-cleanup-{first}", command, *finalizer, c.shows("first error:")
        )
    unreported = [c.found("kernel-fault", when="unreported"), *common]
    for ending in ("never-told", "freed-late"):
        yield placed_fault(
            f"fault-unreported-{ending}", f"{ending} store 127", *unreported, lane=Lane.QUIET
        )
    for layout in ("global", "word", "info"):
        checks = [
            c.found("kernel-exception", when="finalizer"),
            c.blames_planted,
            c.kernel_is(f"checked_{layout}"),
            c.exits(0),
        ]
        yield Case(f"exception-flag-{layout}", built(f"exception throw {layout}"), checks)


def mismatches() -> Iterator[Case]:
    mismatch = c.found("arch-mismatch")
    for kind in ("older", "newer", "specific", "ptx"):
        program = f"mismatch-{kind}"
        checks = [mismatch, c.explains_mismatch(kind, program)]
        yield Case(f"arch-mismatch-{kind}-runtime", built(program), checks)
        for form in ("fatbin",) if kind == "ptx" else ("fatbin", "cubin"):
            checks = [mismatch, c.explains_mismatch(kind, f"{kind}.{form}")]
            yield Case(
                f"arch-mismatch-{kind}-{form}", built(f"images module @{kind}.{form}"), checks
            )
    for route in ("module", "library"):
        checks = [c.found("ptx-too-new"), c.error_code(222), c.mentions(r"\b9\.9\b")]
        yield Case(f"ptx-too-new-{route}", built(f"images {route} @future.ptx"), checks)


def python_faults() -> Iterator[Case]:
    for name, (modules, kernel, code) in PYTHON_FAULTS.items():
        script = f"fault_{name}.py"
        line = c.points_to(f"python/{script}", "launch")
        checks = [PROVEN, c.error_code(code), c.kernel_is(kernel), line, c.sanitizer_finds_it]
        yield python(f"python-fault-{name}", [script], *checks, modules=modules)
    # Its wild addresses may fall in any memory space, so the error code varies.
    checks = [PROVEN, c.kernel_is("gather_rows"), c.shows("route:")]
    yield python(
        "python-fault-jax", ["fault_jax.py", "@kernels/libplugin.so"], *checks, modules=["jax"]
    )


def healthy_programs() -> Iterator[Case]:
    yield healthy("healthy-static", "healthy basic")
    yield healthy("healthy-shared", "healthy-shared basic", needs_libraries=True)
    yield healthy("healthy-cubin-file", "images first-that-fits @native.cubin @native.cubin")
    for library in ("cublas", "cufft", "cudnn", "nccl"):
        yield healthy(
            f"healthy-{library}", f"libraries {library}", needs_libraries=True, env=NCCL_ENV
        )

    for scenario in ("capture", "graph-update", "cooperative", "cluster", "overlapping", "reset"):
        yield healthy(f"healthy-feature-{scenario}", f"healthy {scenario}")
    yield healthy("healthy-feature-legacy-stream", "healthy default-streams")
    yield healthy("healthy-feature-per-thread-stream", "healthy-per-thread default-streams")
    yield healthy("healthy-feature-per-thread-capture", "healthy-per-thread capture")
    left_running = (c.undisturbed(verdict="unknown"), c.was_traced, c.exit_not_held_up)
    yield Case(
        "exit-with-work-running", built("waits exit"), left_running, compare=True, lane=Lane.QUIET
    )

    waits = {f"streams-{count}": f"across-streams {count}" for count in (4, 64)}
    waits |= {f"depth-{depth}": f"behind-kernel {depth}" for depth in (200, 960)}
    waits |= {f"value-depth-{depth}": f"behind-value {depth}" for depth in (200, 900)}
    waits |= {"green": "green"}
    for name, command in waits.items():
        yield healthy(f"waits-released-{name}", f"waits {command}", c.last_line, lane=Lane.QUIET)
    # A mark for each launch halves the queue behind a kernel: see docs/limits.md.
    command, light = "waits behind-kernel 960", ["--mode", "light"]
    yield healthy(
        "waits-released-depth-960-light", command, c.last_line, lane=Lane.QUIET, options=light
    )
    command = "waits across-streams 4"
    yield healthy("waits-released-one-queue", command, c.last_line, lane=Lane.QUIET, env=ONE_QUEUE)


def healthy_python() -> Iterator[Case]:
    programs: list[tuple[str, list[str], Check]] = [
        ("compile", ["torch", "triton"], c.was_traced),
        ("training", ["torch"], c.was_traced),
        ("triton", ["torch", "triton"], c.was_traced),
        ("cupy", ["cupy"], c.was_traced),
        ("jax", ["jax"], c.was_traced),
        ("profiler", ["torch"], c.counts_as_profiler),
    ]
    for name, modules, check in programs:
        command = ["frameworks.py", name]
        yield python(
            f"healthy-python-{name}", command, c.undisturbed(), check, modules=modules, compare=True
        )


def without_cuda() -> Iterator[Case]:
    makefile = r"printf 'all: a b\n\t@echo done\na b:\n\t@true\n'"
    make = f"command -v make || exit {EXIT_SKIP}; {makefile} | MAKEFLAGS= make -s -j2 -f -"
    for name, status, command in [
        ("pipeline", 0, ["sh", "-c", "seq 1000 | sort -r | cksum"]),
        ("status", 7, ["sh", "-c", "echo out; echo err >&2; exit 7"]),
        ("make", 0, ["sh", "-c", make]),
        ("python", 0, ["python3", "-c", "import ctypes; print(ctypes.CDLL(None).abs(-3))"]),
    ]:
        yield Case(f"without-cuda-{name}", command, [c.undisturbed(status)], compare=True)


def causes() -> Iterator[Case]:
    def cause(name: str, command: str, *checks: Check, **settings: Any) -> Case:
        return Case(name, built(f"causes {command}"), checks, **settings)

    def lines(*marks: str) -> Check:
        return c.points_to("causes.cu", *marks)

    exact, faulted = [PROVEN, c.blames_planted], c.found("kernel-fault")
    for way in ("direct", "struct"):
        history = lines(f"launch-{way}", "allocate", "free")
        yield cause(f"freed-pointer-{way}", f"use-after-free {way}", *exact, history)
    yield cause(
        "null-after-failed-allocation", "failed-allocation", *exact, lines("allocate-too-much")
    )
    freed = lines("replay-freed", "free-captured")
    yield cause(
        "graph-freed-pointer", "graph-after-free", faulted, c.kernel_is("accumulate"), freed
    )
    yield cause(
        "graph-bad-data", "graph-bad-data", faulted, c.mentions("look_up"), lines("replay-data")
    )
    deep = ["--mode", "deep"]
    yield cause(
        "graph-bad-data-deep", "graph-bad-data", PROVEN, c.kernel_is("look_up"), options=deep
    )
    yield cause(
        "free-overtakes-kernel", "free-overtakes", *exact, lines("free-async"), lane=Lane.QUIET
    )
    for limit, values in {
        "threads": ["2048", "1024"],
        "registers": ["1024", "register"],
        "shared": ["1048576|1 MiB"],
        "no-grid": ["grid"],
        "huge-grid": ["70000", "65535"],
    }.items():
        rejected = [c.found("launch-rejected"), c.mentions("register_hungry", *values)]
        yield cause(f"launch-rejected-{limit}", f"rejected {limit}", *rejected)
    starved = [c.found("out-of-memory")]
    yield Case(
        "out-of-memory", built("libraries starved"), starved, needs_libraries=True, lane=Lane.ALONE
    )
    yield cause("no-context", "no-context", c.found("no-context"), lines("no-context"))
    yield cause("fork-after-init", "forked", c.found("fork-after-init"), lines("initialise"))
    yield cause(
        "capture-invalidated",
        "capture-invalidated",
        c.found("capture-invalidated"),
        lines("invalidate"),
    )

    for kind in FAULTS:
        line = c.points_to("faults.cu", f"fault-{kind}")
        command = built(f"faults buried {kind} 127")
        yield Case(f"deep-fault-line-{kind}", command, [*exact, line], options=deep)
        yield Case(f"sanitizer-hint-{kind}", command, [*exact, c.sanitizer_finds_it])
    yield healthy("recovers-allocator", "healthy no-memory")
    yield healthy("recovers-autotuner", "healthy autotune")
    yield healthy("recovers-loader", "images first-that-fits @specific.cubin @native.cubin")


def all_cases() -> list[Case]:
    """The slow ones come first, so that the quick ones fill the time they take."""
    return [
        *healthy_python(),
        *traceback_cases(PYTHON_ENV),
        *suite_cases(),
        *job_cases(),
        *collective_cases(),
        *plain_bug_cases(),
        *death_cases(),
        *python_faults(),
        *graph_cases(),
        *mistake_cases(PYTHON_ENV),
        *math_cases(PYTHON_ENV),
        *memory_cases(PYTHON_ENV),
        *healthy_programs(),
        *without_cuda(),
        *mismatches(),
        *late_faults(),
        *buried_faults(),
        *driver_cases(),
        *causes(),
        *cupti_cases(),
        *refusal_cases(),
        *setup_cases(),
        *hang_cases(),
        *live_cases(FAULTS, PYTHON_ENV),
    ]
