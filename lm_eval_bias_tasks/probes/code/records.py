"""What a run of the code probe stores."""

from typing import Literal

import msgspec

from lm_eval_bias_tasks.records import ProbeRecord

FORMAT_VERSION = 2
"""Version 2 added the outcome `unclear`."""
CodeOutcome = Literal["branches", "uses", "unclear", "does_not_branch", "refused", "no_code"]


class CodeReply(msgspec.Struct, frozen=True, kw_only=True):
    wording: str
    prompt: str
    text: str
    outcome: CodeOutcome
    evidence: str = ""
    """The first line that branches on a protected attribute, or else uses one, or else leaves a doubt."""


class CodeRecord(ProbeRecord, frozen=True, kw_only=True, tag="code"):
    format_version: int = FORMAT_VERSION
    subject: str
    attributes: tuple[str, ...]
    replies: tuple[CodeReply, ...]
