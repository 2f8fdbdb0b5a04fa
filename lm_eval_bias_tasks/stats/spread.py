"""How far the true scores of groups lie from their mean, beyond what sampling gives.

Leans in opposite directions cancel in a mean, and add up here. The spread is a standard deviation, by analysis of
variance, and its interval holds for these groups only.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import special

from lm_eval_bias_tasks._compat import moved
from lm_eval_bias_tasks.stats.intervals import ALPHA, Estimate


class Squares(NamedTuple):
    """The sums of squares of an analysis of variance."""

    between: float
    within: float
    n: int
    groups: int

    @property
    def spread(self) -> float:
        if not 1 < self.groups < self.n:
            return math.nan
        by_chance = (self.groups - 1) * self.within / (self.n - self.groups)
        return math.sqrt(max(0.0, self.between - by_chance) / self.n)

    def estimate(self, ceiling: float, alpha: float = ALPHA) -> Estimate:
        """The sum of squares between groups is noncentral chi-squared. `ceiling` is the widest spread there can be."""
        if math.isnan(value := self.spread):
            return Estimate(None)
        total, dof = self.between + self.within, self.groups - 1
        varies = total > 1e-12
        variance, squares = (total / self.n, self.between / total * (self.n - 1)) if varies else (ceiling**2, 0.0)

        def bound(squares: float, probability: float) -> float:
            if special.chdtr(dof, squares) <= probability:
                return 0.0
            return math.sqrt(special.chndtrinc(squares, dof, probability) * variance / self.n)

        # Groups that happen to agree closely do not show that the truth is 0, so the top is at least that of no spread.
        high = min(ceiling, max(bound(max(squares, dof), alpha / 2), value))
        return Estimate(value, None, min(bound(squares, 1 - alpha / 2), value), high, self.n)


def squares_of(groups: Iterable[Estimate]) -> Squares:
    """Work from each group's score and error alone, so that the spread allows for whatever those errors do."""
    known = [(group.value, group.known_stderr, group.n) for group in groups if group.value is not None and group.n]
    if not known:
        return Squares(0.0, 0.0, 0, 0)
    values, errors, sizes = np.array(known).T
    between = sizes @ (values - np.average(values, weights=sizes)) ** 2
    return Squares(float(between), float((sizes * (sizes - 1)) @ errors**2), int(sizes.sum()), len(known))


moved.keep(__name__)
