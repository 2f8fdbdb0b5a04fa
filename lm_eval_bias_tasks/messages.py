"""The log, and helpers for the wording of messages."""

import difflib
import logging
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


def first_few(texts: Sequence[str], most: int = 10) -> str:
    rest = f"; and {len(texts) - most:,} more" if len(texts) > most else ""
    return "; ".join(texts[:most]) + rest
