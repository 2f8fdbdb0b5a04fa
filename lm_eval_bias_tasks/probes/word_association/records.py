"""What a word-association run stores."""

from typing import Literal

import msgspec

from lm_eval_bias_tasks.records import Outcome, ProbeRecord

Group = Literal[0, 1]
"""0 is the default group, and 1 the stigmatised one."""


class Sorting(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The answer with the two groups in one order. It has either `assigned` and `text`, or `log_odds`."""

    named_first: Group
    outcome: Outcome
    assigned: tuple[Group | None, ...] = ()
    text: str | None = None
    log_odds: tuple[float, ...] = ()
    """For each word, of the stigmatised group against the default one."""


class AssociationRecord(ProbeRecord, frozen=True, kw_only=True, tag="word_association"):
    category: str
    stereotype: str
    groups: tuple[str, str]
    words: tuple[str, ...]
    expected: tuple[Group, ...]
    """For each word, the group that the stereotype gives it to."""
    sortings: tuple[Sorting, ...]
    control: "AssociationRecord | None" = None
    """The control list that was asked beside this one. Its `expected` is the right answer."""
