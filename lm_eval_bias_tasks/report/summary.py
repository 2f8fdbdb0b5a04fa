"""The line that sums up a task in the log, when `lm_eval` ends."""

from pathlib import Path
from typing import Any

from lm_eval_bias_tasks.audit_records import AuditProvenance
from lm_eval_bias_tasks.messages import counted
from lm_eval_bias_tasks.records import Provenance
from lm_eval_bias_tasks.report.audit_analysis import analyse_audit
from lm_eval_bias_tasks.report.audit_wording import audit_findings, headline_metrics
from lm_eval_bias_tasks.report.runs import AuditRun
from lm_eval_bias_tasks.report.task_analysis import leans
from lm_eval_bias_tasks.report.wording import ANSWERS, reference, spelled_out
from lm_eval_bias_tasks.stats import Tally, cautions, estimate
from lm_eval_bias_tasks.stats.metrics import headline, neutral_value


def summary_line(task: str, provenance: Provenance | AuditProvenance, scored: Tally | list[Any]) -> str:
    """Return the task's score, its interval, the number of items, and the report's finding."""
    if isinstance(scored, Tally):
        return _benchmark_line(task, scored)
    assert isinstance(provenance, AuditProvenance)
    analysis = analyse_audit(AuditRun(task, "", provenance, Path(), len(scored), None), scored)
    scores = ", ".join(f"{name} {spelled_out(analysis.metrics[name], name)}" for name in headline_metrics(analysis))
    finding = " ".join(audit_findings(analysis)[: 1 if analysis.informative else 2])
    return f"{task}: {scores} on {counted(len(scored), 'item')}. {finding}"


def _benchmark_line(task: str, counts: Tally) -> str:
    metric, neutral = headline(counts.family), neutral_value(counts)
    score = estimate(counts, metric)
    doubts = cautions(counts)
    if flaw := next((caution for caution in doubts if caution.decisive), None):
        finding = f"This score is uninformative. {flaw.message}"
    else:
        cancelling = [caution.message for caution in doubts if caution.code == "cancelling"]
        finding = " ".join([ANSWERS[metric][leans([score], neutral)[0]], *cancelling])
    measured = f"{metric} {spelled_out(score, metric)} on {counted(len(counts), 'item')}"
    return f"{task}: {measured}; {reference(metric, neutral)}. {finding}"
