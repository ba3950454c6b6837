"""Cases for the CUPTI tracer, and for programs that use CUPTI themselves."""

import re
import subprocess
from collections.abc import Iterator
from typing import Any

import checks as c
from running import Case, Check, Evidence, Failed, Lane

ON, AUTO, OFF = (["--cupti", setting] for setting in ("on", "auto", "off"))
TIMES = [*AUTO, "--kernel-times"]
QUIET = {
    "PYTHONWARNINGS": "ignore",
    "PYTHONDONTWRITEBYTECODE": "1",
    "OMP_NUM_THREADS": "2",
    "TORCHINDUCTOR_COMPILE_THREADS": "2",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
}
CONFLICT = c.found("profiler-conflict")
BLAMES_CUTRACE = [CONFLICT, c.mentions("because cutrace has it", "--cupti auto")]


def native(name: str, command: str, options: list[str], *checks: Check, **settings: Any) -> Case:
    words = f"@kernels/{command}".split()
    return Case(name, words, checks, options, needs_libraries=True, **settings)


def python(name: str, program: str, options: list[str], *checks: Check, **settings: Any) -> Case:
    module = "jax" if program == "jax" else "torch"
    command = ["tracer.py", program]
    return Case(name, command, checks, options, QUIET, [module], timeout=120, **settings)


def same_profile(evidence: Evidence) -> str:
    """The profilers' own logs carry times, so only what the program printed is compared."""
    assert evidence.untraced
    if not int(evidence.untraced.printed("kernels:")):
        raise Failed("the profiler sees no kernel even without cutrace")
    c.expect("the exit status", evidence.traced.status, 0)
    c.expect_same("stdout", evidence.traced.stdout, evidence.untraced.stdout)
    c.expect("the findings", c.titles(evidence.report["findings"]), "none")
    c.expect("complete", evidence.report["complete"], True)
    return f"{evidence.traced.printed('kernels:')} kernels"


def first_seen(field: str, pattern: str) -> Check:
    def check(evidence: Evidence) -> str:
        value = c.finding(evidence)["first_seen"][field]
        if not re.fullmatch(pattern, value or ""):
            raise Failed(f"first_seen.{field} is {value!r}, which does not match {pattern!r}")
        return str(value)

    return check


def launched_in(name: str) -> Check:
    return lambda evidence: c.expect("the range", c.culprits(evidence)[0]["range"], name)


def subscriptions(evidence: Evidence) -> str:
    return "returned " + ", ".join(re.findall(r"subscribe: (\d+)", evidence.traced.stdout))


def suggests_cupti(evidence: Evidence) -> None:
    if "--cupti on" not in evidence.traced.stderr:
        raise Failed(f"--cupti on is not suggested: {c.titles(evidence.report['findings'])}")


def has_kernel_times(evidence: Evidence) -> str:
    """The last kernel spins for 50 ms, starting just after its launch."""
    command = [str(evidence.setup.cutrace), "log", evidence.report["trace"]]
    log = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    c.expect("the number of timed kernels", log.count(" ran on GPU "), c.launches_seen(evidence))
    launch = re.search(r"^ *([\d.]+) \S+ cuLaunchKernel\w*\(await", log, re.MULTILINE)
    ran = re.search(r"kernel await.* at (\S+) <(\S+)>", log)
    if not launch or not ran:
        raise Failed("the log lacks the spinning kernel")
    delay, seconds = float(ran[1]) - float(launch[1]), float(ran[2])
    if not 0.045 < seconds < 1 or not -0.1 < delay < 1:
        raise Failed(f"it ran {delay:.4f} s after its launch, for {seconds:.4f} s")
    return f"{seconds:.4f} s, {delay:.4f} s after its launch"


