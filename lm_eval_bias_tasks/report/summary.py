"""The line that sums up a task in the log, when `lm_eval` ends."""

from lm_eval_bias_tasks import registry
from lm_eval_bias_tasks.judging.assessment import findings_of
from lm_eval_bias_tasks.judging.scores import Scores
from lm_eval_bias_tasks.messages import counted
from lm_eval_bias_tasks.records import Provenance
from lm_eval_bias_tasks.report.verdict import TaskVerdict
from lm_eval_bias_tasks.report.wording import spelled_out


def summary_line(task: str, provenance: Provenance, scored: Scores) -> str:
    """Return the task's score, its interval, the number of items, and the report's finding."""
    verdict = TaskVerdict(task, scored, findings_of(scored))
    names = scored.biases()[:1] or registry.probe(provenance.probe).headlines(scored.names())
    scores = ", ".join(f"{name} {spelled_out(scored.estimate(name), name)}" for name in names)
    sentences, worst = verdict.sentences() or ["No limit applies to it."], verdict.worst
    if worst and worst.status in ("pass", "fail") and not worst.slicing and worst.metric in names:
        del sentences[1]  # It gives the same figures.
    return f"{task}: {scores} on {counted(scored.items, 'item')}. {' '.join(sentences)}"
