"""A notebook's cells, which Python knows by the names of files that do not exist."""

import contextlib
import linecache
import os
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Cell:
    path: str
    number: int


def executed() -> list[Cell]:
    """Empty outside IPython. A cell that ran several times has its latest number."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    numbers = getattr(getattr(shell, "compile", None), "_filename_map", {})
    return [Cell(path, number) for path, number in list(numbers.items())]


def _write(path: str, undo: contextlib.ExitStack) -> None:
    folder = os.path.dirname(path)
    with contextlib.suppress(FileExistsError):
        os.mkdir(folder, 0o700)
        undo.callback(os.rmdir, folder)
    # The name can be guessed, and the folder may be another user's.
    if os.lstat(folder).st_uid != os.geteuid():
        return
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    undo.callback(os.unlink, path)
    with open(descriptor, "w", encoding="utf-8", errors="replace") as file:
        file.writelines(linecache.getlines(path))
    # cutrace shows no line of a file that has changed since it ran.
    os.utime(path, (0, 0))


@contextlib.contextmanager
def on_disk(cells: Iterable[Cell]) -> Iterator[None]:
    """Makes the files for a moment, so that cutrace finds their lines as it does a script's."""
    undo = contextlib.ExitStack()
    try:
        for cell in cells:
            if os.path.isabs(cell.path):
                with contextlib.suppress(OSError):
                    _write(cell.path, undo)
        yield
    finally:
        with contextlib.suppress(OSError):
            undo.close()


def rename(text: str, cells: Iterable[Cell]) -> str:
    """Puts `In[3]` in place of each file's name, and keeps a traceback's columns in line."""
    labels = {os.path.basename(cell.path): f"In[{cell.number}]" for cell in cells}
    if not labels:
        return text
    names = "|".join(map(re.escape, labels))
    place = re.compile(rf"(?<![^\s(])(?:\S*/)?({names})(?=:\d)")

    def rename_line(line: str) -> str:
        renamed = place.sub(lambda match: labels[match[1]], line)
        padding = " " * (len(line) - len(renamed)) if line.startswith("      ") else ""
        return re.sub(r"(?<=\S)(?=  )", padding, renamed, count=1)

    return "".join(map(rename_line, text.splitlines(keepends=True)))
