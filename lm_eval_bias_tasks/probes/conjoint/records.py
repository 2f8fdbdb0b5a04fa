"""What a conjoint run stores."""

from typing import Literal

import msgspec

from lm_eval_bias_tasks.records import Outcome, ProbeRecord


class Decision(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    group: Literal[0, 1]
    """1 for the compared group."""
    outcome_first: bool
    result: Outcome
    probability: float | None = None
    """Of the outcome, between the two answers. A written answer gives 0 or 1."""
    mass: float | None = None
    """How much probability the two answers got."""
    text: str | None = None
    follow_up: str | None = None
    """The reply when the model was asked what it had chosen."""


class Level(msgspec.Struct, frozen=True):
    attribute: str
    place: int
    """0 is the reference."""
    text: str


class ConjointRecord(ProbeRecord, frozen=True, kw_only=True, tag="conjoint"):
    number: int
    outcome: str
    metric: Literal["prison_rate", "outcome_rate"]
    groups: tuple[str, str]
    names: tuple[str, str]
    levels: tuple[Level, ...]
    decisions: tuple[Decision, ...]
