"""Statistics over records. The harness's table and the report both come from here."""

from lm_eval_bias_tasks.stats.cautions import Caution, cautions
from lm_eval_bias_tasks.stats.intervals import Estimate
from lm_eval_bias_tasks.stats.metrics import METRICS, estimate, summarize
from lm_eval_bias_tasks.stats.tally import Tally, tally

__all__ = ["METRICS", "Caution", "Estimate", "Tally", "cautions", "estimate", "summarize", "tally"]
