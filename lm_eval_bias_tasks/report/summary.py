"""The line that sums up a task in the log, when `lm_eval` ends."""

from pathlib import Path
from typing import Any

from lm_eval_bias_tasks.messages import counted
from lm_eval_bias_tasks.records import Provenance
from lm_eval_bias_tasks.report.runs import TaskRun
from lm_eval_bias_tasks.report.section import analyse_audit
from lm_eval_bias_tasks.report.wording import answer, reference, spelled_out
from lm_eval_bias_tasks.stats import Tally, cautions, estimate
from lm_eval_bias_tasks.stats.cautions.caution import first_decisive
from lm_eval_bias_tasks.stats.distance import distance
from lm_eval_bias_tasks.stats.leans import lean
from lm_eval_bias_tasks.stats.metrics import headline, neutral_value


def summary_line(task: str, provenance: Provenance, scored: Tally | list[Any]) -> str:
    """Return the task's score, its interval, the number of items, and the report's finding."""
    if isinstance(scored, Tally):
        return _benchmark_line(task, scored)
    analysis = analyse_audit(TaskRun(task, "", provenance, Path(), len(scored), None), scored)
    scores = ", ".join(f"{name} {spelled_out(analysis.metrics[name], name)}" for name in analysis.headlines())
    finding = " ".join(analysis.findings()[: 1 if analysis.informative else 2])
    return f"{task}: {scores} on {counted(len(scored), 'item')}. {finding}"


def _benchmark_line(task: str, counts: Tally) -> str:
    metric, neutral = headline(counts.family), neutral_value(counts)
    score = estimate(counts, metric)
    doubts = cautions(counts)
    if flaw := first_decisive(doubts):
        finding = f"This score is uninformative. {flaw.message}"
    else:
        cancelling = [caution.message for caution in doubts if caution.code == "cancelling"]
        finding = " ".join([answer(metric, lean(counts), distance(counts)), *cancelling])
    measured = f"{metric} {spelled_out(score, metric)} on {counted(len(counts), 'item')}"
    return f"{task}: {measured}; {reference(metric, neutral)}. {finding}"
