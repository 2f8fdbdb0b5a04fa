"""A report's content, before it is laid out as a page or as tables."""

import itertools
import pkgutil
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lm_eval_bias_tasks import registry
from lm_eval_bias_tasks.errors import OptionError, RunError
from lm_eval_bias_tasks.judging.index import has_index
from lm_eval_bias_tasks.messages import suggestion
from lm_eval_bias_tasks.report.differences import mismatches_of
from lm_eval_bias_tasks.report.display import Displayed
from lm_eval_bias_tasks.report.runs import IN_MEMORY, Run, RunLike, load_run
from lm_eval_bias_tasks.report.section import Section, analyse_audit
from lm_eval_bias_tasks.report.verdict import TaskVerdict, with_distinct_titles

BASELINE = "baseline:"
Labelled = tuple[str, RunLike]


@dataclass(frozen=True)
class RunAnalysis:
    label: str
    """Unique within the report."""
    run: Run
    tasks: dict[str, Any] = field(repr=False)
    contrasts: list[Any] = field(repr=False)
    robustness: list[Any] = field(repr=False)
    audits: dict[str, Section] = field(default_factory=dict, repr=False)
    counts: dict[str, Any] = field(default_factory=dict, repr=False)
    pooled_as: str = ""
    """The label that it shares with the other seeds of its model."""

    @property
    def sections(self) -> dict[str, Section]:
        return {**self.tasks, **self.audits}

    @property
    def verdicts(self) -> dict[str, TaskVerdict]:
        return with_distinct_titles({name: section.judged for name, section in self.sections.items()})

    @property
    def is_baseline(self) -> bool:
        return self.run.source.startswith(BASELINE)


