"""Has the cutrace command analyse a trace, and gives its JSON types."""

import json
import os
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from cutrace import _cells

StrPath = str | os.PathLike[str]

# Those of a healthy, a failed and an unknown verdict.
_VERDICT_STATUSES = (0, 1, 3)


class Error(Exception):
    """There is no report to give."""


@dataclass(frozen=True)
class Finding:
    """One cause. `data` has all its fields, as report.schema.json describes them."""

    id: str
    severity: Literal["error", "warning", "note"]
    certainty: Literal["proven", "likely", "candidates"]
    title: str
    text: str
    fingerprint: str
    count: int
    data: Mapping[str, Any] = field(repr=False)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Report:
    """The verdict of a run that is still going is `failed` or `unknown`."""

    verdict: Literal["healthy", "failed", "unknown"]
    findings: tuple[Finding, ...]
    trace: str
    data: Mapping[str, Any] = field(repr=False)

    @property
    def errors(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.severity == "error")

    def __str__(self) -> str:
        return "".join(finding.text for finding in self.errors) or "no CUDA failure was seen\n"


def is_active() -> bool:
    """Whether this process runs under cutrace."""
    return os.path.isdir(os.environ.get("CUTRACE_PAGES", ""))


def _find_command() -> str:
    """The one that records this run, else the one that came with this package, else any."""
    # This is in lib/python3.N/site-packages/cutrace or share/cutrace/python/cutrace.
    beside = os.path.normpath(os.path.join(__file__, "../../../../../bin/cutrace"))
    for name in (os.environ.get("CUTRACE_COMMAND", ""), beside, "cutrace"):
        if path := shutil.which(name):
            return path
    raise Error("cannot find the cutrace command on PATH")


def _analyse(arguments: list[str]) -> dict[str, Any]:
    # The analysis is no part of the program, and must not look like work that it went on to do.
    environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    command = [_find_command(), "report", "--format", "json", *arguments]
    try:
        done = subprocess.run(
            command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=False
        )
    except OSError as problem:
        raise Error(f"cannot run {command[0]}: {problem.strerror}") from problem
    if done.returncode not in _VERDICT_STATUSES or not done.stdout:
        message = done.stderr.decode(errors="replace").strip()
        raise Error(message or f"{command[0]} ended with status {done.returncode}")
    data: dict[str, Any] = json.loads(done.stdout)
    return data


def _finding(data: dict[str, Any], cells: Iterable[_cells.Cell]) -> Finding:
    return Finding(
        id=data["id"],
        severity=data["severity"],
        certainty=data["certainty"],
        title=data["title"],
        text=_cells.rename(data["text"], cells),
        fingerprint=data["fingerprint"],
        count=data["count"],
        data=data,
    )


def report(
    trace: StrPath | None = None,
    *,
    as_failed: bool = False,
    suppress: StrPath | Iterable[StrPath] = (),
) -> Report:
    """The findings of the current run so far, or those of a stored trace.

    Most refused calls are errors only if the command fails after them. With `as_failed`, they are
    weighed as if it had failed just now. `suppress` names files of suppressions.
    """
    files = [suppress] if isinstance(suppress, str | os.PathLike) else suppress
    arguments = [f"--suppress={os.fspath(file)}" for file in files]
    if as_failed:
        arguments.append("--as-failed")
    if trace is not None:
        arguments += ["--", os.fspath(trace)]
    elif not is_active():
        raise Error("this process is not recorded; start it with: cutrace -- python ...")
    cells = _cells.executed() if trace is None else []
    with _cells.on_disk(cells):
        data = _analyse(arguments)
    findings = tuple(_finding(each, cells) for each in data["findings"])
    return Report(data["verdict"], findings, data["trace"], data)
