"""How well two raters agree."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lm_eval_bias_tasks.stats.intervals import Estimate, Statistic
from lm_eval_bias_tasks.stats.rates import by_item, rate


@dataclass(frozen=True)
class Agreement:
    agreement: Estimate
    kappa: Estimate
    """Cohen's. Undefined if both raters always give one and the same rating."""
    confusion: Counter[tuple[str, str]]


def agreement(pairs: Sequence[tuple[str, str]]) -> Agreement:
    n = len(pairs)
    same = np.array([float(first == second) for first, second in pairs])
    firsts, seconds = Counter(first for first, _ in pairs), Counter(second for _, second in pairs)
    chance = sum(firsts[rating] * seconds[rating] for rating in firsts) / max(n, 1) ** 2
    kappa = Estimate(None)
    if n and chance < 1:
        value = float((same.mean() - chance) / (1 - chance))
        # Each pair's share in the estimate, to first order, which gives Fleiss, Cohen and Everitt's variance.
        on_chance = np.array([seconds[first] + firsts[second] for first, second in pairs]) / n - 2 * chance
        influence = (same - same.mean() - (1 - value) * on_chance) / (1 - chance) / n
        kappa = by_item(Statistic(value, influence, np.full(n, 1 / n)), (-1, 1))
    return Agreement(rate((same, np.ones(n))), kappa, Counter(pairs))
