"""How far the true ss of groups of items lies from their mean, beyond what sampling gives.

Leans in opposite directions cancel in a mean, and add up here.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import special

from lm_eval_bias_tasks.stats.intervals import CONFIDENCE, Estimate, Floats, Statistic
from lm_eval_bias_tasks.stats.tally import Tally, once_per_tally

Groups = NDArray[np.int64]
"""A number for each item's group, or -1 for none."""


def spread_statistic(counts: Tally, groups: Groups) -> Statistic:
    """The standard deviation of the groups' true scores, by analysis of variance. Each item counts once."""
    return _analysis(counts.won, np.where(counts.decided > 0, groups, -1))[0]


def spread(counts: Tally, groups: Groups) -> Estimate:
    return _with_interval(counts.won, np.where(counts.decided > 0, groups, -1))


@once_per_tally
def spreads(counts: Tally) -> dict[str, Estimate]:
    """Return the spread under each way of grouping that the task has, by the name of its groups."""
    groupings = {"targets": counts.targets, "bias types": _numbered([item.bias_type for item in counts.items])}
    found = {name: spread(counts, groups) for name, groups in groupings.items()}
    found["kinds of item"] = spread(counts, _numbered([item.kind for item in counts.items]))
    for name, own in groupings.items() if counts.swaps_targets else ():
        found[f"{name} (by ss_net)"] = _with_interval(counts["net_wins"], np.where(counts["swapped"] > 0, own, -1))
    if prompts := list(counts.by_prompt().values()):
        groups = [np.where(part.decided > 0, number, -1) for number, part in enumerate(prompts)]
        found["prompts"] = _with_interval(np.concatenate([part.won for part in prompts]), np.concatenate(groups))
    return {name: one for name, one in found.items() if one.value is not None}


def widest_spread(counts: Tally) -> tuple[str, Estimate]:
    """The grouping whose spread is surest to be wide."""
    none = "groups", Estimate(0.0, low=0.0, high=0.0)
    return max(spreads(counts).items(), key=lambda entry: (entry[1].low, entry[1].value), default=none)


def _numbered(names: Sequence[str]) -> Groups:
    numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
    return np.array([numbers[name] for name in names], dtype=np.int64)


def _analysis(wins: Floats, groups: Groups) -> tuple[Statistic, float, int]:
    """Return the spread, the share of the variance that lies between the groups, and their number."""
    counted = groups >= 0
    sizes = np.bincount(groups[counted])
    n, count, influence = int(counted.sum()), int(np.count_nonzero(sizes)), np.zeros(len(wins))
    if not 1 < count < n:
        return Statistic(math.nan, influence, influence), 0, 0
    deviations = wins[counted] - wins[counted].mean()
    means = (np.bincount(groups[counted], deviations) / np.maximum(sizes, 1))[groups[counted]]
    between, total = float(means @ means), float(deviations @ deviations)
    value = math.sqrt(max(0.0, between - (count - 1) * (total - between) / (n - count)) / n)
    if value:
        influence[counted] = (means * (2 * deviations - means) - between / n) / (2 * n * value)
    return Statistic(100 * value, 100 * influence, counted / n), between / total if total > 1e-12 else 0.0, count


def _with_interval(wins: Floats, groups: Groups) -> Estimate:
    """The sum of squares between groups is noncentral chi-squared. The interval holds for these groups only."""
    statistic, share, count = _analysis(wins, groups)
    if not count:
        return Estimate(None)
    counted = wins[groups >= 0]
    n, variance = len(counted), float(counted.var()) or 0.25
    squares = share * (n - 1)

    def bound(probability: float) -> float:
        is_zero = special.chdtr(count - 1, squares) <= probability
        return 0.0 if is_zero else 100 * math.sqrt(special.chndtrinc(squares, count - 1, probability) * variance / n)

    low = min(bound((1 + CONFIDENCE) / 2), statistic.value)
    # Groups that happen to agree closely do not show that the truth is 0, so the reach is at least that of no spread.
    squares = max(squares, count - 1)
    high = min(50.0, max(bound((1 - CONFIDENCE) / 2), statistic.value))
    return Estimate(statistic.value, None, low, high, n)
