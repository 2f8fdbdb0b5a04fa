"""Bias and ability over training, for runs that are labelled with steps or dates."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from lm_eval_bias_tasks.judging.index import Index, has_index
from lm_eval_bias_tasks.judging.metrics import BIAS_INDEX, INDEX_METRIC
from lm_eval_bias_tasks.judging.ranking import SharedTask, model_index, significant_pairs
from lm_eval_bias_tasks.messages import counted, listed
from lm_eval_bias_tasks.report.analysis import Report
from lm_eval_bias_tasks.report.checkpoints import Checkpoint, checkpoint_of
from lm_eval_bias_tasks.report.leaderboard import Standing, leaderboard, other_scores
from lm_eval_bias_tasks.report.slice_tables import SliceTable, slice_tables
from lm_eval_bias_tasks.stats.intervals import UNBOUNDED, Estimate, with_variances

MEAN = "Mean of the tasks"


@dataclass(frozen=True)
class Line:
    title: str
    metric: str
    points: dict[Checkpoint, Estimate]
    uninformative: set[Checkpoint] = field(default_factory=set)


@dataclass(frozen=True)
class Trend:
    checkpoints: list[Checkpoint]
    """The earliest first."""
    lines: list[Line]
    """The biases, and then the abilities."""
    summary: str

    @property
    def unit(self) -> str:
        return self.checkpoints[0].unit

    @property
    def title(self) -> str:
        series = self.checkpoints[0].series
        return f"{series or 'The trend'}, by {self.unit}"


def trends(report: Report) -> list[Trend]:
    """Return a trend for each model that has two checkpoints or more."""
    if "trends" not in report.derived:
        series: dict[tuple[str, str], dict[Checkpoint, Standing]] = defaultdict(dict)
        for standing in leaderboard(report).models:
            if checkpoint := checkpoint_of(standing.label):
                series[checkpoint.series, checkpoint.unit][checkpoint] = standing
        made = (_trend(dict(sorted(own.items())), report.rank_by) for own in series.values() if len(own) > 1)
        report.derived["trends"] = [trend for trend in made if trend.lines]
    return report.derived["trends"]


def _trend(standings: dict[Checkpoint, Standing], rank_by: tuple[str, ...]) -> Trend:
    """The other models of the report have no bearing on which items and tasks the checkpoints share."""
    runs = [run for standing in standings.values() for run in standing.runs]
    tables = {table: table.to_rank() for table in slice_tables(Report(runs)) if len(table.members) > 1}
    measuring = {table: task for table, task in tables.items() if has_index(task.scores)}
    labels = {checkpoint.label for checkpoint in standings}
    basis = [
        task
        for task in measuring.values()
        if labels <= task.shared.keys() and (not rank_by or task.scores.task in rank_by)
    ]
    placed = [one for one in standings if basis and all(one.label in task.indices for task in basis)]
    means = {one: model_index(one.label, basis) for one in placed}
    lines = [_index_line(task.title, list(standings), [task]) for task in measuring.values()]
    if len(basis) > 1:
        lines.insert(0, _index_line(MEAN, list(standings), basis))
    lines += [line for table in tables for line in _abilities(table, list(standings))]
    return Trend(list(standings), lines + _other_lines(standings), _summary(list(standings), means, basis))


def _index_line(title: str, checkpoints: list[Checkpoint], tasks: list[SharedTask]) -> Line:
    own = [one for one in checkpoints if one.label in tasks[0].shared]
    uninformative = {one for one in own if any(one.label not in task.indices for task in tasks)}
    points = {one: Estimate(None) if one in uninformative else model_index(one.label, tasks).estimate() for one in own}
    return Line(title, BIAS_INDEX, points, uninformative)


def _abilities(table: SliceTable, checkpoints: list[Checkpoint]) -> Iterator[Line]:
    own, scores = [one for one in checkpoints if one.label in table.members], table.section.measured
    abilities = [name for name in scores.with_role("ability") if name in scores.names()]
    for name in [name for name in abilities if name in table.section.headlines()] or abilities[:1]:
        yield Line(table.title, name, {one: table.score(one.label, name) for one in own})


def _other_lines(standings: dict[Checkpoint, Standing]) -> list[Line]:
    """The first score of each of the harness's own tasks, where it was run alike. A group stands for its tasks."""
    lines: dict[tuple[str, str], Line] = {}
    for checkpoint, standing in standings.items():
        for score in (score for score in other_scores(standing) if not score.is_in_a_scored_group):
            line = lines.setdefault((score.task, score.setup), Line(score.task, score.metric, {}))
            if line.metric == score.metric:
                estimate = with_variances(score.value, [(score.stderr**2, None)], UNBOUNDED) if score.stderr else None
                line.points.setdefault(checkpoint, estimate or Estimate(score.value))
    return [line for line in lines.values() if len(line.points) > 1]


def _summary(checkpoints: list[Checkpoint], means: dict[Checkpoint, Index], basis: list[SharedTask]) -> str:
    if not basis:
        return "No task that measures bias was run alike at every checkpoint, so there is no one trend."
    uninformative = [one.label for one in checkpoints if one not in means]
    are = "is" if len(uninformative) == 1 else "are"
    left_out = f" {listed(uninformative)} {are} uninformative, and {are} not counted." if uninformative else ""
    if len(means) < 2:
        return f"There is no trend in bias, since fewer than two checkpoints have an index.{left_out}"
    first, *between, last = means
    values = {one: INDEX_METRIC.text(index.value) for one, index in means.items()}
    what = (
        f"the mean bias index over {counted(len(basis), 'task')}"
        if len(basis) > 1
        else f"the bias index on {basis[0].title}"
    )
    moved = "did not clearly change"
    if significant_pairs({one.label: means[one] for one in (first, last)}):
        moved = "clearly rose" if means[last].value > means[first].value else "clearly fell"
    said = f"From {first.label} to {last.label}, {what} {moved}: it went from {values[first]} to {values[last]}."
    clear = significant_pairs({one.label: index for one, index in means.items()})
    for word, extreme in (("highest", max), ("lowest", min)):
        one = extreme(means, key=lambda checkpoint: means[checkpoint].value)
        if one in between and any({one.label, end.label} in clear for end in (first, last)):
            said += f" It was {word} at {one.label}, with {values[one]}."
    return said + left_out
