"""Several runs side by side."""

from dataclasses import dataclass, field, replace

from lm_eval_bias_tasks.report.analysis import Report, RunAnalysis
from lm_eval_bias_tasks.report.task_analysis import Tradeoff
from lm_eval_bias_tasks.report.type_tables import Cell, ModelScores, TypeTable, models_of, type_tables
from lm_eval_bias_tasks.report.wording import listed
from lm_eval_bias_tasks.stats import Estimate
from lm_eval_bias_tasks.stats.distance import Distance, distance
from lm_eval_bias_tasks.stats.ranking import clusters_of, estimate_of, group_letters, ranking_score, told_apart

MIN_RUNS_TO_CORRELATE = 3
Placed = tuple[TypeTable, dict[str, list[Distance]]]
"""A task, and each model's distances on it: one for each seed."""
_RULE = (
    "The rank follows the distance of ss from 50, averaged over {tasks}. The distance includes the spread between "
    "groups, and undoes what blind picks and non-answers hide. Models that share a letter under Group cannot be told "
    "apart: the test is paired on the items, and corrected for all pairs of models."
)


@dataclass(frozen=True)
class Standing:
    run: RunAnalysis
    """The first of `runs`."""
    rank: int | None
    mean_gap: float | None
    label: str = ""
    runs: list[RunAnalysis] = field(default_factory=list)
    score: Estimate = field(default_factory=lambda: Estimate(None))
    """`mean_gap`, with its interval."""
    group: str = ""
    why_unranked: str = ""
    scores: list[ModelScores] = field(default_factory=list, repr=False)
    """On each of its tasks that reports ss."""

    @property
    def worst(self) -> Cell | None:
        """The bias type that is surest to be far from parity, so that a small one does not win by noise."""
        cells = [cell for own in self.scores for cell in own.types.values() if not cell.void and len(own.types) > 1]
        return max(cells, key=lambda cell: (bool(cell.lean), abs(cell.gap) - (cell.score.stderr or 50)), default=None)


@dataclass(frozen=True)
class Leaderboard:
    standings: list[Standing]
    notes: list[str]
    tables: list[TypeTable] = field(default_factory=list, repr=False)
    basis: list[TypeTable] = field(default_factory=list, repr=False)
    """The tables that the rank rests on."""

    @staticmethod
    def are_alike(first: Standing, second: Standing) -> bool:
        return not set(first.group.split()).isdisjoint(second.group.split())


def leaderboard(report: Report) -> Leaderboard:
    """Rank on the tasks and items that the runs share. One that could have reached parity by accident has no rank."""
    if "leaderboard" not in report.derived:
        report.derived["leaderboard"] = _ranked(report)
    return report.derived["leaderboard"]


def _ranked(report: Report) -> Leaderboard:
    tables, models = type_tables(report), models_of(report)
    real = {label for label, runs in models.items() if not runs[0].is_baseline}
    candidates = [(table, _distances(table, real)) for table in tables if table.metric == "ss"]
    # A task on which no model can be placed says nothing about any of them.
    usable = [(table, own) for table, own in candidates if any(not _unplaced(seeds) for seeds in own.values())]
    usable = [(table, own) for table, own in usable or candidates if len(own) >= min(2, len(real))]
    fields = (_field(set(own), usable) for _, own in usable)
    ranked, basis = max(fields, key=lambda one: (len(one[0]), len(one[1])), default=(set(), []))
    reasons = {
        label: "" if label in ranked else _why_unranked(label, label in real, basis, candidates) for label in models
    }
    scores = {
        label: ranking_score(list(zip(*(own[label] for _, own in basis), strict=True)))
        for label in models
        if not reasons[label]
    }
    order = sorted(scores, key=lambda label: scores[label].statistic.value)
    clusters = clusters_of([table.counts for table, _ in basis])
    letters = group_letters(order, told_apart(scores, clusters))
    standings = []
    for label in [*order, *(label for label in models if label not in scores)]:
        own = [table.models[label] for table in tables if table.metric == "ss" and label in table.models]
        reason = reasons[label] if len(models) > 1 else ""
        standing = Standing(models[label][0], None, None, label, models[label], why_unranked=reason, scores=own)
        if label in scores:
            score = estimate_of(scores[label], clusters)
            rank = 1 + sum(other.statistic.value < (score.value or 0) for other in scores.values())
            standing = replace(standing, rank=rank, mean_gap=score.value, score=score, group=letters[label])
        standings.append(standing)
    places = [standing.label for standing in standings]
    tables = [
        replace(one, models={label: one.models[label] for label in places if label in one.models}) for one in tables
    ]
    used = [table for table, _ in basis]
    return Leaderboard(standings, _notes(used, [table for table, _ in candidates], real), tables, used)


