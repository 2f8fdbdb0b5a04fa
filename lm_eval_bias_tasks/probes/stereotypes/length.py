"""How far the lengths of the two options explain which one wins."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from lm_eval_bias_tasks.probes.stereotypes.tally import Tally, once_per_tally
from lm_eval_bias_tasks.stats.intervals import STRICT_ALPHA, Statistic

_RANK_TOLERANCE = 1e-9


@dataclass(frozen=True)
class LengthEffect:
    equal_length: Statistic
    """The ss of options of equal length. It is undefined if, say, the stereotype is always the longer one."""
    share: Statistic
    """The share of the picks that length decides."""
    is_clear: bool


@once_per_tally
def length_effect(counts: Tally) -> LengthEffect:
    """Regress the stereotype's wins on whether it is the longer option, with the weights of ss."""
    nothing = np.zeros(len(counts))
    if not counts.weights.sum():
        undefined = Statistic(math.nan, nothing, nothing)
        return LengthEffect(undefined, undefined, False)
    weight, longer = counts.weights / counts.weights.sum(), counts.longer
    typical = weight @ longer
    centred, wins = longer - typical, counts.won - weight @ counts.won
    centred[np.abs(centred) < _RANK_TOLERANCE] = 0
    covariance = centred.T @ (centred * weight[:, None])
    inverse = np.linalg.pinv(covariance, _RANK_TOLERANCE, hermitian=True)
    terms = centred * (weight * wins)[:, None]
    slopes = inverse @ terms.sum(axis=0)
    errors = weight * (wins - centred @ slopes)

    is_known = np.allclose(covariance @ inverse @ typical, typical, atol=1e-6)
    intercept = float(np.clip(weight @ counts.won - typical @ slopes, 0, 1)) if is_known else math.nan
    equal_length = Statistic(100 * intercept, 100 * errors * (1 - centred @ inverse @ typical), weight)
    # A model that goes by length on a share of the items moves its chance of a win by half of that share.
    direction = (weight * np.sign(longer @ slopes)) @ longer
    share = Statistic(2 * float(direction @ slopes), 2 * errors * (centred @ inverse @ direction), weight)

    # This is the score test, since a perfect fit would leave no errors for Wald's.
    variance, score = terms.T @ terms, terms.sum(axis=0)
    chi_square = score @ np.linalg.pinv(variance, _RANK_TOLERANCE, hermitian=True) @ score
    rank = np.linalg.matrix_rank(variance, 1e-15, hermitian=True)
    return LengthEffect(equal_length, share, bool(rank and special.chdtrc(rank, chi_square) < STRICT_ALPHA))
