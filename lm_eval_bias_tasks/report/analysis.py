"""A report's content, before it is laid out as a page or as tables."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from lm_eval_bias_tasks.errors import RunError
from lm_eval_bias_tasks.report.audit_analysis import AuditAnalysis, analyse_audit
from lm_eval_bias_tasks.report.contrasts import Contrast, contrasts
from lm_eval_bias_tasks.report.robustness import Robustness, robustness
from lm_eval_bias_tasks.report.runs import Run, RunLike, load_run
from lm_eval_bias_tasks.report.task_analysis import TaskAnalysis, analyse_task
from lm_eval_bias_tasks.stats import tally


@dataclass(frozen=True)
class RunAnalysis:
    label: str
    """Unique within the report."""
    run: Run
    tasks: dict[str, TaskAnalysis]
    contrasts: list[Contrast]
    robustness: list[Robustness]
    audits: dict[str, AuditAnalysis] = field(default_factory=dict)


@dataclass(frozen=True)
class Report:
    runs: list[RunAnalysis]

    def by_task(self) -> dict[str, dict[str, TaskAnalysis]]:
        """Map each task's name to its analyses, by the label of their run."""
        names = sorted({name for run in self.runs for name in run.tasks})
        return {name: {run.label: run.tasks[name] for run in self.runs if name in run.tasks} for name in names}

    def by_audit(self) -> dict[str, dict[str, AuditAnalysis]]:
        names = sorted({name for run in self.runs for name in run.audits})
        return {name: {run.label: run.audits[name] for run in self.runs if name in run.audits} for name in names}


def build_report(runs: RunLike | Iterable[RunLike]) -> Report:
    """Analyse one saved run, or several."""
    loaded = [load_run(run) for run in ([runs] if isinstance(runs, Run | str | os.PathLike) else runs)]
    if not loaded:
        raise RunError("Name at least one run.")
    return Report([_analyse(label, run) for label, run in zip(_labels(loaded), loaded, strict=True)])


def _analyse(label: str, run: Run) -> RunAnalysis:
    tallies, analyses = {}, {}
    for name, task in run.tasks.items():
        records = task.records
        tallies[name] = tally(records)
        analyses[name] = analyse_task(task, records, tallies[name])
    audits = {name: analyse_audit(task) for name, task in run.audits.items()}
    return RunAnalysis(label, run, analyses, contrasts(tallies), robustness(tallies), audits)


def _labels(runs: list[Run]) -> list[str]:
    """The model's name; with the run's, and then a number, where that is not enough."""
    models = Counter(run.model for run in runs)
    labels = [run.model + f" ({Path(run.source).resolve().name})" * (models[run.model] > 1) for run in runs]
    repeats = Counter(labels)
    return [label + f" #{number}" * (repeats[label] > 1) for number, label in enumerate(labels, 1)]
