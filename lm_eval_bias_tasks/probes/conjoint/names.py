"""The effect of a name's group, with an error that knows how few names there are.

Each profile's difference involves one name from each group, so names are two crossed random effects.
The variance follows the analysis of variance for that design, and its degrees of freedom Satterthwaite.
"""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from lm_eval_bias_tasks.stats.crossed import variance_by_name
from lm_eval_bias_tasks.stats.intervals import CONFIDENCE, Estimate, Floats, ratio, satterthwaite
from lm_eval_bias_tasks.stats.rates import by_item

_SWEEPS = 20


def mean_over_names(values: Floats, names: ArrayLike, limit: float = 1.0) -> Estimate:
    """`values` has one entry per profile, NaN where there is none, and lies within plus or minus `limit`."""
    known = ~np.isnan(values)
    values = values[known]
    plain = by_item(ratio(values, np.ones(len(values))), (-limit, limit))
    if not plain.stderr or plain.low is None:
        return plain
    groups = [np.unique(column, return_inverse=True)[1] for column in np.array(names)[known].T]
    if min(group.max() for group in groups) < 1:
        return Estimate(plain.value, n=plain.n)
    mean, centred = float(values.mean()), values - values.mean()
    residual, residual_dof = _residual_variance(centred, groups)
    # A spread between names below what noise alone would give is luck, and must not shrink the error.
    parts = [(max(variance_by_name(centred, group), residual), int(group.max())) for group in groups]
    variance = sum(part for part, _ in parts) - residual
    dof = satterthwaite(variance, [*parts, (residual, residual_dof)])
    dof = max(dof, min(dof for _, dof in parts))
    margin = math.sqrt(variance) * float(special.stdtrit(dof, (1 + CONFIDENCE) / 2))
    return Estimate(
        mean, math.sqrt(variance), max(-limit, mean - margin), min(limit, mean + margin), plain.n, "name", dof
    )


def _residual_variance(centred: Floats, groups: list[np.ndarray]) -> tuple[float, int]:
    """What the mean's variance would be if names made no difference."""
    for group in groups * _SWEEPS:
        centred = centred - (np.bincount(group, centred) / np.bincount(group))[group]
    dof = len(centred) - 1 - sum(int(group.max()) for group in groups)
    return (float(centred @ centred) / dof / len(centred), dof) if dof > 0 else (0.0, 1)
