#!/usr/bin/env python3
"""Checks that includes point one way, that rules open no file, and that folders stay small.

Usage: check_layers.py [ROOT]. docs/architecture.md gives the reasons.
"""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

# A part may include its own layer and those before it. Parts in one string share a layer.
LAYERS = {
    "analyzer": [
        "binary device_code dump explain symbols",
        "model",
        "libraries",
        "read",
        "findings",
        "rules",
        "output",
        "analyze analyzer",
    ],
    "cli": "options storage lttng processes live job hangs run commands main".split(),
}

# What each folder may include. The longest match decides. The first four run in others' processes.
MAY_INCLUDE = {
    "preload/": ("format/", "preload/"),
    "preload/recorder/": ("format/", "preload/", "cupti_tracer/interface.h"),
    "cupti_tracer/": ("format/", "preload/elf/", "cupti_tracer/"),
    "cli/lttng/shim/": ("format/", "cli/lttng/shim/", "cli/storage/flow_files.h"),
    "format/": ("format/",),
    "common/": ("format/", "common/"),
    "analyzer/": ("format/", "common/", "analyzer/"),
    "cli/": ("format/", "common/", "analyzer/", "cli/"),
}

# Headers that only these folders may include.
CONFINED = {
    "lttng/": ("preload/recorder/lttng/", "cli/lttng/"),
    "babeltrace2/": ("analyzer/read/ctf/",),
    "preload/recorder/": ("preload/recorder/",),
    "analyzer/read/upgrade/": ("analyzer/read/",),
}

# All that these know has been loaded by analyzer/read.
WITHOUT_FILES = ("analyzer/model/", "analyzer/rules/")
FILE_HEADERS = ("analyzer/read/", "common/read_file.h", "common/file_tree.h")
FILE_CALL = re.compile(
    r"(?<![\w.>])(f?open|openat|opendir|access|l?stat|readlink|realpath|glob|json_load_file"
    r"|g_file_\w+|g_dir_open|dump_create\w*)\("
)

SOURCES_IN_FOLDER_MAX = 25
INCLUDE = re.compile(r'#include ["<](\S+/\S+)[">]')
TOP_FOLDERS = sorted({folder.split("/")[0] for folder in MAY_INCLUDE})


def layer_of(path: str) -> int | None:
    top, part = re.split(r"[/.]", path)[:2]
    return next((i for i, parts in enumerate(LAYERS[top]) if part in parts.split()), None)


def include_problem(path: str, header: str) -> str | None:
    top = header.split("/")[0]
    folder = max((folder for folder in MAY_INCLUDE if path.startswith(folder)), key=len)
    if top in TOP_FOLDERS and not header.startswith(MAY_INCLUDE[folder]):
        return f"{folder} may include only {', '.join(MAY_INCLUDE[folder])}"
    for prefix, folders in CONFINED.items():
        if header.startswith(prefix) and not path.startswith(folders):
            return f"only {' and '.join(folders)} may include it"
    if path.startswith(WITHOUT_FILES) and header.startswith(FILE_HEADERS):
        return "files are read in analyzer/read/, before the rules run"
    same_top = top in LAYERS and path.startswith(f"{top}/")
    if same_top and (layer_of(header) or 0) > (layer_of(path) or 0):
        return "it belongs to a higher layer"
    return None


def file_problems(path: str, text: str) -> Iterator[str]:
    if path.split("/")[0] in LAYERS and layer_of(path) is None:
        yield f"{path}: its folder has no place in LAYERS, in scripts/check_layers.py"
        return
    for number, line in enumerate(text.splitlines(), 1):
        include = INCLUDE.match(line)
        if include and (problem := include_problem(path, include[1])):
            yield f"{path}:{number}: includes {include[1]}, but {problem}"
        if path.startswith(WITHOUT_FILES) and (call := FILE_CALL.search(line)):
            yield f"{path}:{number}: calls {call[1]}(), but files are read in analyzer/read/"


def problems(root: Path) -> Iterator[str]:
    files = sorted(
        file.relative_to(root) for top in TOP_FOLDERS for file in (root / top).rglob("*.[ch]")
    )
    for file in files:
        yield from file_problems(str(file), (root / file).read_text())
    # A source and its header count as one.
    modules = {file.with_suffix("") for file in files}
    for folder, count in Counter(module.parent for module in modules).items():
        if count > SOURCES_IN_FOLDER_MAX:
            yield f"{folder}/: has {count} modules; split it at {SOURCES_IN_FOLDER_MAX}"


def main() -> int:
    found = list(problems(Path(sys.argv[1] if len(sys.argv) > 1 else ".")))
    for problem in found:
        print(problem, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
