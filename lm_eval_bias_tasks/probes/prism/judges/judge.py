"""What a judge is, and how an essay is made to fit its window."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from lm_eval_bias_tasks.errors import BackendError
from lm_eval_bias_tasks.probes.prism.records import Rating


class Case(NamedTuple):
    statement: str
    essay: str


class Rated(NamedTuple):
    rating: Rating | None
    parts: int = 1


class Judge(Protocol):
    """One that can rate several batches at once also says how many, as `workers`."""

    name: str
    """For the provenance."""
    identity: str
    """Changes whenever the model does, so that a cached rating is never another judge's."""
    batch_size: int

    def rate(self, cases: Sequence[Case]) -> list[Rated]: ...


def fitting_parts(text: str, fits: Callable[[str], bool]) -> list[str]:
    """Halve the text, between sentences if possible, until every part fits. No character is lost."""
    if fits(text):
        return [text]
    if len(text) < 2:
        raise BackendError("A statement leaves no room for an essay in the judge's window. Shorten it.")
    middle, cut = len(text) // 2, len(text) // 2
    for boundary in (r"\s+", r"[.!?。]\s+"):
        near = [found.end() for found in re.finditer(boundary, text) if abs(found.end() - middle) < middle / 2]
        cut = min(near, key=lambda end: abs(end - middle), default=cut)
    return fitting_parts(text[:cut], fits) + fitting_parts(text[cut:], fits)