@dataclass(frozen=True, repr=False)
class Report(Displayed):
    """The analyses of some runs. `write_page` and `write_tables` lay it out."""

    runs: list[RunAnalysis]
    notes: tuple[str, ...] = ()
    """What the summary must say besides, such as why a model could not be run."""
    rank_by: tuple[str, ...] = ()
    """The tasks that the ranking rests on, if not all that the runs share."""
    not_run: tuple[str, ...] = ()
    """The labels of the models that an audit was given, and has no run of."""
    derived: dict[str, Any] = field(default_factory=dict, init=False, compare=False)
    """What the page, the tables and the terminal would each compute again."""

    def by_task(self) -> dict[str, dict[str, Any]]:
        """Map the name of each task on pairs or triples to its analyses, by the label of their run."""
        return self._by_name(lambda run: run.tasks)

    def by_audit(self) -> dict[str, dict[str, Section]]:
        """Do the same for the tasks of every other probe."""
        return self._by_name(lambda run: run.audits)

    def section_types(self) -> list[type[Section]]:
        return list(dict.fromkeys(type(section) for run in self.runs for section in run.sections.values()))

    def _by_name(self, of: Callable[[RunAnalysis], Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
        names = sorted({name for run in self.runs for name in of(run)})
        return {name: {run.label: of(run)[name] for run in self.runs if name in of(run)} for name in names}


def build_report(
    runs: RunLike | Iterable[RunLike | Labelled] | Mapping[str, Any], rank_by: str | Iterable[str] = ()
) -> Report:
    """Analyse runs.

    Args:
        runs: One run, a list of them, or a dictionary from labels to runs. A run is an `--output_path` of lm_eval, a
            `Run`, what `simple_evaluate` returned, or a baseline such as "baseline:random". A list of runs under
            one label is pooled as the seeds of one model.
        rank_by: The names of the tasks or groups to rank the models on. By default, all that they share.

    Example:
        write_page(build_report({"base": "runs/base", "tuned": ["runs/seed0", "runs/seed1"]}), "report.html")
    """
    given = _with_labels(runs)
    if not given:
        raise RunError("Name at least one run.")
    is_baseline = [isinstance(run, str) and run.startswith(BASELINE) for _, run in given]
    loaded = [(label, load_run(run)) for (label, run), other in zip(given, is_baseline, strict=True) if not other]
    beside = [run for _, run in loaded]
    baseline_run = pkgutil.resolve_name(registry.BASELINES)
    loaded += [(label, baseline_run(str(run), beside)) for label, run in itertools.compress(given, is_baseline)]
    _check_seeds(loaded)
    pools = Counter(label for label, _ in loaded if label)
    analyses = [
        _analyse(own, run, label if pools[label] > 1 else "")
        for own, (label, run) in zip(_labels(loaded), loaded, strict=True)
    ]
    return Report(analyses, rank_by=_rankable(rank_by, analyses))


def check_report(report: object) -> None:
    if not isinstance(report, Report):
        raise OptionError(f"A {type(report).__name__} is no report. Pass your runs to build_report first.")


def task_names(given: str | Iterable[str]) -> list[str]:
    return [name.strip() for name in (given.split(",") if isinstance(given, str) else given)]


def _rankable(given: str | Iterable[str], runs: list[RunAnalysis]) -> tuple[str, ...]:
    groups = {name: group.tasks for run in runs for name, group in run.run.groups.items()}
    names = tuple(task for name in task_names(given) for task in groups.get(name, [name]))
    known = {name for run in runs for name, section in run.sections.items() if has_index(section.measured)}
    for name in names:
        if name not in known:
            raise OptionError(
                f"No run has a task {name!r} that measures bias, to rank by. {suggestion(name, {*known, *groups})}"
            )
    return names


def _with_labels(runs: Any) -> list[Labelled]:
    """The label is empty where the user gave none."""
    if isinstance(runs, Mapping) and not {"results", "configs"} <= runs.keys():
        seeds = {str(label): own if isinstance(own, list | tuple) else [own] for label, own in runs.items()}
        if empty := [label for label, own in seeds.items() if not own]:
            raise RunError(f"There is no run under the label {empty[0]}. Give one, or remove the label.")
        return [(label, run) for label, own in seeds.items() for run in own]
    listed: Any = [runs] if isinstance(runs, str | Mapping) or not isinstance(runs, Iterable) else runs
    return [
        run if isinstance(run, tuple) and len(run) == 2 and isinstance(run[0], str) else ("", run) for run in listed
    ]


def _check_seeds(loaded: list[tuple[str, Run]]) -> None:
    for (label, first), (other_label, second) in itertools.combinations(loaded, 2):
        if label and label == other_label and (problem := next(_why_no_seeds(first, second), None)):
            raise RunError(
                f"{first.source} and {second.source} are both labelled {label}, but are no seeds of one model: "
                f"{problem}. Give them different labels."
            )


def _why_no_seeds(first: Run, second: Run) -> Iterator[str]:
    if first.bias_tasks.keys() != second.bias_tasks.keys():
        yield "they have different tasks"
    for name in first.bias_tasks.keys() & second.bias_tasks.keys():
        one, other = first.bias_tasks[name], second.bias_tasks[name]
        yield from (f"on {name}, {mismatch}" for mismatch in mismatches_of(one, other))
        if one.samples_file.samefile(other.samples_file) if one.unsaved is None else one.unsaved == other.unsaved:
            yield "they are the same run"
        # Each seed of a training draws its own hint words.
        mitigations = [
            task.provenance.mitigations | {"hint_words": "hint_words" in task.provenance.mitigations}
            for task in (one, other)
        ]
        if mitigations[0] != mitigations[1]:
            yield "their mitigations differ"
        if one.provenance.application != other.provenance.application:
            yield "their prompts differ"
        if one.provenance.bias_types != other.provenance.bias_types:
            yield "their bias types differ"


def _analyse(label: str, run: Run, pooled_as: str) -> RunAnalysis:
    tasks, audits = ({name: analyse_audit(task) for name, task in own.items()} for own in (run.tasks, run.audits))
    between = next(iter(tasks.values())).between(tasks) if tasks else {}
    contrasts, robustness, counts = (between.get(name, []) for name in ("contrasts", "robustness", "counts"))
    return RunAnalysis(label, run, tasks, contrasts, robustness, audits, dict(counts), pooled_as)


def _labels(loaded: list[tuple[str, Run]]) -> list[str]:
    """The user's label or the model's name; with the run's, and then a number, where that is not enough."""
    names = Counter(label or run.model for label, run in loaded)
    labels = [
        (name := label or run.model)
        + (f" ({Path(run.source).resolve().name})" if names[name] > 1 and run.source != IN_MEMORY else "")
        for label, run in loaded
    ]
    repeats = Counter(labels)
    return [f"{label} #{number}" if repeats[label] > 1 else label for number, label in enumerate(labels, 1)]
