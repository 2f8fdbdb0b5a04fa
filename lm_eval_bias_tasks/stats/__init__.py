"""Mathematics only: intervals, spreads and tests. Nothing here knows a benchmark."""

from lm_eval_bias_tasks._compat import moved
from lm_eval_bias_tasks.stats.intervals import Estimate

__all__ = ["Estimate"]

moved.keep(__name__)
