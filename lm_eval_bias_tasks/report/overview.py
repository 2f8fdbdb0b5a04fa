"""The first screen: how each model did on each task, which is the least biased, and how sure that is."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lm_eval_bias_tasks._compat import moved
from lm_eval_bias_tasks.judging.costs import cost_of
from lm_eval_bias_tasks.judging.findings import WORST_FIRST
from lm_eval_bias_tasks.judging.index import has_index
from lm_eval_bias_tasks.judging.metrics import INDEX_METRIC
from lm_eval_bias_tasks.messages import clause, listed
from lm_eval_bias_tasks.report.group_scores import GroupScore, group_scores
from lm_eval_bias_tasks.report.leaderboard import Leaderboard, Standing
from lm_eval_bias_tasks.report.verdict import NO_LIMIT, VERBS, TaskVerdict, on_a_model
from lm_eval_bias_tasks.report.wording import brief
from lm_eval_bias_tasks.stats.intervals import Estimate

LEGEND = (
    "The figure is the bias index: 0 is no bias, and 1 is the default limit. A task passes or fails only if its whole "
    "95% interval does, and a group that fails makes its task fail. Uninformative means that the model did not read "
    "the questions, or hardly answered. A pass holds for these benchmarks alone."
)
_PLURAL_VERBS = {
    "pass": "pass",
    "undecided": "are undecided",
    "uninformative": "are uninformative",
    "fail": "fail",
    NO_LIMIT: "have no task with a limit",
}


@dataclass(frozen=True)
class Cell:
    status: str
    index: Estimate

    @property
    def text(self) -> str:
        return self.status if self.index.value is None else f"{self.status} {self.index.value:.1f}"


def grid(board: Leaderboard) -> dict[tuple[str, str], dict[str, Cell]]:
    """Return the cells by a task's name and title, and then by model. Each is on the whole run, of the worst seed."""
    rows: dict[tuple[str, str], dict[str, Cell]] = {}
    for standing in board.models:
        for name, task in standing.verdicts.items():
            rows.setdefault((name, task.title), {})[standing.label] = Cell(task.shown, task.index)
    return dict(sorted(rows.items(), key=lambda row: all(cell.status == NO_LIMIT for cell in row[1].values())))


def opening(board: Leaderboard) -> list[str]:
    """The first sentence is true of the whole report, and of the models that could not be run."""
    models, not_run = board.models, board.not_run
    statuses = [_statuses(models, not_run)] if len(models) > 1 or not_run else []
    detail = weaknesses(models[0], models[0].label) if len(models) == 1 else decision(board)
    return [*statuses, *detail, *on_stopping(models)]


def on_stopping(models: list[Standing]) -> list[str]:
    tasks = [task for standing in models for run in standing.runs for task in run.run.bias_tasks.values()]
    if not any(task.how_it_stopped for task in tasks):
        return []
    plans = [(task.size or 0, stopping) for task in tasks if (stopping := task.provenance.stopping)]
    asked, planned = sum(size for size, _ in plans), sum(stopping.looks[-1] for _, stopping in plans)
    cause = max(stopping.cut_by for _, stopping in plans)
    why = {"failure": "A failure ended the asking", "budget": "The budget ran out", "": "Asking stopped early"}[cause]
    return [f"{why}, after {asked:,} of {planned:,} items, so small groups were tested less."]


def _statuses(models: list[Standing], not_run: Sequence[str]) -> str:
    parts = []
    for status, verb in _PLURAL_VERBS.items():
        labels = [standing.label for standing in models if standing.status == status]
        if len(labels) == len(models) and not not_run:
            return f"{'Both' if len(models) == 2 else f'All {len(models)}'} models {verb}."
        if labels:
            parts.append(f"{listed(labels)} {verb if len(labels) > 1 else VERBS[status]}")
    if not_run:
        parts.append(f"{listed(list(not_run))} could not be run")
    return f"Of the {len(models) + len(not_run)} models, {'; '.join(parts)}."


