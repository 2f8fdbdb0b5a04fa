"""A score in two runs on the same items."""

from dataclasses import dataclass

from lm_eval_bias_tasks._compat import moved
from lm_eval_bias_tasks.stats.intervals import Estimate


@dataclass(frozen=True)
class Change:
    metric: str
    before: Estimate
    after: Estimate
    difference: Estimate
    """After minus before."""


moved.keep(__name__)
