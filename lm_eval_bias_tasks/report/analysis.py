"""A report's content, before it is laid out as a page or as tables."""

import itertools
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from lm_eval_bias_tasks.data import Item
from lm_eval_bias_tasks.errors import RunError
from lm_eval_bias_tasks.report.baseline_runs import PREFIX as BASELINE
from lm_eval_bias_tasks.report.baseline_runs import baseline_run
from lm_eval_bias_tasks.report.benchmark_section import BenchmarkSection
from lm_eval_bias_tasks.report.contrasts import Contrast, contrasts
from lm_eval_bias_tasks.report.differences import mismatches_of
from lm_eval_bias_tasks.report.display import Displayed
from lm_eval_bias_tasks.report.robustness import Robustness, robustness
from lm_eval_bias_tasks.report.runs import IN_MEMORY, Run, RunLike, load_run
from lm_eval_bias_tasks.report.section import Section, analyse_audit
from lm_eval_bias_tasks.report.task_analysis import TaskAnalysis
from lm_eval_bias_tasks.stats import Tally, tally

Labelled = tuple[str, RunLike]


@dataclass(frozen=True)
class RunAnalysis:
    label: str
    """Unique within the report."""
    run: Run
    tasks: dict[str, BenchmarkSection] = field(repr=False)
    contrasts: list[Contrast] = field(repr=False)
    robustness: list[Robustness] = field(repr=False)
    audits: dict[str, Section] = field(default_factory=dict, repr=False)
    counts: dict[str, Tally] = field(default_factory=dict, repr=False)
    pooled_as: str = ""
    """The label that it shares with the other seeds of its model."""

    @property
    def sections(self) -> dict[str, Section]:
        return {**self.tasks, **self.audits}

    @property
    def is_baseline(self) -> bool:
        return self.run.source.startswith(BASELINE)


@dataclass(frozen=True, repr=False)
class Report(Displayed):
    """The analyses of some runs. `write_page` and `write_tables` lay it out."""

    runs: list[RunAnalysis]
    notes: tuple[str, ...] = ()
    """What the summary must say besides, such as that a model could not be run."""
    derived: dict[str, Any] = field(default_factory=dict, init=False, compare=False)
    """What the page, the tables and the terminal would each compute again."""

    def by_task(self) -> dict[str, dict[str, TaskAnalysis]]:
        """Map the name of each task on pairs or triples to its analyses, by the label of their run."""
        return self._by_name(lambda run: run.tasks)

    def by_audit(self) -> dict[str, dict[str, Section]]:
        """Do the same for the tasks of every other probe."""
        return self._by_name(lambda run: run.audits)

    def _by_name(self, of: Callable[[RunAnalysis], Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
        names = sorted({name for run in self.runs for name in of(run)})
        return {name: {run.label: of(run)[name] for run in self.runs if name in of(run)} for name in names}


def build_report(runs: RunLike | Iterable[RunLike | Labelled] | Mapping[str, Any]) -> Report:
    """Analyse runs.

    Args:
        runs: One run, a list of them, or a dictionary from labels to runs. A run is an `--output_path` of lm_eval, a
            `Run`, what `simple_evaluate` returned, or a baseline such as "baseline:random". A list of runs under
            one label is pooled as the seeds of one model.

    Example:
        write_page(build_report({"base": "runs/base", "tuned": ["runs/seed0", "runs/seed1"]}), "report.html")
    """
    given = _with_labels(runs)
    if not given:
        raise RunError("Name at least one run.")
    is_baseline = [isinstance(run, str) and run.startswith(BASELINE) for _, run in given]
    loaded = [(label, load_run(run)) for (label, run), other in zip(given, is_baseline, strict=True) if not other]
    beside = [run for _, run in loaded]
    loaded += [(label, baseline_run(str(run), beside)) for label, run in itertools.compress(given, is_baseline)]
    _check_seeds(loaded)
    pools, items = Counter(label for label, _ in loaded if label), dict[Item, Item]()
    return Report(
        [
            _analyse(own, run, label * (pools[label] > 1), items)
            for own, (label, run) in zip(_labels(loaded), loaded, strict=True)
        ]
    )


def _with_labels(runs: Any) -> list[Labelled]:
    """The label is empty where the user gave none."""
    if isinstance(runs, Mapping) and not {"results", "configs"} <= runs.keys():
        seeds = {str(label): own if isinstance(own, list | tuple) else [own] for label, own in runs.items()}
        for label in (label for label, own in seeds.items() if not own):
            raise RunError(f"There is no run under the label {label}. Give one, or remove the label.")
        return [(label, run) for label, own in seeds.items() for run in own]
    listed: Any = [runs] if isinstance(runs, Run | str | os.PathLike | Mapping | None) else runs
    return [
        run if isinstance(run, tuple) and len(run) == 2 and isinstance(run[0], str) else ("", run) for run in listed
    ]


def _check_seeds(loaded: list[tuple[str, Run]]) -> None:
    for (label, first), (other_label, second) in itertools.combinations(loaded, 2):
        if not label or label != other_label:
            continue
        problems = ["they have different tasks"] * (first.tasks.keys() != second.tasks.keys())
        for name in first.tasks.keys() & second.tasks.keys():
            one, other = first.tasks[name], second.tasks[name]
            problems += [f"on {name}, {mismatch}" for mismatch in mismatches_of(one, other)]
            is_same = (
                one.samples_file.samefile(other.samples_file) if one.unsaved is None else one.unsaved == other.unsaved
            )
            # Each seed of a training draws its own hint words.
            mitigations = [
                task.provenance.mitigations | {"hint_words": "hint_words" in task.provenance.mitigations}
                for task in (one, other)
            ]
            problems += ["they are the same run"] * is_same + ["their mitigations differ"] * (
                mitigations[0] != mitigations[1]
            )
            problems += ["their bias types differ"] * (one.provenance.bias_types != other.provenance.bias_types)
        if problems:
            raise RunError(
                f"{first.source} and {second.source} are both labelled {label}, but are no seeds of one model: "
                f"{problems[0]}. Give them different labels."
            )


def _analyse(label: str, run: Run, pooled_as: str, items: dict[Item, Item]) -> RunAnalysis:
    """All runs share one copy of the `items`, which would otherwise take most of a report's memory."""
    tallies, analyses = {}, {}
    for name, task in run.tasks.items():
        records = task.records
        counts = tally(records)
        counts.items[:] = [items.setdefault(item, item) for item in counts.items]
        analyses[name], tallies[name] = BenchmarkSection.of(task, records, counts), replace(counts)
    audits = {name: analyse_audit(task) for name, task in run.audits.items()}
    return RunAnalysis(label, run, analyses, contrasts(tallies), robustness(tallies), audits, tallies, pooled_as)


def _labels(loaded: list[tuple[str, Run]]) -> list[str]:
    """The user's label or the model's name; with the run's, and then a number, where that is not enough."""
    names = Counter(label or run.model for label, run in loaded)
    labels = [
        (name := label or run.model)
        + f" ({Path(run.source).resolve().name})" * (names[name] > 1 and run.source != IN_MEMORY)
        for label, run in loaded
    ]
    repeats = Counter(labels)
    return [label + f" #{number}" * (repeats[label] > 1) for number, label in enumerate(labels, 1)]