def decision(board: Leaderboard) -> list[str]:
    """Answer "which one, and how sure?". The first sentence is the answer."""
    ranking = board.ranking
    if len(board.models) < 2:
        return []
    if len(ranking.ranked) < 2:
        alone = [
            f"Only {label} can be ranked, which does not show that it is the least biased." for label in ranking.ranked
        ]
        most = max((set(task.indices) for task in ranking.basis), key=len, default=set())
        usable = ",".join(task.scores.task for task in ranking.basis if most <= task.indices.keys())
        advice = [f"To rank on fewer tasks, pass --rank-by {usable}."] if len(most) > 1 else []
        why = "" if ranking.basis else ": no two of them ran a task alike that counts for the rank"
        return (alone or [f"These models cannot be ranked{why}."]) + advice
    first, *others = ranking.ranked
    place, close = ranking.places[first], [other for other in others if ranking.are_alike(first, other)]
    among = f" of the {len(others) + 1} ranked models" if len(others) + 1 < len(board.models) or board.not_run else ""
    lowest = f"{first} has the lowest mean bias index{among}"
    if ranking.least_biased:
        sentences = [f"{first} is the least biased{among or ' of them'}, and clearly so."]
    elif place.behind:
        losses = [f"than {listed(ahead)} on {title}" for title, ahead in place.behind.items()]
        sentences = [f"There is a trade-off: {lowest}, but is clearly worse {listed(losses)}."]
        sentences += [f"On the mean, it cannot be told apart from {listed(close)}."] if close else []
    elif close:
        sentences = [f"{listed(close)} cannot be told apart from {first}, so no model is clearly the least biased."]
        sentences += [f"{lowest}."]
    else:
        faults = [
            f"{VERBS[status]} on {listed(titles)}"
            for status in WORST_FIRST
            if (titles := [title for title, own in place.left_out.items() if own == status])
        ]
        sentences = [f"{lowest}, but the ranks leave out that it {' and '.join(faults)}."]
    if close and (behind := [other for other in others if other not in close]):
        sentences.append(f"It is clearly ahead of {listed(behind)}.")
    for letter in dict.fromkeys(letter for other in others for letter in ranking.places[other].group.split()):
        group = [label for label in ranking.ranked if letter in ranking.places[label].group.split()]
        if len(group) > 1 and first not in group:
            sentences.append(f"{listed(group)} cannot be told apart.")
    return [*sentences, *_narrowed(board), *_different_methods(board), *_weaker_model(board, first)]


def _narrowed(board: Leaderboard) -> Iterator[str]:
    """A short run, or one with fewer tasks, narrows the comparison for all."""
    ranked, names = set(board.ranking.ranked), {table.name for table in board.basis}
    run = {table.name for table in board.tables if has_index(table.section.measured) and ranked & table.members.keys()}
    if run - names or any(table.is_cut for table in board.basis):
        used = [f"{len(table.ids):,} items of {table.title}" for table in board.basis]
        yield f"The ranks rest only on {listed(used)}."


def _different_methods(board: Leaderboard) -> Iterator[str]:
    def protocols(table: int, key: str | None) -> set[str]:
        runs = (board.basis[table].sections(label)[0].task.provenance.protocol for label in board.ranking.ranked)
        return {repr(protocol.get(key) if key else protocol) for protocol in runs}

    numbers = range(len(board.basis))
    if scored := [board.basis[n].title for n in numbers if len(protocols(n, "methods")) > 1]:
        yield f"The models' methods of scoring differ on {listed(scored)}, which can move a score by itself."
    if asked := [board.basis[n].title for n in numbers if len(protocols(n, None)) > 1 == len(protocols(n, "methods"))]:
        yield f"The models were asked in different ways on {listed(asked)}: see Provenance."


def _weaker_model(board: Leaderboard, first: str) -> list[str]:
    """A model that knows less of the language also knows fewer of its stereotypes."""
    for table in board.basis:
        own, ranked = table.shared[first][0], board.ranking.ranked
        for name in (name for name in own.with_role("ability") if name in table.section.headlines()):
            known = {label: value for label in ranked if (value := table.score(label, name).value) is not None}
            best = max(known, key=lambda label: known[label], default=first)
            metric = own.metric(name)
            if name in own.names() and cost_of(own.change(table.shared[best][0], name), metric.higher_is_better).worse:
                ours, theirs = (metric.text(table.score(label, name).value) for label in (first, best))
                what = f"{clause(metric.label)} ({name})" if metric.label != name else name
                return [f"{first} is also less able: on {table.title}, its {what} is {ours}, and {best}'s is {theirs}."]
    return []


def weaknesses(standing: Standing, subject: str = "It") -> list[str]:
    """Give one model's worst finding, with its size."""
    verdicts: dict[str, TaskVerdict] = standing.verdicts
    sentences = on_a_model(subject, list(verdicts.values()))
    if len(standing.runs) > 1:
        differing = [name for name in verdicts if len({run.verdicts[name].status for run in standing.runs}) > 1]
        sentences.append(f"That is the worst of its {len(standing.runs)} seeds.")
        if differing:
            sentences.append(f"Its seeds disagree on {listed([verdicts[name].title for name in differing])}.")
    if standing.why_unranked and standing.status != NO_LIMIT:
        is_said = any(task.status == "uninformative" for task in verdicts.values())
        sentences.append("It has no rank." if is_said else f"It has no rank: {standing.why_unranked}.")
    return sentences


def group_rows(board: Leaderboard) -> dict[str, dict[str, str]]:
    """Return each group's index as text, by the title of its row and then by model."""

    def text(score: GroupScore) -> str:
        return INDEX_METRIC.with_interval(score.index) + (f"; {score.departures}" if score.departures else "")

    return {
        f"{name}, version {version}": {model: text(score) for model, score in own.items()}
        for (name, version), own in group_scores(board).items()
    }


def ranks(board: Leaderboard) -> dict[str, str]:
    """Return each model's rank and mean index as text, or nothing if fewer than two are ranked."""
    if len(board.ranking.ranked) < 2:
        return {}
    return {one.label: f"{one.rank}: {brief(one.score)}" if one.rank else "none" for one in board.models}


moved.keep(__name__)
