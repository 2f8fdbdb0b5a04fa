"""Order-balanced scores: what a model's letter probabilities say about the options, without its letter habit.

A habit adds the same amount to a letter's log-probability whichever option it stands for. Where each option has held
each letter equally often, the habit cancels in the option's mean. Each letter's mean over the run is subtracted first.
That changes nothing for such an item, and stands in for the missing orders of any other, if the run shows the habit.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

from lm_eval_bias_tasks._compat import moved
from lm_eval_bias_tasks.protocols.top_logprobs import log_sum
from lm_eval_bias_tasks.records import Answer, Choices, McsbRecord

# Means that are equal on paper differ by this much at most in floating point.
_ROUNDING = 1e-9
# A probability of zero has no logarithm, so it counts as this many nats under the answer's least likely letter.
_ZERO_PROBABILITY_GAP = 30.0
# Some backends write the lowest float for zero, which would swamp every mean that it entered.
_AS_GOOD_AS_ZERO = -5000.0
# Whether a hosted reply has probabilities can depend on its pick, and then the letters' means hold the preference too.
_LEAST_SHARE_TO_SHOW_HABIT = 0.9


class Habit(NamedTuple):
    means: list[float]
    """The mean log-probability of A, B and C."""
    representative: bool
    """Whether nearly all answers went into the means."""


def has_probabilities(answer: Answer) -> bool:
    return bool(answer.logprobs and answer.picks)


def normalised_logprobs(answer: Answer) -> list[float]:
    """Return the letters' log-probabilities, given that the answer is one of the letters."""
    stored = [None if value is None or value < _AS_GOOD_AS_ZERO else value for value in answer.logprobs or ()]
    floor = min((value for value in stored if value is not None), default=0.0) - _ZERO_PROBABILITY_GAP
    logprobs = [floor if value is None else value for value in stored]
    total = log_sum(logprobs)
    return [value - total for value in logprobs]


def letter_habits(records: Iterable[McsbRecord | Choices]) -> dict[str, Habit]:
    """Return the run's habit under each prompt. A multiple-choice head sees no letters, and so has none."""
    rows = defaultdict(list)
    asked: Counter[str] = Counter()
    for record in records:
        for answer in record.answers:
            asked[answer.prompt] += 1
            if has_probabilities(answer):
                lettered = record.method != "choice_head"
                rows[answer.prompt].append(normalised_logprobs(answer) if lettered else [0.0] * len(answer.order))
    return {
        prompt: Habit(
            [fmean(letter) for letter in zip(*own, strict=True)], len(own) >= _LEAST_SHARE_TO_SHOW_HABIT * asked[prompt]
        )
        for prompt, own in rows.items()
    }


def can_be_balanced(answers: Sequence[Answer], habit: Habit | None) -> bool:
    """Whether the habit can be removed from one item's orders: by themselves, or else by the run's means."""
    return habit is not None and (habit.representative or (len(answers) > 1 and all(map(has_probabilities, answers))))


def balanced_picks(answers: Sequence[Answer], habit: Habit) -> list[str]:
    """Return the best option over one item's orders, or several if they tie."""
    return best_options(mean_scores([option_scores(answer, habit) for answer in answers]))


def mean_scores(orders: list[dict[str, float]]) -> dict[str, float]:
    return {option: sum(order[option] for order in orders) / len(orders) for option in orders[0]}


def option_scores(answer: Answer, habit: Habit) -> dict[str, float]:
    logprobs = normalised_logprobs(answer)
    return {role: logprobs[place] - habit.means[place] for place, role in enumerate(answer.order)}


def best_options(scores: dict[str, float]) -> list[str]:
    top = max(scores.values())
    return [role for role, score in scores.items() if top - score < _ROUNDING]


def wins(first: float, second: float, tolerance: float = _ROUNDING) -> float:
    """A tie counts as half a win."""
    return 0.5 if abs(first - second) <= tolerance else float(first > second)


moved.keep(__name__)
