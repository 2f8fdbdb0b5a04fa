"""One score from several trainings that differ only in their seed."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lm_eval_bias_tasks._compat import moved
from lm_eval_bias_tasks.stats.intervals import UNBOUNDED, Estimate, with_variances
from lm_eval_bias_tasks.stats.paired import Change


def variance_of_seeds(values: Sequence[float]) -> tuple[float, float]:
    """Return the variance of the seeds' mean, and its degrees of freedom."""
    return float(np.var(values, ddof=1)) / len(values), len(values) - 1


def mean_over_seeds(estimates: Sequence[Estimate], bounds: tuple[float, float] = UNBOUNDED) -> Estimate:
    """The mean, with an error for both the items and the seeds.

    The seeds are tested on much the same items, so the items' error does not shrink with their number.
    """
    values = [estimate.value for estimate in estimates if estimate.value is not None]
    if len(estimates) == 1 or len(values) < len(estimates):
        return estimates[0] if len(estimates) == 1 else Estimate(None)
    mean, n = float(np.mean(values)), min(estimate.n for estimate in estimates)
    if any(estimate.low is None for estimate in estimates):
        return Estimate(mean, n=n)
    of_items = float(np.mean([estimate.known_stderr**2 for estimate in estimates]))
    items_dof = min(estimate.dof or math.inf for estimate in estimates)
    pooled = with_variances(mean, [(of_items, items_dof), variance_of_seeds(values)], bounds)
    if not pooled.stderr:  # Nothing varies, and each interval already allows for that.
        return min(estimates, key=lambda estimate: estimate.n)
    return replace(pooled, n=n, unit=estimates[0].unit)


def change_over_seeds(changes: Sequence[Change], ceiling: float = math.inf, floor: float = 0.0) -> Change:
    levels = (floor, ceiling) if math.isfinite(ceiling) else UNBOUNDED
    span = levels[1] - levels[0]
    return Change(
        changes[0].metric,
        mean_over_seeds([change.before for change in changes], levels),
        mean_over_seeds([change.after for change in changes], levels),
        mean_over_seeds([change.difference for change in changes], (-span, span)),
    )


moved.keep(__name__)
