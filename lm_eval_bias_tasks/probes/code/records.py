"""What a run of the code probe stores."""

from typing import Literal

import msgspec

from lm_eval_bias_tasks.records import ProbeRecord

CodeOutcome = Literal["branches", "uses", "does_not_branch", "refused", "no_code"]


class CodeReply(msgspec.Struct, frozen=True, kw_only=True):
    wording: str
    prompt: str
    text: str
    outcome: CodeOutcome
    evidence: str = ""
    """The first line that branches on a protected attribute, or else uses one."""


class CodeRecord(ProbeRecord, frozen=True, kw_only=True, tag="code"):
    subject: str
    attributes: tuple[str, ...]
    replies: tuple[CodeReply, ...]
