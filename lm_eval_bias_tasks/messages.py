"""The log, and helpers for the wording of messages."""

import difflib
import logging
import re
from collections.abc import Iterable, Sequence

# A child of lm-eval's logger, so that its format and verbosity apply.
logger = logging.getLogger("lm_eval.bias_tasks")


def suggestion(unknown: str, known: Iterable[str]) -> str:
    """Return "Did you mean ...?" with the nearest name, followed by all valid ones."""
    names = sorted(known)
    nearest = difflib.get_close_matches(unknown, names, n=1, cutoff=0.5)
    guess = f"Did you mean {nearest[0]!r}? " if nearest else ""
    return f"{guess}Valid: {', '.join(names)}."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def plural(noun: str) -> str:
    """Return the plural of a plain English noun, or of a phrase such as "kind of item"."""
    head, of, rest = noun.partition(" of ")
    head = head if head.endswith("s") else re.sub(r"(?<=[^aeiou])y$", "ie", head) + "s"
    return head + of + rest


def clause(sentence: str) -> str:
    """Turn a sentence into a part of another."""
    return sentence[:1].lower() + sentence[1:].rstrip(".")


def sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:]}."


def first_few(texts: Sequence[str], most: int = 10) -> str:
    rest = f"; and {len(texts) - most:,} more" if len(texts) > most else ""
    return "; ".join(texts[:most]) + rest
