"""Looking at a growing sample several times, without more false alarms than one look would give.

This is the alpha spending of Lan and DeMets (1983), in proportion to the square of the share done.
"""

import functools

import numpy as np
from scipy import optimize, special

from lm_eval_bias_tasks.stats.intervals import ALPHA, Floats

_GRID = 401
_WIDEST = 9.0


@functools.cache
def level_at(shares: tuple[float, ...]) -> float:
    """Return the two-sided level for the last of the looks at these rising `shares` of the whole sample."""
    # `mass` is the chance that a running sum is at each of `sums`, having crossed no earlier bound.
    sums, mass, done, bound = np.zeros(1), np.ones(1), 0.0, _WIDEST
    for share in shares:
        step, allowed = np.sqrt(share - done), ALPHA * (share**2 - done**2)
        edge = optimize.brentq(_excess, 0, _WIDEST, args=(sums, mass, step, allowed))
        cuts = np.linspace(-edge, edge, _GRID + 1)
        mass = mass @ np.diff(special.ndtr((cuts - sums[:, None]) / step), axis=1)
        sums, done, bound = (cuts[1:] + cuts[:-1]) / 2, share, edge / np.sqrt(share)
    return float(2 * special.ndtr(-bound))


def _excess(edge: float, sums: Floats, mass: Floats, step: float, allowed: float) -> float:
    """The chance of first crossing either edge at this look, less what may be spent on it."""
    return float(2 * mass @ special.ndtr((sums - edge) / step)) - allowed
