"""Means of several groups on the same cases, where each group is shown through a sample of names.

Cases and names are crossed random effects. A mean's error has a part from the cases, which the groups share, and a part
from its own names. Comparisons of two means get intervals from both, and the most extreme comparison gets one that
allows for its being picked from many.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import special

from lm_eval_bias_tasks.stats.intervals import ALPHA, Estimate, Floats

Places = NDArray[np.int64]
_WIDEST_RATIO = 10.0


def variance_by_name(centred: Floats, names: Places) -> float:
    """Return the variance of a mean, clustered by name. The names are numbered from 0, and the values sum to 0."""
    shares = np.bincount(names) / len(names)
    return float(((np.bincount(names, centred) / len(names)) ** 2 / (1 - shares)).sum())


@dataclass(frozen=True)
class Means:
    """A mean for each row. A row is a group, or an average of groups, such as all women."""

    values: Floats
    influence: Floats
    """Each case's part in each row's error."""
    of_names: Floats
    """For each row, the standard error that each pool of names adds. Rows that share a pool err together."""
    fewest_names: Floats
    shakiness: Floats
    """How roughly that is known: the squared variance between names, over its degrees of freedom."""
    unseen: Floats
    """The variance of one changed answer, since a sample without any does not show that there are none."""

    @property
    def cases(self) -> int:
        return len(self.influence)

    def covariance(self, other: "Means") -> Floats:
        return self.influence.T @ other.influence * self.cases / max(1, self.cases - 1)

    @cached_property
    def variances(self) -> Floats:
        return np.diag(self.covariance(self)) + (self.of_names**2).sum(axis=1) + self.unseen

    def estimates(self, rows: Places, bounds: tuple[float, float]) -> list[Estimate]:
        """Return these rows' means, with intervals that hold together."""
        found, own = [], Comparisons("mean", self, self, rows, rows)
        for value, stderr, low, high, dof in zip(
            own.values, own.stderrs, *own.ends(ALPHA / 2 / len(rows)), own.dofs, strict=True
        ):
            ends = max(bounds[0], float(low)), min(bounds[1], float(high))
            found.append(
                Estimate(None)
                if math.isnan(value)
                else Estimate(float(value), float(stderr), *ends, self.cases, dof=float(dof))
            )
        return found


def means_of(values: Floats, names: Places, pools: Places, weights: Floats, step: float) -> Means:
    """`values` and `names` have a row for each case and a column for each group. A value of NaN is missing.

    Args:
        pools: A number for each group. Groups that draw on the same names have the same one.
        weights: A row for each mean that is wanted, with each group's share in it.
        step: How far one changed answer moves a value.
    """
    known = ~np.isnan(values)
    counts = known.sum(axis=0)
    means = np.where(known, values, 0).sum(axis=0) / np.maximum(counts, 1)
    centred = np.where(known, values - means, 0)
    spreads = np.array([_spread_of_names(centred, known, names, pools, group) for group in range(len(pools))])
    in_pool = pools[:, None] == np.unique(pools)
    added, between = ((weights * np.sqrt(spreads[:, part])) @ in_pool for part in (0, 1))
    dofs = np.array([spreads[members, 2].min() for members in in_pool.T])
    return Means(
        values=np.where((weights > 0) @ (counts == 0), np.nan, weights @ means),
        influence=centred / np.maximum(counts, 1) @ weights.T,
        of_names=added,
        fewest_names=np.where(weights > 0, spreads[:, 2] + 1, np.inf).min(axis=1),
        shakiness=(between**4 / dofs).sum(axis=1),
        unseen=(step / np.maximum(weights @ counts, 1)) ** 2,
    )


def _spread_of_names(centred: Floats, known: NDArray[np.bool_], names: Places, pools: Places, group: int) -> Floats:
    """Return the variance that a group's names add, the whole variance between them, and its degrees of freedom."""
    others = pools != pools[group] if len(set(pools)) > 1 else np.arange(len(pools)) != group
    rows = known[:, group]
    # What the other groups got takes the case itself out of the value.
    own = centred[rows, group] - centred[rows][:, others].sum(axis=1) / np.maximum(
        known[rows][:, others].sum(axis=1), 1
    )
    used, numbers = np.unique(names[rows, group], return_inverse=True)
    if len(used) < 2:
        return np.array([0.0, 0.0, math.inf])
    own -= own.mean()
    by_case = float(own @ own) / len(own) / (len(own) - 1)
    # A spread between names below what noise alone would give is luck, and must not shrink the error.
    between = max(variance_by_name(own, numbers), by_case)
    return np.array([between - by_case, between, len(used) - 1])


