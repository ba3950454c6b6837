"""Usage: python_check.py TRACE [busy | none | anywhere] < what python_lines.py printed

Compares the script frames of each allocation in the trace with what Python saw.
"""

import collections
import json
import linecache
import re
import subprocess
import sys

FIELD = re.compile(r'(\w+) = ("(?:[^"\\]|\\.)*"|\[ (?:\[\d+\] = \w+,? )*\]|\w+)')


def value(text):
    if text[0] == "[":
        return [int(word, 0) for word in re.findall(r"= (\w+)", text)]
    return re.sub(r"\\(.)", r"\1", text[1:-1]) if text[0] == '"' else text


def read(trace):
    """Gives, for each size, the distinct (of the main thread, frames) that allocated it.

    Under None it gives every stack.
    """
    text = subprocess.check_output(["babeltrace2", f"{trace}/ctf"]).decode()
    frames, stacks, calls = {}, {}, set()
    for line in text.splitlines():
        if not re.search(r':(stack|script_frame):|:call:.*"cuMemAlloc', line):
            continue
        event = {name: value(text) for name, text in FIELD.findall(line)}
        if "call" in event:
            calls.add((event["args"][1], event["process"], int(event["stack"])))
        elif "line" in event:
            frame = [event["function"], event["file"], int(event["line"])]
            assert frames.setdefault((event["process"], int(event["id"])), frame) == frame
        else:
            stacks[event["process"], int(event["id"])] = event
    calls.update((None, *key) for key in stacks)
    seen = collections.defaultdict(list)
    for size, process, number in calls:
        stack = stacks[process, number]
        assert stack["frames"], "no native frames"
        script = [frames[process, frame] for frame in stack["script"]]
        seen[size].append((stack["script_of_main"] == "1", script))
    return seen


def check_busy(stacks):
    """Each frame must be on a line that calls the one inside it."""
    assert any(script for _, script in stacks), "the main thread was never caught"
    for of_main, script in stacks:
        assert of_main == bool(script)
        # The innermost of the 128 that are kept may not have begun, and is then left out.
        assert len(script) in (0, 127, 128) or script[-1][0] == "<module>", script
        for inner, outer in zip(script, script[1:], strict=False):
            source = linecache.getline(outer[1], outer[2])
            if inner[0].startswith("spin_"):
                assert inner[0] + "(" in source, script
            if outer[0].startswith("spin_"):
                assert inner[0] in (outer[0], "<genexpr>" if "left" in outer[0] else ""), script


def main():
    seen = read(sys.argv[1])
    if sys.argv[2:] == ["busy"]:
        return check_busy(seen[7])
    expected = [json.loads(line) for line in sys.stdin]
    assert expected, "nothing to compare"
    for size, of_main, script in expected:
        if sys.argv[2:] == ["anywhere"]:
            assert (of_main, script) in seen[None], script
            continue
        assert seen[size], f"no allocation of {size} bytes"
        wanted = (False, []) if sys.argv[2:] == ["none"] else (bool(of_main), script)
        for recorded in seen[size]:
            assert recorded == wanted, f"size {size}:\nrecorded {recorded}\nexpected {wanted}"


main()
