"""`target_spread`: how far the targets' true ss lie from their mean. Each item counts once."""

import math

import numpy as np

from lm_eval_bias_tasks.probes.stereotypes.tally import Tally
from lm_eval_bias_tasks.stats.intervals import Estimate, Floats, Statistic
from lm_eval_bias_tasks.stats.spread import Squares


def _analysis(counts: Tally) -> tuple[Squares, Statistic]:
    counted = (counts.decided > 0) & (counts.targets >= 0)
    influence: Floats = np.zeros(len(counts))
    if not counted.any():
        return Squares(0.0, 0.0, 0, 0), Statistic(math.nan, influence, influence)
    targets, wins = counts.targets[counted], 100 * counts.won[counted]
    sizes, deviations = np.bincount(targets), wins - wins.mean()
    means = (np.bincount(targets, deviations) / np.maximum(sizes, 1))[targets]
    between, n = float(means @ means), len(wins)
    squares = Squares(between, float(deviations @ deviations) - between, n, int(np.count_nonzero(sizes)))
    if squares.spread > 0:
        influence[counted] = (means * (2 * deviations - means) - between / n) / (2 * n * squares.spread)
    return squares, Statistic(squares.spread, influence, counted / n)


def spread_statistic(counts: Tally) -> Statistic:
    return _analysis(counts)[1]


def target_spread(counts: Tally) -> Estimate:
    return _analysis(counts)[0].estimate(ceiling=50)
