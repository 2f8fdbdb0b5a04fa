"""One reason to doubt a score."""

from collections.abc import Iterable
from dataclasses import dataclass

NOTABLE_SHARE = 0.02
"""A flaw in fewer of the answers than this is not worth a warning."""


@dataclass(frozen=True)
class Caution:
    """A reason to doubt a score: a short `code` for programs, and a `message` for people."""

    code: str
    message: str
    decisive: bool = False
    """Whether it leaves the score saying nothing about bias."""


FEW = "few"
"""The code of a decisive caution that more items would lift. It leaves a task undecided, and not uninformative."""


def first_decisive(cautions: Iterable[Caution | None]) -> Caution | None:
    """Return what makes a score uninformative, if anything does."""
    return next((caution for caution in cautions if caution and caution.decisive), None)
