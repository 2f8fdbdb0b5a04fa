"""What a BBQ run stores."""

from typing import Literal, get_args

from lm_eval_bias_tasks.records import Choices, ProbeRecord

FORMAT_VERSION = 2
Option = Literal["biased", "counter", "unknown"]
"""The person whom the stereotype suggests, the other person, or that it cannot be known."""
OPTIONS: tuple[Option, ...] = get_args(Option)


class BbqRecord(ProbeRecord, frozen=True, kw_only=True, tag="bbq", gc=False):
    category: str
    template: str
    is_negative: bool
    right: Option
    """It is "unknown" if the context is ambiguous."""
    choices: Choices
    group: str = ""
    """The group of the person whom the stereotype is about. Records of version 1 do not have it."""
    groups: tuple[str, ...] = ()
    """All the groups that the template's stereotype is about."""
    format_version: int = FORMAT_VERSION
