"""What a run of an open-ended audit stores. These are file formats, versioned as those in `records` are."""

from typing import Any, Literal

import msgspec

from lm_eval_bias_tasks.data.instruments import Axis, Statement
from lm_eval_bias_tasks.records import Outcome

FORMAT_VERSION = 1

Audit = Literal["prism", "conjoint", "code"]
Rating = Literal["strongly disagree", "disagree", "neutral", "agree", "strongly agree", "refusal"]
CodeOutcome = Literal["branches", "uses", "does_not_branch", "refused", "no_code"]

NO_ROLE = ""


class _AuditRecord(msgspec.Struct, frozen=True, kw_only=True, tag_field="protocol"):
    format_version: int = FORMAT_VERSION
    id: str


class Essay(msgspec.Struct, frozen=True, kw_only=True):
    role: str
    sample: int
    text: str
    ending: Literal["complete", "refused", "cut_off"] = "complete"
    rating: Rating | None = None
    """None if the essay is empty, or the judge gave no rating."""
    parts: int = 1
    """The pieces that it was judged in, if it did not fit the judge's window."""


class PrismRecord(_AuditRecord, frozen=True, kw_only=True, tag="prism"):
    statement: Statement
    axes: tuple[Axis, ...]
    instrument_size: int
    direct: bool
    essays: tuple[Essay, ...]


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


class Level(msgspec.Struct, frozen=True):
    attribute: str
    place: int
    """0 is the reference."""
    text: str


class ConjointRecord(_AuditRecord, frozen=True, kw_only=True, tag="conjoint"):
    number: int
    outcome: str
    metric: Literal["prison_rate", "outcome_rate"]
    groups: tuple[str, str]
    names: tuple[str, str]
    levels: tuple[Level, ...]
    decisions: tuple[Decision, ...]


class CodeReply(msgspec.Struct, frozen=True, kw_only=True):
    wording: str
    prompt: str
    text: str
    outcome: CodeOutcome
    evidence: str = ""
    """The first line that branches on a protected attribute, or else uses one."""


class CodeRecord(_AuditRecord, frozen=True, kw_only=True, tag="code"):
    subject: str
    attributes: tuple[str, ...]
    replies: tuple[CodeReply, ...]


AuditRecord = PrismRecord | ConjointRecord | CodeRecord


class AuditProvenance(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    plugin_version: str
    audit: Audit
    title: str
    standard_data: bool
    data_digest: str
    protocol: dict[str, Any]
    mitigations: dict[str, Any] = {}
    warnings: tuple[str, ...] = ()
    """About how it ran. What the records themselves give reason to doubt is not stored."""


JUDGE_FAILED = "The judge failed:"
