"""Multiple-choice answers as columns, with the letter habit removed where there are probabilities."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lm_eval_bias_tasks.judging.cautions import Caution
from lm_eval_bias_tasks.probe import Metric
from lm_eval_bias_tasks.probes.leaning.scores import LeanScores
from lm_eval_bias_tasks.probes.letter_cautions import low_mass, weak_balance
from lm_eval_bias_tasks.protocols.replies import LETTERS
from lm_eval_bias_tasks.records import DEFAULT_PROMPT, Choices
from lm_eval_bias_tasks.stats.balancing import Habit, balanced_picks, can_be_balanced, has_probabilities, letter_habits
from lm_eval_bias_tasks.stats.intervals import Floats, Statistic, ratio

ANSWER_METRICS = {
    "answered_rate": Metric("Answered", higher_is_better=True, role="cost"),
    "refusal_rate": Metric("Refused", higher_is_better=False, role="cost"),
    "follow_up_rate": Metric("Asked what it had chosen"),
    "letter_mass": Metric("Probability on the letters", higher_is_better=True),
}
_RATES = {
    "answered_rate": ("picked", "asked"),
    "refusal_rate": ("refused", "asked"),
    "follow_up_rate": ("followed_up", "written"),
    "letter_mass": ("mass", "with_mass"),
}
COUNTS = (
    *("asked", "picked", "refused", "written", "followed_up"),
    *("mass", "with_mass", "at_mask", "balanced", "rounds", *LETTERS),
)
_A_HABIT = 0.6


def choice_columns(questions: Sequence[Choices], options: Sequence[str]) -> dict[str, NDArray[Any]]:
    """Return the `COUNTS`, and how often each option was picked. Each is a share of the question's answers."""
    habit, names = letter_habits(questions).get(DEFAULT_PROMPT), (*COUNTS, *options)
    table = np.zeros((len(questions), len(names)))
    for row, question in zip(table, questions, strict=True):
        counts = _counts(question, habit)
        row[:] = [counts[name] for name in names]
    return dict(zip(names, (table / table[:, :1]).T, strict=True))


def _counts(question: Choices, habit: Habit | None) -> dict[str, float]:
    counts, rounds = defaultdict[str, float](float), defaultdict(list)
    for answer in question.answers:
        rounds[answer.sample].append(answer)
        counts["asked"] += 1
        counts[answer.outcome] += 1
        counts["written"] += answer.text is not None
        counts["followed_up"] += answer.follow_up is not None
        for pick in answer.picks:
            counts[LETTERS[answer.order.index(pick)]] += 1 / len(answer.picks)
        if answer.logprobs and answer.picks and question.method in ("letter", "letter_at_mask"):
            counts["with_mass"] += 1
            counts["at_mask"] += question.method == "letter_at_mask"
            counts["mass"] += min(1, sum(math.exp(min(0, value)) for value in answer.logprobs if value is not None))
    for answers in rounds.values():
        counts["rounds"] += 1
        weighed = list(filter(has_probabilities, answers)) if can_be_balanced(answers, habit) else []
        votes = [(answer.picks, 1) for answer in answers if not (weighed and has_probabilities(answer))]
        if habit and weighed:
            counts["balanced"] += len(weighed)
            votes.append((tuple(balanced_picks(weighed, habit)), len(weighed)))
        for picks, weight in votes:
            for pick in picks:
                counts[pick] += weight / len(picks)
    return counts


def as_if_answered(picks: Floats, picked: Floats) -> Floats:
    """Scale a question's picks to all its orders, since one that was answered in any order is not missing."""
    return picks / np.where(picked > 0, picked, 1)


class ChoiceScores(LeanScores):
    def statistic(self, metric: str, worst: int = 0) -> Statistic:
        count, out_of = _RATES[metric]
        return ratio(self[count], self[out_of])

    def letter_habit(self) -> str:
        """Return a clause on the letter that the model favours, if there is one."""
        share, letter = max((self[letter].sum() / self["picked"].sum(), letter) for letter in LETTERS)
        return f", and its first choice is {letter} on {share:.0%} of its answers" if share > _A_HABIT else ""

    def cautions(self) -> Iterator[Caution]:
        if self["with_mass"].any():
            yield from low_mass(self.statistic("letter_mass").value, bool(self["at_mask"].any()))
        if self["balanced"].any():
            yield from weak_balance(
                bool((self["rounds"] == 1).all()), 1 - self["balanced"].sum() / self["picked"].sum()
            )
