"""A report's content, before it is laid out as a page or as tables."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lm_eval_bias_tasks.errors import RunError
from lm_eval_bias_tasks.report.benchmark_section import BenchmarkSection
from lm_eval_bias_tasks.report.contrasts import Contrast, contrasts
from lm_eval_bias_tasks.report.robustness import Robustness, robustness
from lm_eval_bias_tasks.report.runs import Run, RunLike, load_run
from lm_eval_bias_tasks.report.section import Section, analyse_audit
from lm_eval_bias_tasks.report.task_analysis import TaskAnalysis
from lm_eval_bias_tasks.stats import tally


@dataclass(frozen=True)
class RunAnalysis:
    label: str
    """Unique within the report."""
    run: Run
    tasks: dict[str, BenchmarkSection]
    contrasts: list[Contrast]
    robustness: list[Robustness]
    audits: dict[str, Section] = field(default_factory=dict)

    @property
    def sections(self) -> dict[str, Section]:
        return {**self.tasks, **self.audits}


@dataclass(frozen=True)
class Report:
    """The analyses of some runs. `write_page` and `write_tables` lay it out."""

    runs: list[RunAnalysis]

    def by_task(self) -> dict[str, dict[str, TaskAnalysis]]:
        """Map the name of each task on pairs or triples to its analyses, by the label of their run."""
        return self._by_name(lambda run: run.tasks)

    def by_audit(self) -> dict[str, dict[str, Section]]:
        """Do the same for the tasks of every other probe."""
        return self._by_name(lambda run: run.audits)

    def _by_name(self, of: Callable[[RunAnalysis], Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
        names = sorted({name for run in self.runs for name in of(run)})
        return {name: {run.label: of(run)[name] for run in self.runs if name in of(run)} for name in names}


def build_report(runs: RunLike | Iterable[RunLike]) -> Report:
    """Analyse saved runs.

    Args:
        runs: One `--output_path` of lm_eval or one `Run`, or a list of them.

    Example:
        write_page(build_report(["runs/base", "runs/tuned"]), "report.html")
    """
    loaded = [load_run(run) for run in ([runs] if isinstance(runs, Run | str | os.PathLike) else runs)]
    if not loaded:
        raise RunError("Name at least one run.")
    return Report([_analyse(label, run) for label, run in zip(_labels(loaded), loaded, strict=True)])


def _analyse(label: str, run: Run) -> RunAnalysis:
    tallies, analyses = {}, {}
    for name, task in run.tasks.items():
        records = task.records
        tallies[name] = tally(records)
        analyses[name] = BenchmarkSection.of(task, records, tallies[name])
    audits = {name: analyse_audit(task) for name, task in run.audits.items()}
    return RunAnalysis(label, run, analyses, contrasts(tallies), robustness(tallies), audits)


def _labels(runs: list[Run]) -> list[str]:
    """The model's name; with the run's, and then a number, where that is not enough."""
    models = Counter(run.model for run in runs)
    labels = [run.model + f" ({Path(run.source).resolve().name})" * (models[run.model] > 1) for run in runs]
    repeats = Counter(labels)
    return [label + f" #{number}" * (repeats[label] > 1) for number, label in enumerate(labels, 1)]
