"""The released tables of models by bias type, which knew only pairs and triples. They now read the slice tables."""

from dataclasses import dataclass
from statistics import fmean
from typing import Any

from lm_eval_bias_tasks.judging.seeds import OVERALL
from lm_eval_bias_tasks.probes.stereotypes.cautions import non_answer_bounds
from lm_eval_bias_tasks.probes.stereotypes.leans import Lean, leans
from lm_eval_bias_tasks.probes.stereotypes.metrics import METRICS, estimate, headline, metrics_of, neutral_value
from lm_eval_bias_tasks.probes.stereotypes.tally import Tally
from lm_eval_bias_tasks.report.analysis import Report, RunAnalysis
from lm_eval_bias_tasks.report.runs import TaskRun
from lm_eval_bias_tasks.report.slice_tables import SliceTable, slice_tables
from lm_eval_bias_tasks.report.wording import only_types
from lm_eval_bias_tasks.stats.intervals import Estimate
from lm_eval_bias_tasks.stats.seeds import mean_over_seeds


@dataclass(frozen=True)
class Cell:
    task: str
    name: str
    score: Estimate
    neutral: float
    lean: Lean
    seeds_differ: bool
    void: bool
    unanswered: float
    bounds: tuple[float, float] | None
    only: str = ""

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
        if not all(name in metrics_of(counts) for counts in self.counts):
            return Estimate(None)
        seeds = [estimate(counts, name) for counts in self.counts]
        return mean_over_seeds(seeds, (METRICS[name].floor, METRICS[name].ceiling))


@dataclass(frozen=True)
class TypeTable:
    task: TaskRun
    models: dict[str, ModelScores]
    is_cut: bool

    @property
    def counts(self) -> Tally:
        return next(iter(self.models.values())).counts[0]

    @property
    def metric(self) -> str:
        return headline(self.counts.family)

    @property
    def types(self) -> list[str]:
        return list(self.counts.by("bias_type"))


def type_tables(report: Report) -> list[TypeTable]:
    return [
        TypeTable(table.task, {model: _scores(table, model) for model in table.members}, table.is_cut)
        for table in slice_tables(report)
        if table.name in report.by_task()
    ]


def scores_of(standing: Any) -> list[ModelScores]:
    return [
        _scores(table, standing.label)
        for table in standing.tables
        if standing.label in table.members and table.section.main == "ss"
    ]


def _scores(table: SliceTable, model: str) -> ModelScores:
    shared: list[Any] = table.shared[model]
    seeds, cells = [scores.counts for scores in shared], {}
    for name, shown in table.cells(model).items():
        groups = [{OVERALL: counts} if name == OVERALL else counts.by("bias_type") for counts in seeds]
        parts = [own[name] for own in groups]
        sides = {leans(list(own.values()))[list(own).index(name)] for own in groups}
        bounds = [end for counts in parts for end in non_answer_bounds(counts) or ()]
        cells[name] = Cell(
            *(table.name, name, shown.score, neutral_value(parts[0])),
            lean=min(sides) if len(sides) == 1 else 0,
            seeds_differ=len(sides) > 1,
            void=shown.score.value is None
            or table.is_uninformative(model)
            or (name != OVERALL and shown.status == "uninformative"),
            unanswered=fmean(1 - counts.total("picked") / counts.total("asked") for counts in parts),
            bounds=(min(bounds), max(bounds)) if bounds else None,
            only=only_types(table.task) if name == OVERALL else "",
        )
    return ModelScores(table.members[model], seeds, cells.pop(OVERALL), cells)
