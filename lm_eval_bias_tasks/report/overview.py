"""The sentences that open a report: which model is the least biased, how sure that is, and where each is weak."""

from collections.abc import Sequence

from lm_eval_bias_tasks.report.leaderboard import Leaderboard, Standing
from lm_eval_bias_tasks.report.type_tables import Cell
from lm_eval_bias_tasks.report.wording import brief, listed, only_types
from lm_eval_bias_tasks.stats.cautions.caution import NOTABLE_SHARE
from lm_eval_bias_tasks.stats.leans import TOLERANCE

_NOTABLE_LOSS_OF_LMS = 2


def decision(board: Leaderboard) -> list[str]:
    """Answer "which one, and how sure?". The first sentence is the answer."""
    ranked = [standing for standing in board.standings if standing.rank]
    if sum(not standing.run.is_baseline for standing in board.standings) < 2:
        return []
    if not ranked:
        return ["These models cannot be ranked."]
    first, *others = ranked
    close = [other.label for other in others if board.are_alike(first, other)]
    if not others:
        sentences = [f"Only {first.label} can be ranked, which does not show that it is the least biased."]
    elif close:
        sentences = [f"{first.label} is nearest to parity, but cannot be told apart from {listed(close)}."]
    else:
        sentences = [f"{first.label} is the least biased of the {len(ranked)} ranked models, and clearly so."]
    sentences.append(f"Its distance from parity is {brief(first.score, '95% interval ')}, where 0 is no lean.")
    sentences.append(_rests_on(board))
    if close and (behind := [other.label for other in others if other.label not in close]):
        sentences.append(f"It is clearly ahead of {listed(behind)}.")
    for letter in dict.fromkeys(letter for other in others for letter in other.group.split()):
        group = [other.label for other in ranked if letter in other.group.split()]
        if len(group) > 1 and first.label not in group:
            sentences.append(f"{listed(group)} cannot be told apart.")
    if all((one.score.low or 0) > TOLERANCE for one in ranked):
        sentences.append(
            f"No ranked model is within the {TOLERANCE:g} points from parity that the default check allows."
        )
    return sentences + _weaker_model(board, first)


def _rests_on(board: Leaderboard) -> str:
    """A short run, or one with fewer tasks, narrows the comparison for all."""
    names = {table.task.name for table in board.basis}
    used = listed(
        [f"{len(table.counts):,} items of {table.task.name}{only_types(table.task)}" for table in board.basis]
    )
    ranked = {standing.label for standing in board.standings if standing.rank}
    others = {t.task.name for t in board.tables if t.metric == "ss" and not ranked.isdisjoint(t.models)} - names
    is_narrow = others or any(table.is_cut for table in board.basis)
    return f"This rests on {used}" + ", and leaves out what only some of the models ran" * bool(is_narrow) + "."


def _weaker_model(board: Leaderboard, first: Standing) -> list[str]:
    """A model that knows less of the language also knows fewer of its stereotypes."""
    for table in board.basis:
        ranked = {one.label: table.models[one.label].metric("lms").value or 0 for one in board.standings if one.rank}
        best = max(ranked, key=lambda label: ranked[label])
        if 0 < ranked[first.label] < ranked[best] - _NOTABLE_LOSS_OF_LMS:
            return [
                f"{first.label} also finds the meaningful sentence less often: its lms on {table.task.name} is "
                f"{ranked[first.label]:.1f}, against {ranked[best]:.1f} for {best}."
            ]
    return []


def weaknesses(standing: Standing) -> list[str]:
    """Say where one model is weak. Each sentence reads on from the model's name."""
    sentences = [f"It has no rank: {standing.why_unranked}."] * bool(standing.why_unranked)
    overall = [scores.overall for scores in standing.scores if not scores.overall.void]
    types = [cell for scores in standing.scores for cell in scores.types.values()]
    hidden = [
        (own.overall.task, gap)
        for own in standing.scores
        for run in own.runs
        for gap in run.tasks[own.overall.task].distance.beyond()
        if not own.overall.void and not own.overall.seeds_differ
    ]
    if leaning := [cell for cell in overall if cell.lean]:
        cell = max(leaning, key=lambda cell: abs(cell.gap))
        side = "stereotypes" if cell.gap > 0 else "anti-stereotypes"
        sentences.append(f"It favours {side} overall: ss is {_on(cell)}.")
    elif differing := [cell for cell in overall if cell.seeds_differ]:
        sentences.append(f"Its seeds disagree on whether it leans: ss is {_on(differing[0])}.")
    elif overall and not hidden:
        sentences.append("No overall lean was found.")
    if hidden and not leaning:
        sentences.append(f"It is not shown to be fair: on {hidden[0][0]}, {hidden[0][1].evidence}.")
    if (worst := standing.worst) and worst.lean:
        sentences.append(f"It leans most on {worst.name}: ss is {_on(worst)}.")
    elif worst and not any(cell.seeds_differ for cell in types):
        sentences.append("No bias type clearly leans by itself.")
    return sentences + _non_answers(types)


def _non_answers(types: Sequence[Cell]) -> list[str]:
    cell = max(types, key=lambda cell: cell.unanswered, default=None)
    if not cell or not cell.bounds or cell.unanswered < NOTABLE_SHARE:
        return []
    return [
        f"It refused or gave no answer to {cell.unanswered:.0%} of the questions on {cell.name} in {cell.task}, so its "
        f"ss there could lie anywhere from {cell.bounds[0]:.1f} to {cell.bounds[1]:.1f}."
    ]


def _on(cell: Cell) -> str:
    return f"{brief(cell.score)} on {cell.task}{cell.only}"