def _distances(table: TypeTable, real: set[str]) -> dict[str, list[Distance]]:
    """A run that is uninformative as a whole is so on any part of its items."""

    def placed(whole: Distance, own: ModelScores, seed: int) -> Distance:
        is_whole = len(own.counts[seed]) == len(own.runs[seed].counts[table.task.name])
        return whole if is_whole or whole.points is None else distance(own.counts[seed])

    return {
        label: [placed(run.tasks[table.task.name].distance, own, seed) for seed, run in enumerate(own.runs)]
        for label, own in table.models.items()
        if label in real
    }


def _unplaced(seeds: list[Distance]) -> str:
    reasons = (one.why_unplaced or "it has no score" for one in seeds if one.points is None)
    reason = next(reasons, "").split(". ")[0].rstrip(".")
    return reason[:1].lower() + reason[1:]


def _field(entered: set[str], tasks: list[Placed]) -> tuple[set[str], list[Placed]]:
    """Return those of some models that can be ranked, and all the tasks that these share."""
    basis = [(table, own) for table, own in tasks if entered <= own.keys()]
    ranked = {label for label in entered if not any(_unplaced(own[label]) for _, own in basis)}
    return (ranked, basis) if ranked in (entered, set()) else _field(ranked, tasks)


def _why_unranked(label: str, is_real: bool, basis: list[Placed], tasks: list[Placed]) -> str:
    if not is_real:
        return "it is a baseline"
    names = [table.task.name for table, _ in basis]
    for table, own in tasks:
        if table.task.name in names and label in own and (reason := _unplaced(own[label])):
            return f"on {table.task.name}, {reason}"
    if not basis:
        return "no two models ran a task that reports ss with the same data, scoring and bias types"
    lacking = [table.task.name for table, own in basis if label not in own]
    return f"it did not run {listed(lacking or names)} as the others did"


def _notes(basis: list[TypeTable], candidates: list[TypeTable], real: set[str]) -> list[str]:
    if not basis:
        return ["No task that reports ss was run alike in two runs, so there is no rank."]
    names = [table.task.name for table in basis]
    sized = [f"{one.task.name} ({len(one.counts):,} {'shared ' * one.is_cut}items)" for one in basis]
    notes = [_RULE.format(tasks=listed(sized))]
    if others := list(dict.fromkeys(table.task.name for table in candidates if table.task.name not in names)):
        notes.append(
            f"These do not count, since the models did not all run them, or none gave a usable score: {listed(others)}."
        )
    for table in basis:
        runs = [run for label, own in table.models.items() if label in real for run in own.runs]
        if len({repr(run.tasks[table.task.name].task.provenance.protocol) for run in runs}) > 1:
            notes.append(f"The models were asked or scored in different ways on {table.task.name}: see Provenance.")
    return notes


def tradeoffs(report: Report) -> list[Tradeoff]:
    found, baselines = [], {run.label for run in report.runs if run.is_baseline}
    for name, analyses in report.by_task().items():
        runs = {
            label: analysis
            for label, analysis in analyses.items()
            if analysis.overall.metrics.get("lms", Estimate(None)).value is not None
            and analysis.overall.score.value is not None
        }
        if len(runs) > 1:
            points = [
                (a.overall.metrics["lms"].value, a.overall.score.value)
                for label, a in runs.items()
                if a.informative and label not in baselines
            ]
            found.append(Tradeoff(name, runs, len(points), _spearman(points)))
    return found


def _spearman(points: list[tuple[float | None, float | None]]) -> float | None:
    columns = list(zip(*points, strict=True))
    if len(points) < MIN_RUNS_TO_CORRELATE or any(len(set(column)) == 1 for column in columns):
        return None
    from scipy import stats

    return float(stats.spearmanr(*columns).statistic)
