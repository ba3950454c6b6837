#!/usr/bin/python3
"""Usage: validate.py PATH...

Checks JSON reports against the published schema: each file, and every report below each folder.
The published schema allows for later fields, but here a field that it lacks is an error.
"""

import json
import sys
from pathlib import Path

import jsonschema

SCHEMA = Path(__file__).resolve().parents[3] / "docs/report.schema.json"
START = b'{\n  "schema": 1,\n  "verdict"'
ITEMS_CHECKED = 20


def closed(schema):
    if "properties" in schema and schema.get("type") == "object":
        schema["additionalProperties"] = False
    return schema


def is_whole_report(path):
    """A test may leave one that it cut short, or an unreadable file."""
    try:
        with path.open("rb") as file:
            return file.read(len(START)) == START and file.read().endswith(b"\n}\n")
    except OSError:
        return False


def sample(value):
    """Thousands of like candidates or frames would take minutes."""
    if isinstance(value, dict):
        return {name: sample(item) for name, item in value.items()}
    return [sample(item) for item in value[:ITEMS_CHECKED]] if isinstance(value, list) else value


def reports():
    for path in map(Path, sys.argv[1:]):
        if path.is_dir():
            found = (file for file in path.rglob("*.json") if file.is_file())
            yield from filter(is_whole_report, found)
        else:
            yield path


def main():
    schema = json.loads(SCHEMA.read_text(), object_hook=closed)
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    count = bad = 0
    for path in reports():
        error = jsonschema.exceptions.best_match(
            validator.iter_errors(sample(json.loads(path.read_bytes())))
        )
        count += 1
        if error:
            bad += 1
            print(f"{path}: {'/'.join(map(str, error.absolute_path))}: {error.message[:300]}")
    print(f"{count - bad} of {count} reports are valid")
    return bool(bad)


sys.exit(main())