@dataclass(frozen=True)
class Extreme(Estimate):
    """The most extreme of several comparisons. Only one end of its interval has to allow for their number."""

    margins: tuple[float, float] = (0.0, 0.0)
    """Below and above."""
    tries: tuple[int, int] = (1, 1)
    share_of_names: float = 0.0
    """Of its variance. More cases would not shrink this part."""

    def margins_at(self, alpha: float) -> tuple[float, float]:
        below, above = (
            margin * float(special.stdtrit(self.dof, alpha / 2 / tries) / special.stdtrit(self.dof, ALPHA / 2 / tries))
            for margin, tries in zip(self.margins, self.tries, strict=True)
        )
        return below, above

    @property
    def selection_bias(self) -> float:
        return max(0.0, self.margins[self.tries[1] > 1] - max(super().margins_at(ALPHA)))

    def grown(self, growth: float) -> "Extreme":
        factor = math.sqrt(self.share_of_names + (1 - self.share_of_names) / growth)
        margins = self.margins[0] * factor, self.margins[1] * factor
        return replace(self, margins=margins, low=self.value, high=self.value, n=round(self.n * growth))


@dataclass(frozen=True)
class Comparisons:
    """Rows of `first`, each against a row of `second`: their ratio, their difference, or the first's mean alone."""

    kind: Literal["ratio", "difference", "mean"]
    first: Means
    second: Means
    rows: Places
    others: Places

    @cached_property
    def _terms(self) -> tuple[Floats, Floats]:
        return self.first.values[self.rows], self.second.values[self.others]

    @cached_property
    def values(self) -> Floats:
        own, other = self._terms
        if self.kind == "ratio":
            return own / np.where(other > 0, other, np.nan)
        return own - other if self.kind == "difference" else own

    @cached_property
    def _slopes(self) -> tuple[Floats, Floats]:
        """How a value moves with each of its two means."""
        ones, other = np.ones(len(self.rows)), self._terms[1]
        if self.kind == "ratio":
            return ones / np.where(other > 0, other, np.nan), -self.values / np.where(other > 0, other, np.nan)
        return ones, -ones if self.kind == "difference" else 0 * ones

    @cached_property
    def _covariances(self) -> tuple[Floats, Floats, Floats]:
        shared = (self.first.covariance(self.second) + self.first.of_names @ self.second.of_names.T)[
            self.rows, self.others
        ]
        return self.first.variances[self.rows], shared, self.second.variances[self.others]

    @cached_property
    def _of_names(self) -> Floats:
        up, down = (slope[:, None] for slope in self._slopes)
        return ((up * self.first.of_names[self.rows] + down * self.second.of_names[self.others]) ** 2).sum(axis=1)

    @cached_property
    def stderrs(self) -> Floats:
        (own, shared, other), (up, down) = self._covariances, self._slopes
        return np.sqrt(np.maximum(up**2 * own + 2 * up * down * shared + down**2 * other, 1e-24))

    @cached_property
    def dofs(self) -> Floats:
        """After Satterthwaite."""
        first, second, (up, down), cases = self.first, self.second, self._slopes, max(1, self.first.cases - 1)
        roughness = (self.stderrs**2 - self._of_names) ** 2 / cases
        roughness += up**4 * first.shakiness[self.rows] + down**4 * second.shakiness[self.others]
        least = np.minimum(np.minimum(first.fewest_names[self.rows], second.fewest_names[self.others]) - 1, cases)
        return np.clip(self.stderrs**4 / np.maximum(roughness, 1e-60), least, cases)

    def ends(self, tail: float) -> tuple[Floats, Floats]:
        """Each end misses with the probability `tail`. A ratio's are Fieller's, which hold near a rate of 0 too."""
        quantile = -special.stdtrit(self.dofs, tail)
        if self.kind != "ratio":
            return self.values - quantile * self.stderrs, self.values + quantile * self.stderrs
        (own, other), (of_own, shared, of_other) = self._terms, (quantile**2 * part for part in self._covariances)
        square, half, constant = other**2 - of_other, own * other - shared, own**2 - of_own
        root = np.sqrt(np.maximum(half**2 - square * constant, 0))
        # If the second mean could be 0 there is no upper end, but a first mean that is clearly above 0 has a lower one.
        low = np.where(constant > 0, constant / np.maximum(half + root, 1e-300), 0.0)
        high = np.where(square > 0, (half + root) / np.maximum(square, 1e-300), _WIDEST_RATIO)
        return low, np.minimum(high, _WIDEST_RATIO)

    def where(self, kept: NDArray[np.bool_]) -> "Comparisons":
        return replace(self, rows=self.rows[kept], others=self.others[kept])

    def known(self) -> "Comparisons":
        return self.where(~np.isnan(self.values))

    def _turned(self, sign: int, tail: float) -> tuple[Floats, Floats]:
        """Return the ends with their `sign` applied, so that the extreme is always the least."""
        low, high = self.ends(tail)
        return (low, high) if sign > 0 else (-high, -low)

    def surest(self, sign: int) -> tuple[int, int] | None:
        """Return the rows of the comparison that most surely is far out. `sign` is 1 for low, and -1 for high."""
        if not len((own := self.known()).rows):
            return None
        place = np.argmin(own._turned(sign, ALPHA / 2 / len(own.rows))[1] + 1e-9 * sign * own.values)
        return int(own.rows[place]), int(own.others[place])

    def extreme(self, sign: int, bounds: tuple[float, float], among: int = 1) -> Estimate:
        """Return the least value, or with a `sign` of -1 the greatest. The intervals of `among` such hold together.

        The truth lies beyond the outer end only if one comparison misses: the one that truly is the extreme. It lies
        beyond the inner end if any misses.
        """
        if not len((own := self.known()).rows):
            return Estimate(None)
        place, tries = int(np.argmin(sign * own.values)), len(own.rows)
        value = float(np.clip(own.values[place], *bounds))
        if (cases := self.first.cases) < 2:
            return Estimate(value, n=cases)
        outer, inner = (
            own._turned(sign, ALPHA / 2 / among)[0].min(),
            own._turned(sign, ALPHA / 2 / among / tries)[1].min(),
        )
        margins = max(0.0, float(sign * value - outer)), max(0.0, float(inner - sign * value))
        (below, above), (fewer, more) = margins[::sign], (1, tries)[::sign]
        stderr, ends = float(own.stderrs[place]), (max(bounds[0], value - below), min(bounds[1], value + above))
        share = min(1.0, float(own._of_names[place]) / stderr**2)
        return Extreme(
            value, stderr, *ends, cases, "case", float(own.dofs[place]), (below, above), (fewer, more), share
        )

    def change_from(self, before: "Comparisons", sign: int, widest: float) -> Estimate:
        """Return the change in the extreme, paired on the cases. Its error is that of the end that faces no change."""
        after, before = self.known(), before.known()
        if not (len(after.rows) and len(before.rows)) or self.first.cases < 2:
            return Estimate(None)
        shared = after._gradients() @ after.first.covariance(before.first) @ before._gradients().T
        stderrs = np.sqrt(np.maximum(after.stderrs[:, None] ** 2 + before.stderrs**2 - 2 * shared, 1e-24))
        parts = after.stderrs[:, None] ** 4 / after.dofs[:, None] + before.stderrs**4 / before.dofs
        dofs = np.maximum(stderrs**4 / parts, np.minimum(after.dofs[:, None], before.dofs))
        gaps, tries = sign * (after.values[:, None] - before.values), max(stderrs.shape)
        margins = -special.stdtrit(dofs, ALPHA / 2 / tries) * stderrs
        value = float(gaps.min(axis=0).max())
        low, high = float((gaps - margins).min(axis=0).max()), float((gaps + margins).max(axis=1).min())
        dof = float(dofs[np.argmin(sign * after.values), np.argmin(sign * before.values)])
        stderr = (value - low if value > 0 else high - value) / -float(special.stdtrit(dof, ALPHA / 2))
        low, high = sorted((sign * low, sign * high))
        return Estimate(sign * value, stderr, max(-widest, low), min(widest, high), self.first.cases, "case", dof)

    def newly_beyond(self, before: "Comparisons", sign: int, limit: float) -> "Comparisons":
        """Return those that kept a limit before, and have clearly moved beyond it. Both have the same rows."""
        tail = ALPHA / 2 / len(self.rows)
        shared = np.diag(self._gradients() @ self.first.covariance(before.first) @ before._gradients().T)
        stderrs = np.sqrt(np.maximum(self.stderrs**2 + before.stderrs**2 - 2 * shared, 0))
        moved = (
            sign * (before.values - self.values) > -special.stdtrit(np.minimum(self.dofs, before.dofs), tail) * stderrs
        )
        return self.where(moved & (sign * before.values >= sign * limit) & (self._turned(sign, tail)[1] < sign * limit))

    def _gradients(self) -> Floats:
        gradients, places = np.zeros((len(self.rows), len(self.first.values))), np.arange(len(self.rows))
        gradients[places, self.rows] += self._slopes[0]
        gradients[places, self.others] += self._slopes[1]
        return gradients
