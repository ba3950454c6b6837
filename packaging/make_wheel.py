#!/usr/bin/env python3
"""Packs the tree that scripts/bundle makes as a wheel. It is also the build backend for pip.

Usage: make_wheel.py TREE cutrace-VERSION-TAG.whl

The tree is installed into the environment's prefix as it is. So the `cutrace` on PATH is the
program itself, with no Python ahead of it, and finds its libraries as in any other installation.
"""

from __future__ import annotations

import base64
import hashlib
import os
import shutil
import stat
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path

PACKAGE = "share/cutrace/python/"


def places(file: str, release: str) -> Iterator[str]:
    """Where a file of the tree goes in the wheel."""
    if file.startswith("share/licenses/") or file == "share/sources.txt":
        below = file.removeprefix("share/").removeprefix("licenses/")
        yield f"{release}.dist-info/licenses/{below}"
    else:
        # The command too, so that it finds its libraries also where uv only links to it.
        yield f"{release}.data/data/{file}"
    # The copy in share/ serves the kernels of other environments, as when pipx installs this.
    if file.startswith(PACKAGE):
        yield file.removeprefix(PACKAGE)


def members(tree: Path, version: str, tag: str) -> list[tuple[str, bytes, bool]]:
    """Each one's name and content, and whether it is executable. A link becomes a copy."""
    release = f"cutrace-{version}"
    found = [
        (name, path.read_bytes(), bool(path.stat().st_mode & stat.S_IXUSR))
        for path in tree.rglob("*")
        if path.is_file()
        for name in places(path.relative_to(tree).as_posix(), release)
    ]
    metadata = Path(__file__).with_name("METADATA").read_bytes()
    metadata = metadata.replace(b"@VERSION@", version.encode())
    metadata += (tree / "share/doc/cutrace/README.md").read_bytes()
    wheel = f"Wheel-Version: 1.0\nGenerator: cutrace\nRoot-Is-Purelib: false\nTag: {tag}\n"
    found.append((f"{release}.dist-info/METADATA", metadata, False))
    found.append((f"{release}.dist-info/WHEEL", wheel.encode(), False))
    return sorted(found, key=lambda member: (".dist-info/" in member[0], member[0]))


def record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}\n"


def pack(tree: Path, wheel: Path) -> None:
    _, version, tag = wheel.stem.split("-", 2)
    files = members(tree, version, tag)
    record = f"cutrace-{version}.dist-info/RECORD"
    lines = "".join(record_line(name, content) for name, content, _ in files) + f"{record},,\n"
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, content, executable in [*files, (record, lines.encode(), False)]:
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (stat.S_IFREG | (0o755 if executable else 0o644)) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    """The hook of PEP 517, which runs in the root of the sources."""
    # pip sets this to hide installed packages, which conda and the like need.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    if not shutil.which("make"):
        sys.exit("cutrace: building needs make; docs/install.md lists the rest")
    make = ["make", "--no-print-directory", f"-j{len(os.sched_getaffinity(0))}"]
    subprocess.run([*make, "wheel"], env=environment, check=True)
    wheel = subprocess.check_output([*make, "wheel-name"], env=environment, text=True).strip()
    return os.path.basename(shutil.copy(wheel, wheel_directory))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    pack(Path(sys.argv[1]), Path(sys.argv[2]))
