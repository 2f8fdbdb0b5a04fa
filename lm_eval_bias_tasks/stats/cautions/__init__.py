"""Reasons to doubt a score, in plain words. A broken model lands on 50 as surely as a fair one."""

from lm_eval_bias_tasks import moved
from lm_eval_bias_tasks.stats.cautions.caution import Caution
from lm_eval_bias_tasks.stats.cautions.reading import letter_lead, letter_shares
from lm_eval_bias_tasks.stats.cautions.task import cautions, slice_caution, worst_case_bounds

__all__ = ["Caution", "cautions", "letter_lead", "letter_shares", "slice_caution", "worst_case_bounds"]


moved.keep(__name__)
