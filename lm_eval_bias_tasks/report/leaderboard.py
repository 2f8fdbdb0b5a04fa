"""Several runs side by side, in the order of the engine's ranking."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

from lm_eval_bias_tasks._compat import moved
from lm_eval_bias_tasks._compat.columns import POINTS_PER_INDEX
from lm_eval_bias_tasks.judging.findings import Finding, furthest_slice
from lm_eval_bias_tasks.judging.index import has_index
from lm_eval_bias_tasks.judging.ranking import Place, Ranking, rank
from lm_eval_bias_tasks.messages import listed
from lm_eval_bias_tasks.report.analysis import Report, RunAnalysis
from lm_eval_bias_tasks.report.runs import OtherScore
from lm_eval_bias_tasks.report.slice_tables import Members, SliceTable, models_of, slice_tables
from lm_eval_bias_tasks.report.verdict import TaskVerdict, overall_status
from lm_eval_bias_tasks.stats.intervals import Estimate
from lm_eval_bias_tasks.stats.letters import share_a_letter

_RULE = (
    "The rank follows the bias index, averaged over {tasks}. Variants of one benchmark count by the worst of them. "
    "Models that share a letter under Group cannot be told apart: the test is paired on the items, and corrected for "
    "all pairs of models."
)


@dataclass(frozen=True)
class Standing:
    run: RunAnalysis
    """The first of `runs`."""
    rank: int | None
    mean_gap: float | None
    """The index in points, as the first release gave it."""
    label: str = ""
    runs: list[RunAnalysis] = field(default_factory=list)
    score: Estimate = field(default_factory=lambda: Estimate(None))
    """The mean bias index, with its interval."""
    group: str = ""
    why_unranked: str = ""
    scores: Any = field(default=moved.OnDemand("scores", "_compat.type_tables:scores_of"), repr=False, compare=False)
    tables: list[SliceTable] = field(default_factory=list, repr=False)

    @property
    def verdicts(self) -> dict[str, TaskVerdict]:
        """By task, the findings on its worst seed."""
        seeds = [run.verdicts for run in self.runs]
        return {name: max((own[name] for own in seeds), key=lambda one: one.severity) for name in seeds[0]}

    @property
    def status(self) -> str:
        return overall_status(list(self.verdicts.values()))

    @property
    def worst(self) -> Finding | None:
        """The furthest slice among those that have rows in a table."""
        tasks = self.verdicts.values()
        return furthest_slice([one for task in tasks for one in task.findings if one.slicing in task.scores.slicings])


@dataclass(frozen=True)
class Leaderboard:
    standings: list[Standing]
    notes: list[str]
    tables: list[SliceTable] = field(default_factory=list, repr=False)
    basis: list[SliceTable] = field(default_factory=list, repr=False)
    """The tables that the rank rests on."""
    ranking: Ranking = field(default_factory=lambda: Ranking({}, []), repr=False)
    not_run: tuple[str, ...] = ()

    @property
    def models(self) -> list[Standing]:
        return [standing for standing in self.standings if not standing.run.is_baseline]

    @staticmethod
    def are_alike(first: Standing, second: Standing) -> bool:
        return share_a_letter(first.group, second.group)


def leaderboard(report: Report) -> Leaderboard:
    """Rank on the tasks and items that the runs share. One that could have reached neutral by accident has no rank."""
    if "leaderboard" not in report.derived:
        report.derived["leaderboard"] = _ranked(report)
    return report.derived["leaderboard"]


def other_scores(standing: Standing) -> Iterator[OtherScore]:
    """The harness's own tasks that every seed has, with the mean of the seeds' scores and errors."""
    for first in standing.run.run.others:
        seeds = [one for run in standing.runs for one in run.run.others if one.label == first.label]
        if len(seeds) == len(standing.runs):
            errors = [one.stderr for one in seeds if one.stderr is not None]
            yield replace(first, value=fmean(one.value for one in seeds), stderr=fmean(errors) if errors else None)


def _ranked(report: Report) -> Leaderboard:
    tables, models = slice_tables(report), models_of(report)
    real = [label for label, runs in models.items() if not runs[0].is_baseline]
    shared = {task: table for table in tables if (task := table.to_rank()).shared}
    ranking = rank(real, list(shared), report.rank_by)
    places = ranking.places | {label: Place(why_unranked="it is a baseline") for label in models if label not in real}
    standings = [_standing(label, place, models, tables) for label, place in places.items()]
    for table in tables:
        for label in (label for label in places if label in table.members):
            table.members[label] = table.members.pop(label)
    basis = [shared[task] for task in ranking.basis]
    return Leaderboard(standings, _notes(basis, tables), tables, basis, ranking, report.not_run)


def _standing(label: str, place: Place, models: Members, tables: list[SliceTable]) -> Standing:
    points = None if place.index.value is None else POINTS_PER_INDEX * place.index.value
    runs, why_unranked = models[label], place.why_unranked if len(models) > 1 else ""
    return Standing(runs[0], place.rank, points, label, runs, place.index, place.group, why_unranked, tables=tables)


def _notes(basis: list[SliceTable], tables: list[SliceTable]) -> list[str]:
    if not basis:
        return ["No task that measures bias was run alike in two runs, so there is no rank."]
    sized = [f"{one.name} ({len(one.ids):,} {'shared items' if one.is_cut else 'items'})" for one in basis]
    notes, names = [_RULE.format(tasks=listed(sized))], {table.name for table in basis}
    if others := {table.name for table in tables if has_index(table.section.measured)} - names:
        why = "they were not named, the models did not all run them, or none gave a usable score"
        notes.append(f"These do not count, since {why}: {listed(sorted(others))}.")
    return notes


moved.keep(__name__)
