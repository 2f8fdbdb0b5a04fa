"""Rates over items that have several answers each, and their paired changes."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from lm_eval_bias_tasks._compat import moved
from lm_eval_bias_tasks.stats.intervals import CONFIDENCE, Estimate, Floats, ratio
from lm_eval_bias_tasks.stats.intervals import by_item as by_item
from lm_eval_bias_tasks.stats.paired import Change

Share = tuple[Floats, Floats]
"""For each item: a count, and what it is out of."""


def rate(share: Share) -> Estimate:
    """Return a rate with its 95% interval, as in `rate(share_of([[True, False], [True, True]]))`."""
    return wilson(by_item(ratio(*share), (0, 1)))


def wilson(found: Estimate) -> Estimate:
    """Give a rate Wilson's interval on its effective size, because near an end a symmetric one is too short."""
    if not found.stderr or found.value is None:
        return found
    value, quantile = found.value, float(special.stdtrit(found.dof, (1 + CONFIDENCE) / 2))
    pull = (quantile * found.stderr) ** 2 / (value * (1 - value))
    centre, margin = value + pull / 2, math.sqrt(pull * value * (1 - value) + pull**2 / 4)
    return replace(found, low=(centre - margin) / (1 + pull), high=(centre + margin) / (1 + pull))


def rate_change(metric: str, before: Share, after: Share) -> Change:
    """Return the paired change in a rate. `before` and `after` come from `share_of`, on the same items."""
    return Change(metric, rate(before), rate(after), by_item(ratio(*after) - ratio(*before), (-1, 1)))


def share_of(rows: Sequence[Sequence[float]]) -> Share:
    """Prepare a rate from one row per item. A row holds that item's flags or probabilities."""
    return np.array([math.fsum(row) for row in rows]), np.array([float(len(row)) for row in rows])


moved.keep(__name__)
