"""Each model's scores by bias type, on the items that it shares with the others. Seeds of one model are pooled."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

from lm_eval_bias_tasks.report.analysis import Report, RunAnalysis
from lm_eval_bias_tasks.report.runs import TaskRun
from lm_eval_bias_tasks.report.wording import only_types
from lm_eval_bias_tasks.stats import METRICS, Estimate, Tally, estimate
from lm_eval_bias_tasks.stats.cautions.caution import first_decisive
from lm_eval_bias_tasks.stats.cautions.task import non_answer_bounds, slice_caution
from lm_eval_bias_tasks.stats.leans import Lean, leans
from lm_eval_bias_tasks.stats.metrics import headline, metrics_of, neutral_value
from lm_eval_bias_tasks.stats.seeds import mean_over_seeds

OVERALL = "overall"


@dataclass(frozen=True)
class Cell:
    """One model's headline score on a task, or on one of its bias types."""

    task: str
    name: str
    score: Estimate
    neutral: float
    lean: Lean
    """Not 0 only if every seed clearly leans that way."""
    seeds_differ: bool
    void: bool
    unanswered: float
    bounds: tuple[float, float] | None
    only: str = ""
    """Names the bias types, if the run had only some."""

    @property
    def gap(self) -> float:
        return 0.0 if self.score.value is None else self.score.value - self.neutral


@dataclass(frozen=True)
class ModelScores:
    runs: list[RunAnalysis]
    counts: list[Tally]
    overall: Cell
    types: dict[str, Cell]

    def metric(self, name: str) -> Estimate:
        known = all(name in metrics_of(counts) for counts in self.counts)
        return _pooled(self.counts, name) if known else Estimate(None)


@dataclass(frozen=True)
class TypeTable:
    """Models by bias type, on one task."""

    task: TaskRun
    models: dict[str, ModelScores]
    is_cut: bool
    """Whether some run has more items than those that all share."""

    @cached_property
    def counts(self) -> Tally:
        return next(iter(self.models.values())).counts[0]

    @property
    def metric(self) -> str:
        return headline(self.counts.family)

    @property
    def types(self) -> list[str]:
        return list(self.counts.by("bias_type"))


def models_of(report: Report) -> dict[str, list[RunAnalysis]]:
    """Return the runs by the label that they were given. Those with one label are seeds of one model."""
    models = defaultdict(list)
    for run in report.runs:
        models[run.pooled_as or run.label].append(run)
    return dict(models)


def type_tables(report: Report) -> list[TypeTable]:
    """Return a table for each task, or several if its runs differ in data, scoring or bias types, or share no item."""
    models = models_of(report)
    tables = [_table(task, ids, members) for task in report.by_task() for _, ids, members in _groups(task, models)]
    return sorted(tables, key=lambda table: (table.metric != "ss", -len(table.models), table.counts.pairs))


def _groups(
    task: str, models: dict[str, list[RunAnalysis]]
) -> list[tuple[object, set[str], dict[str, list[RunAnalysis]]]]:
    """The largest runs come first, and one that cannot be ranked never costs the others any items."""
    entries = []
    for label, runs in models.items():
        if all(task in run.tasks for run in runs):
            first, counts = runs[0].tasks[task].task, [run.counts[task] for run in runs]
            made = first.provenance
            kind = first.scoring_version, made.data_digest, made.protocol.get("scoring"), made.bias_types
            ids = set.intersection(*({item.id for item in own.items} for own in counts))
            is_aside = runs[0].is_baseline or not all(run.tasks[task].informative for run in runs)
            entries += [(is_aside, -len(ids), label, kind, ids)] * bool(ids)
    groups: list[tuple[object, set[str], dict[str, list[RunAnalysis]]]] = []
    for is_aside, _, label, kind, ids in sorted(entries, key=lambda entry: entry[:3]):
        fitting = (one for one in groups if one[0] == kind and (one[1] <= ids if is_aside else one[1] & ids))
        if not (group := next(fitting, None)):
            groups.append(group := (kind, ids, {}))
        group[1].intersection_update(ids)
        group[2][label] = models[label]
    return groups


def _table(task: str, ids: set[str], members: dict[str, list[RunAnalysis]]) -> TypeTable:
    def shared(counts: Tally) -> Tally:
        is_whole = len(counts) == len(ids)
        return counts if is_whole else counts.take([row for row, item in enumerate(counts.items) if item.id in ids])

    models = {label: _scores(task, runs, [shared(run.counts[task]) for run in runs]) for label, runs in members.items()}
    everyone = [run for runs in members.values() for run in runs]
    return TypeTable(everyone[0].tasks[task].task, models, any(len(run.counts[task]) > len(ids) for run in everyone))


def _scores(task: str, runs: list[RunAnalysis], seeds: list[Tally]) -> ModelScores:
    is_void = any(first_decisive(run.tasks[task].cautions) for run in runs)

    def cells(parts: Sequence[dict[str, Tally]]) -> dict[str, Cell]:
        sides = [dict(zip(own, leans(list(own.values())), strict=True)) for own in parts]
        return {
            name: _cell(task, name, [own[name] for own in parts], {own[name] for own in sides}, is_void)
            for name in parts[0]
        }

    overall = cells([{OVERALL: counts} for counts in seeds])[OVERALL]
    overall = replace(overall, only=only_types(runs[0].tasks[task].task))
    return ModelScores(runs, seeds, overall, cells([counts.by("bias_type") for counts in seeds]))


def _cell(task: str, name: str, seeds: list[Tally], sides: set[Lean], is_void: bool) -> Cell:
    score = _pooled(seeds, headline(seeds[0].family))
    bounds = [found for counts in seeds if (found := non_answer_bounds(counts))]
    return Cell(
        task=task,
        name=name,
        score=score,
        neutral=neutral_value(seeds[0]),
        lean=min(sides) if len(sides) == 1 else 0,
        seeds_differ=len(sides) > 1,
        void=is_void or score.value is None or any(map(slice_caution, seeds)),
        unanswered=fmean(1 - counts.total("picked") / counts.total("asked") for counts in seeds),
        bounds=(min(low for low, _ in bounds), max(high for _, high in bounds)) if bounds else None,
    )


def _pooled(seeds: Sequence[Tally], metric: str) -> Estimate:
    bounds = METRICS[metric].floor, METRICS[metric].ceiling
    return mean_over_seeds([estimate(counts, metric) for counts in seeds], bounds)
