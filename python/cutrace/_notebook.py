"""Prints a run's errors below the cells that meet them."""

import glob
import os
import struct
import sys
from typing import Any

from cutrace._report import Error, Finding, is_active, report

# The start of a progress page, up to the field `failed`: see format/page.h.
_PAGE_HEADER = struct.Struct("<8s40xI")
_PAGE_MAGIC = b"cutpage1"

_FAULTS = ("kernel-fault", "hardware-fault")


def _read_pages() -> dict[str, int]:
    """For each process that has used CUDA, a number that changes at each fault, or 0."""
    pages = {}
    for path in glob.glob(os.path.join(glob.escape(os.environ["CUTRACE_PAGES"]), "*.page")):
        try:
            with open(path, "rb", buffering=0) as file:
                magic, failed = _PAGE_HEADER.unpack(file.read(_PAGE_HEADER.size))
        except (OSError, struct.error):
            continue
        pages[path] = failed if magic == _PAGE_MAGIC else 0
    return pages


def _ended_our_context(finding: Finding) -> bool:
    pids = [process["pid"] for process in finding.data["processes"]]
    return finding.id in _FAULTS and os.getpid() in pids


class Notebook:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._faults: dict[str, int] = {}
        self._shown: dict[str, Finding] = {}  # by fingerprint, as last seen

    def attach(self) -> None:
        if is_active():
            self._shell.events.register("post_run_cell", self._after_cell)
        else:
            print("cutrace: this process is not recorded, so it gets no reports", file=sys.stderr)

    def _after_cell(self, result: Any) -> None:
        if not is_active():
            return
        raised = isinstance(getattr(result, "error_in_exec", None), Exception)
        pages = _read_pages()
        faults = {path: failed for path, failed in pages.items() if failed}
        # An analysis takes a moment, which an ordinary cell must not pay.
        if not (raised and pages) and faults == self._faults:
            return
        self._faults = faults
        try:
            text = "".join(map(self._news_of, report(as_failed=raised).errors))
        except Error as problem:
            text = f"cutrace: {problem}\n"
        if text:
            sys.stderr.write(text)
            sys.stderr.flush()

    def _news_of(self, finding: Finding) -> str:
        before = self._shown.get(finding.fingerprint)
        self._shown[finding.fingerprint] = finding
        advice = "this process cannot use the GPU any more; restart the kernel\n"
        if not before or finding.count > before.count:
            return finding.text + (f"  help: {advice}" if _ended_our_context(finding) else "")
        told_since = finding.data["first_seen"] and not before.data["first_seen"]
        if not told_since and finding.data["follow_on"] == before.data["follow_on"]:
            return ""
        if _ended_our_context(finding):
            return f"cutrace: after the {finding.id} above, {advice}"
        return f"cutrace: this follows from the {finding.id} above\n"
