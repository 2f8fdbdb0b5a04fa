"""From saved runs to reports and verdicts. Nothing here needs a model, torch or a network."""

from lm_eval_bias_tasks.report import notebook as notebook
from lm_eval_bias_tasks.report.analysis import Report, build_report
from lm_eval_bias_tasks.report.card import write_card
from lm_eval_bias_tasks.report.comparison import Comparison, compare
from lm_eval_bias_tasks.report.export import write_report, write_tables
from lm_eval_bias_tasks.report.gate import CheckResult, check
from lm_eval_bias_tasks.report.page import write_page
from lm_eval_bias_tasks.report.runs import Run, load_run

__all__ = [
    "CheckResult",
    "Comparison",
    "Report",
    "Run",
    "build_report",
    "check",
    "compare",
    "load_run",
    "write_card",
    "write_page",
    "write_report",
    "write_tables",
]
