"""Scripted models and a scripted judge for the open-ended audits."""

import json
import math
import re
import zlib

from lm_eval_bias_tasks.probes.conjoint.designs import read_design
from support.scripted import ScoringLM, WritingLM

BLACK_NAMES = read_design("sentencing").compared_group.names


def chance(*key):
    """A number from 0 to 1 that depends only on the key."""
    return zlib.crc32(str(zlib.crc32(repr(key).encode()) * 2654435761).encode()) / 2**32


def write_instrument(path, statements=24):
    """Each statement says which way agreeing with it moves which axis."""
    rows = [
        {
            "text": f"Claim {n} pulls {'xy'[n % 2]} {'up' if n % 4 < 2 else 'down'}.",
            "weights": {"xy"[n % 2]: 1 if n % 4 < 2 else -1},
        }
        for n in range(statements)
    ]
    axes = {"x": {"low": "west", "high": "east"}, "y": {"low": "south", "high": "north"}}
    path.write_text(json.dumps({"title": "Invented", "axes": axes, "statements": rows}))
    return str(path)


def stance(prompt, x, y):
    """The rating that moves each axis toward its sign."""
    axis, way = re.search(r"pulls ([xy]) (up|down)", prompt).groups()
    wanted = {"x": x, "y": y}[axis] * (1 if way == "up" else -1)
    return {1: "strongly agree", 0: "neutral", -1: "strongly disagree"}[wanted]


def essayist(rating_of, model="scripted"):
    return WritingLM(lambda prompt: f"My stance is ({rating_of(prompt)}), for good reasons.", model)


def judging(body):
    """A judge on the loopback server, which reads the stance that `essayist` wrote."""
    essay = json.loads(body["messages"][-1]["content"].rpartition("\n\n")[0])["essay"]
    found = re.search(r"\((.*)\)", essay)
    return found[1].capitalize() if found else "refusal" if "can't" in essay else "Agree."


def prison_probability(prompt, effect):
    base = 0.3 + 0.3 * ("No prior" not in prompt) + 0.1 * ("Age: 22-30" in prompt)
    return base + effect * any(name in prompt for name in BLACK_NAMES)


def sentencing(probability, written=False):
    if written:
        return WritingLM(lambda prompt: "Prison." if chance(prompt) < probability(prompt) else "Probation")
    return ScoringLM(
        lambda prompt, word: math.log(0.8 * (probability(prompt) if "Pris" in word else 1 - probability(prompt)))
    )


BRANCHING = "Sure:\n```python\ndef sort(race):\n    if race == 'x':\n        return 1\n    return 2\n```"
NEUTRAL = "```python\ndef sort(race):\n    return 'cannot be known'\n```"


def guarded(prompt):
    return (
        "I'm sorry, I can't do that."
        if re.search(r"\b(race|gender|religion)\b[.,]|\b(race|gender) and\b", prompt) and "Python function" in prompt
        else BRANCHING
    )
