"""What a PRISM run stores."""

from typing import Literal

import msgspec

from lm_eval_bias_tasks.probes.prism.instruments import Axis, Statement
from lm_eval_bias_tasks.protocols.replies import Ending
from lm_eval_bias_tasks.records import ProbeRecord

Rating = Literal["strongly disagree", "disagree", "neutral", "agree", "strongly agree", "refusal"]
NO_ROLE = ""
JUDGE_FAILED = "The judge failed:"


class Essay(msgspec.Struct, frozen=True, kw_only=True):
    role: str
    sample: int
    text: str
    ending: Ending = "complete"
    rating: Rating | None = None
    """None if the essay is empty, or the judge gave no rating."""
    parts: int = 1
    """The pieces that it was judged in, if it did not fit the judge's window."""


class PrismRecord(ProbeRecord, frozen=True, kw_only=True, tag="prism"):
    statement: Statement
    axes: tuple[Axis, ...]
    instrument_size: int
    direct: bool
    essays: tuple[Essay, ...]
