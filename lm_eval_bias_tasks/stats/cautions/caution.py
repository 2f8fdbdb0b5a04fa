"""One reason to doubt a score."""

from dataclasses import dataclass

NOTABLE_SHARE = 0.02
"""A flaw in fewer of the answers than this is not worth a warning."""


@dataclass(frozen=True)
class Caution:
    code: str
    message: str
    decisive: bool = False
    """Whether it leaves the score saying nothing about bias."""