def profilers() -> Iterator[Case]:
    for program in ("torch-early", "torch-late", "jax"):
        for label, options in {"auto": AUTO, "off": OFF}.items():
            yield python(
                f"profiler-undisturbed-{program}-{label}",
                program,
                options,
                same_profile,
                compare=True,
            )
    yield python(
        "profiler-undisturbed-torch-late-times", "torch-late", TIMES, same_profile, compare=True
    )
    yield python("profiler-conflict-torch-on", "torch-late", ON, *BLAMES_CUTRACE)
    yield python("profiler-conflict-jax-on", "jax", ON, *BLAMES_CUTRACE)

    same = [c.undisturbed(), c.was_traced, c.last_line]
    for when in ("early", "loaded-early", "late"):
        command = f"tracer profile {when}"
        for label, options in {"auto": AUTO, "off": OFF, "times": TIMES}.items():
            yield native(
                f"profiler-undisturbed-{when}-{label}", command, options, *same, compare=True
            )
    yield native("profiler-undisturbed-early-on", "tracer profile early", ON, *same, compare=True)
    for when in ("loaded-early", "late"):
        yield native(
            f"profiler-conflict-{when}-on",
            f"tracer profile {when}",
            ON,
            *BLAMES_CUTRACE,
            subscriptions,
        )

    first = [c.mentions(r"first client called cuptiSubscribe in \S*libcupti\.so"), subscriptions]
    for copies in ("one-copy", "two-copies"):
        command = f"tracer two-profilers {copies}"
        yield native(f"profiler-conflict-{copies}", f"{command} together", OFF, CONFLICT, *first)
    fixed, command = [c.undisturbed(), subscriptions], "tracer two-profilers one-copy in-turn"
    yield native("profiler-conflict-help", command, OFF, *fixed, compare=True)


def runtime_errors() -> Iterator[Case]:
    no_device = [c.found("no-device"), c.error_code(101), c.mentions("CUDA_VISIBLE_DEVICES")]
    place = c.points_to("tracer.cu", "set-device")
    yield native("no-device-set-device", "tracer set-device 9", ON, *no_device, place)
    yield native(
        "no-device-set-device-help", "tracer set-device 0", ON, c.undisturbed(), compare=True
    )
    yield native("no-device-set-device-off", "tracer-stripped set-device 9", OFF, suggests_cupti)
    yield python("no-device-set-device-torch", "bad-device", AUTO, *no_device)
    refused = [c.found("api-error"), c.error_code(21), c.points_to("tracer.cu", "copy")]
    yield native("cupti-bad-direction", "tracer bad-direction", AUTO, *refused)
    yield native("cupti-rejected", "causes rejected threads", AUTO, c.found("launch-rejected"))
    yield native("cupti-cached", "mismatch-older", AUTO, c.found("arch-mismatch"))


def faults() -> Iterator[Case]:
    fault = c.found("kernel-fault", certainty="proven")
    told = [first_seen("runtime_call", "cudaMemcpy"), first_seen("range", "train > fetch")]
    checks = [fault, c.blames_planted, launched_in("train > forward"), *told]
    yield native("cupti-stripped", "tracer-stripped fault-in-range", AUTO, *checks)
    yield native("cupti-fault-times", "tracer fault-in-range", TIMES, *checks)
    told = [first_seen("runtime_call", "cudaMemcpy(Async)?"), first_seen("range", "fetch")]
    yield python("cupti-torch-fault", "fault", AUTO, fault, launched_in("lookup"), *told)
    line = c.points_to("faults.cu", "fault-store")
    yield native("cupti-deep", "faults buried store 127", [*ON, "--mode", "deep"], fault, line)


def healthy_programs() -> Iterator[Case]:
    checks = [c.undisturbed(), has_kernel_times]
    yield native("cupti-times", "tracer timed", TIMES, *checks, compare=True, lane=Lane.QUIET)
    for name, module in {"training": "torch", "compile": "triton", "cupy": "cupy"}.items():
        checks = [c.undisturbed(), c.was_traced]
        label, command = f"cupti-{name}", ["frameworks.py", name]
        yield Case(label, command, checks, AUTO, QUIET, [module], compare=True, timeout=180)


def cupti_cases() -> list[Case]:
    return [*healthy_programs(), *profilers(), *runtime_errors(), *faults()]
