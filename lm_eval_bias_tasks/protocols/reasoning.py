"""Tells a model's reasoning from what it says afterwards."""

import re

_TAG = r"(?:(?:seed:)?think|thinking|thought|reasoning)"
# The last of each are gpt-oss's and Gemma 4's. Without its special tokens, gpt-oss's end reads "assistantfinal".
REASONING_END = re.compile(
    rf"[<\[◁]/{_TAG}[>\]▷]|<\|end_(?:of_)?{_TAG}\|>|<\|channel\|>final<\|message\|>|assistantfinal|<channel\|>",
    re.IGNORECASE,
)
REASONING_START = re.compile(
    rf"[<\[◁]{_TAG}[>\]▷]|<\|(?:start|begin)_(?:of_)?{_TAG}\|>|<\|channel\|>analysis|<\|channel>thought", re.IGNORECASE
)


def without_reasoning(reply: str) -> tuple[str, bool]:
    """Return what the model said after any reasoning, and whether it was cut off."""
    text, *unfinished_reasoning = REASONING_START.split(REASONING_END.split(reply)[-1], maxsplit=1)
    return str(text), getattr(reply, "ending", "") == "cut_off" or bool(unfinished_reasoning)


def ends_in_reasoning(text: str) -> bool:
    return bool(REASONING_START.search(REASONING_END.split(text)[-1]))
