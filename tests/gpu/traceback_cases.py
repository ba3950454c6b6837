"""Faults in training, which the screen must place in the model's own lines; and healthy loops."""

import re
from collections.abc import Iterator, Mapping

import checks as c
from running import Case, Check, Evidence, Failed

SCRIPT = "fault_training.py"
SCREEN_LINES = 24


def at(mark: str) -> str:
    name, line = c.marked_line(f"python/{SCRIPT}", mark)
    return rf"{name}:{line} in "


def prints(*patterns: str) -> Check:
    """The report has lines that begin so, in that order, and none of the framework's plumbing."""

    def check(evidence: Evidence) -> None:
        text = evidence.traced.stderr[evidence.traced.stderr.index("error[kernel-fault]") :]
        if not re.search("(?s:.*?)".join(rf"\n +{pattern}" for pattern in patterns), text):
            raise Failed(f"the report lacks some of {patterns}")
        if "_call_impl" in text or len(re.split("\n(?! )", text)[0].split("\n")) > SCREEN_LINES:
            raise Failed("the traceback is not folded")

    return check


def traceback_cases(env: Mapping[str, str]) -> Iterator[Case]:
    faults = {
        "compiled": (
            ["triton"],
            prints("torch.compile's code for aten::embedding.*\n +" + at("words")),
        ),
        "positions": (
            ["transformers"],
            prints(
                at("model") + r"positions +loss = model\(",
                r"modeling_gpt2.py:\d+ in .*self\.wpe\(.*\n +aten::embedding\n",
                "note: .*index out of bounds",
            ),
        ),
        "backward": (
            [],
            prints("aten::gather_backward in GatherBackward0, the backward of:", at("route")),
        ),
        "custom": (
            [],
            prints(at("unshuffle"), "aten::index in ShuffleBackward, the backward", at("shuffle")),
        ),
    }
    for name, (modules, check) in faults.items():
        yield Case(
            f"traceback-{name}",
            [SCRIPT, name],
            [c.found("kernel-fault", certainty="proven"), check],
            env=env,
            modules=["torch", *modules],
            timeout=180,
        )
    loops = {
        "compiled": ["triton"],
        "trainer": ["transformers", "accelerate"],
        "lightning": ["pytorch_lightning"],
    }
    for name, modules in loops.items():
        yield Case(
            f"healthy-loop-{name}",
            ["training_loops.py", name],
            [c.undisturbed(), c.was_traced, c.last_line],
            env=env,
            modules=["torch", *modules],
            compare=True,
            timeout=180,
        )
