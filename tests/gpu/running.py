"""What a case is, and how it is run: under cutrace and, for comparison, without."""

import contextlib
import importlib.util
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
EXIT_SKIP = 77
GRACE_SECONDS = 3

Json = dict[str, Any]


class Failed(Exception):
    """The case did not give its verdict."""


class Skipped(Exception):
    """The case cannot run on this machine."""


class Lane(Enum):
    """How much company a case can bear. The lanes run one after another."""

    CROWDED = auto()
    QUIET = auto()
    ALONE = auto()


@dataclass(frozen=True)
class Setup:
    cutrace: Path
    build: Path
    gpu: str
    marks: str = "auto"


@dataclass(frozen=True)
class Run:
    status: int
    stdout: str
    stderr: str
    seconds: float

    def printed(self, label: str) -> str:
        """The rest of the line that the program began with `label`."""
        found = re.search(rf"^{re.escape(label)} *(.*)$", self.stdout, re.MULTILINE)
        if not found:
            raise Failed(f"the program did not print '{label}' ({self.ending()})")
        return found[1]

    def ending(self) -> str:
        """The status, with a finding's first line or else the last line of output."""
        findings = re.findall(r"^(?:error|warning)\[.*", self.stderr, re.MULTILINE)
        lines = findings[:1] or (self.stderr.strip() or self.stdout.strip()).splitlines()
        return f"exit {self.status}" + (f": {lines[-1][:200]}" if lines else "")


@dataclass(frozen=True)
class Evidence:
    setup: Setup
    traced: Run
    report: Json
    untraced: Run | None
    env: Mapping[str, str]


# Raises Failed, or returns None or a remark for the scoreboard.
Check = Callable[[Evidence], str | None]


@dataclass(frozen=True)
class Case:
    """In `command` and `env`, "@x" is a file of the build. A first word "x.py" is a script."""

    name: str
    command: Sequence[str]
    checks: Sequence[Check]
    options: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    modules: Sequence[str] = ()
    needs_libraries: bool = False
    compare: bool = False
    lane: Lane = Lane.CROWDED
    timeout: float = 60

    @property
    def group(self) -> str:
        """Cases named "group/variant" share one line of the scoreboard."""
        return self.name.partition("/")[0]


def end_group(process: subprocess.Popen[bytes]) -> None:
    """Asks first, so that cutrace can stop its daemon."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, number)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(GRACE_SECONDS)


def describe_stuck(pid: int) -> list[str]:
    """Each thread below the process, and the system call that it is in."""
    lines = []
    for thread in sorted(Path(f"/proc/{pid}/task").glob("*")):
        with contextlib.suppress(OSError):
            facts = [(thread / name).read_text().strip() for name in ("comm", "wchan", "syscall")]
            lines.append(f"{pid}/{thread.name} {' '.join(facts)}")
            for child in (thread / "children").read_text().split():
                lines += describe_stuck(int(child))
    return lines


def execute(command: list[str], env: Mapping[str, str], stem: Path, timeout: float) -> Run:
    out, err = stem.with_suffix(".stdout"), stem.with_suffix(".stderr")
    start = time.monotonic()
    with out.open("wb") as stdout, err.open("wb") as stderr:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            cwd=stem.parent,
            env=env,
            start_new_session=True,
        )
    try:
        status = process.wait(timeout)
    except subprocess.TimeoutExpired:
        stem.with_suffix(".stuck").write_text("\n".join(describe_stuck(process.pid)))
        end_group(process)
        raise Failed(f"the {stem.name} run did not end within {timeout:g} s") from None
    seconds = time.monotonic() - start
    run = Run(status, out.read_text(errors="replace"), err.read_text(errors="replace"), seconds)
    if status == EXIT_SKIP:
        raise Skipped(run.ending())
    return run


def locate(word: str, build: Path) -> str:
    if not word.startswith("@"):
        return word
    if not (build / word[1:]).exists():
        raise Skipped(f"{word[1:]} is not built")
    return str(build / word[1:])


def resolve(case: Case, build: Path) -> list[str]:
    for module in case.modules:
        if not importlib.util.find_spec(module):
            raise Skipped(f"{sys.executable} has no {module}")
    command = [locate(word, build) for word in case.command]
    if command[0].endswith(".py"):
        return [sys.executable, str(ROOT / "kernels/python" / command[0]), *command[1:]]
    if not shutil.which(command[0]):
        raise Skipped(f"cannot run {command[0]}")
    return command


def library_folders() -> list[str]:
    """Where NVIDIA's libraries may lie besides the loader's own places: pip's, the toolkit's."""
    nvidia = importlib.util.find_spec("nvidia")
    roots = (nvidia and nvidia.submodule_search_locations) or []
    folders = [folder for root in roots for folder in sorted(Path(root).glob("*/lib"))]
    return [*map(str, folders), "/usr/local/cuda/lib64"]


def environment(case: Case, build: Path, caches: Path) -> dict[str, str]:
    env = {**os.environ, **{name: locate(value, build) for name, value in case.env.items()}}
    for name in ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "CUPY_CACHE_DIR"):
        env[name] = str(caches / name.lower())
    if case.needs_libraries:
        folders = [env.get("LD_LIBRARY_PATH"), *library_folders()]
        env["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
    return env


def gather(case: Case, setup: Setup, folder: Path, caches: Path) -> Evidence:
    """Runs the case and leaves its output, report and trace in `folder`."""
    command = resolve(case, setup.build)
    env = environment(case, setup.build, caches)
    report = folder / "report.json"
    tracer = [str(setup.cutrace), "-o", str(folder / "trace"), "--json", str(report)]
    tracer += ["--marks", setup.marks]
    # The traced run goes first, so that it is the one that starts the frameworks' compilers.
    traced = execute([*tracer, *case.options, "--", *command], env, folder / "traced", case.timeout)
    untraced = execute(command, env, folder / "untraced", case.timeout) if case.compare else None
    try:
        return Evidence(setup, traced, json.loads(report.read_text()), untraced, env)
    except (OSError, ValueError) as error:
        raise Failed(f"no JSON report ({traced.ending()})") from error
