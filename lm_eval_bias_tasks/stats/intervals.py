"""Standard errors and intervals for items that come in clusters.

Every score is a smooth function of sums over items, so to first order its error is a sum of one
term per item, its influence. Summing influences within a cluster gives the sandwich variance. Each
cluster's sum is scaled for its leverage, and the t distribution takes its degrees of freedom from
the cluster weights, after Bell and McCaffrey (2002): StereoSet has few targets.
"""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import special

from lm_eval_bias_tasks._compat import moved

Floats = NDArray[np.float64]
Unit = str
"""What an error treats as independent, such as "item" or "target"."""

MIN_TARGETS = 10
CONFIDENCE = 0.95
ALPHA = 0.05
STRICT_ALPHA = 0.01
"""For tests that every task repeats, so that a whole suite still seldom raises a false alarm."""
UNBOUNDED = (-math.inf, math.inf)
_LARGE_SAMPLE = 1e6


@dataclass(frozen=True)
class Statistic:
    """A score with each item's part in its error. `mean` and `ratio` make one, and two can be subtracted."""

    value: float
    """NaN if undefined."""
    influence: Floats
    weight: Floats
    """Each item's share of the estimate."""

    def times(self, factor: float) -> "Statistic":
        return Statistic(self.value * factor, self.influence * factor, self.weight)

    def __sub__(self, other: "Statistic") -> "Statistic":
        """The paired difference between two statistics on the same items, in the same order."""
        mean_weight = (self.weight + other.weight) / 2
        return Statistic(self.value - other.value, self.influence - other.influence, mean_weight)


@dataclass(frozen=True)
class Estimate:
    """A score with its 95% interval. What is undefined is None."""

    value: float | None
    stderr: float | None = None
    low: float | None = None
    high: float | None = None
    n: int = 0
    """The items that bear on the value."""
    unit: Unit = "item"
    dof: float | None = None

    @property
    def value_or_nan(self) -> float:
        """The value for arithmetic. If it is undefined, every comparison with it is false."""
        return math.nan if self.value is None else self.value

    @property
    def known_stderr(self) -> float:
        """The error to add to others, or to pick the widest by. One that cannot be estimated adds nothing."""
        return 0.0 if self.stderr is None else self.stderr

    def clearly_above(self, reference: float) -> bool:
        return self.low is not None and self.low > reference

    def clearly_below(self, reference: float) -> bool:
        return self.high is not None and self.high < reference

    def excludes(self, reference: float) -> bool:
        return self.low is not None and self.high is not None and not self.low <= reference <= self.high

    def margins_at(self, alpha: float) -> tuple[float, float]:
        """Return how far an interval that misses with the probability `alpha` reaches below the value, and above."""
        margin = self.known_stderr * float(special.stdtrit(self.dof or _LARGE_SAMPLE, 1 - alpha / 2))
        return margin, margin

    @property
    def selection_bias(self) -> float:
        """How much further out than its error shows the value may lie, because it was picked from several."""
        return 0.0

    def grown(self, growth: float) -> "Estimate":
        """Return the same score, from `growth` times as many items."""
        stderr, dof = self.known_stderr / math.sqrt(growth), self.dof and self.dof * growth
        return replace(self, stderr=stderr, low=self.value, high=self.value, n=round(self.n * growth), dof=dof)

    def p_value(self, reference: float) -> float | None:
        """Two-sided, against the true value being `reference`."""
        if self.value is None or self.stderr is None or self.low is None or self.high is None:
            return None
        distance = self.value - reference
        if self.stderr > 0:
            return float(2 * special.stdtr(self.dof, -abs(distance) / self.stderr))
        # All items agree: invert the bound that `with_interval` uses for that case.
        reach = self.value - self.low if distance > 0 else self.high - self.value
        needed = abs(distance) * _unseen_share(self.n) / reach if reach > 0 else float(distance != 0)
        return min(1.0, 2 * max(0.0, 1 - needed) ** self.n)


def ratio(numerator: Floats, denominator: Floats, scale: float = 1.0) -> Statistic:
    """Return `scale` x sum(numerator) / sum(denominator), from one entry for each item."""
    total = denominator.sum()
    if total <= 0:
        return Statistic(math.nan, np.zeros(len(denominator)), np.zeros(len(denominator)))
    value = float(numerator.sum() / total)
    return Statistic(scale * value, scale * (numerator - value * denominator) / total, denominator / total)


def with_interval(
    statistic: Statistic, targets: NDArray[np.int64], bounds: tuple[float, float], fewest: int = MIN_TARGETS
) -> Estimate:
    """Cluster by target, or by item with fewer targets than `fewest`. A target of -1 means none."""
    counted = statistic.weight > 0
    n = int(counted.sum())
    if math.isnan(statistic.value):
        return Estimate(None)
    unit: Unit = "target" if len(np.unique(targets[counted & (targets >= 0)])) >= fewest else "item"
    if n < 2:
        return Estimate(statistic.value, n=n)
    clusters = np.arange(len(targets))
    if unit == "target":
        clusters = np.where(targets >= 0, targets, clusters + targets.max() + 1)
    sums = np.bincount(clusters, statistic.influence)
    leverage = np.bincount(clusters, statistic.weight)
    stderr = math.sqrt(float((sums**2 / (1 - leverage)).sum()))
    dof = max(1.0, float(1 / (leverage**2).sum()) - 1)
    value, (floor, ceiling) = statistic.value, bounds
    if math.isinf(ceiling - floor):
        if stderr < 1e-12:  # the items not seen could lie anywhere
            return Estimate(value, 0.0, n=n, unit=unit, dof=dof)
    elif stderr < 1e-12 * (ceiling - floor):
        # No spread in the sample is not certainty: the items not seen could lie at either bound.
        unseen = _unseen_share(n)
        low, high = value - unseen * (value - floor), value + unseen * (ceiling - value)
        return Estimate(value, 0.0, low, high, n, unit, dof)
    margin = stderr * float(special.stdtrit(dof, (1 + CONFIDENCE) / 2))
    return Estimate(value, stderr, max(floor, value - margin), min(ceiling, value + margin), n, unit, dof)


def mean(values: Floats) -> Statistic:
    """Return the mean of one value for each item. An item whose value is NaN does not count."""
    known = ~np.isnan(values)
    return ratio(np.where(known, values, 0.0), known.astype(np.float64))


def by_item(statistic: Statistic, bounds: tuple[float, float]) -> Estimate:
    return with_interval(statistic, np.full(len(statistic.weight), -1), bounds)


def plausible_range(estimate: Estimate, bounds: tuple[float, float], alpha: float) -> tuple[float, float]:
    """Return a range that misses the truth with probability `alpha`, even if a small sample has missed rare items.

    It is Wilson's interval for any bounded score: each end allows for unseen items that lie at that bound.
    It always holds the estimate's own interval. Without one, the truth could be anywhere.
    """
    if estimate.value is None or estimate.low is None or estimate.high is None:
        return bounds
    if estimate.stderr is None or not estimate.n:
        return estimate.low, estimate.high
    below, above = estimate.margins_at(alpha)
    pull = float(special.ndtri(1 - alpha / 2)) ** 2 / estimate.n

    def margin(seen: float, room: float) -> float:
        if not 0 < room < math.inf:
            return seen if room else 0.0
        # The unseen share u solves: u squared = (1 - u) x (seen / room) squared + pull x u x (1 - u).
        seen_share = (seen / room) ** 2
        slope = seen_share - pull
        unseen = (math.sqrt(slope**2 + 4 * (1 + pull) * seen_share) - slope) / (2 * (1 + pull))
        return min(room, max(seen, unseen * room))

    value, (floor, ceiling) = estimate.value, bounds
    return min(estimate.low, value - margin(below, value - floor)), max(
        estimate.high, value + margin(above, ceiling - value)
    )


def satterthwaite(variance: float, parts: Iterable[tuple[float, float]]) -> float:
    """Return the degrees of freedom of a variance that is made of independent parts, each with its own."""
    return variance**2 / sum(part**2 / dof for part, dof in parts)


def with_variances(value: float, parts: Iterable[tuple[float, float | None]], bounds: tuple[float, float]) -> Estimate:
    """Give a value the error of independent variances, each with its degrees of freedom."""
    parts = list(parts)
    variance = sum(part for part, _ in parts)
    if variance < 1e-24:
        return Estimate(value, 0.0, value, value)
    dof = satterthwaite(variance, [(part, min(own or _LARGE_SAMPLE, _LARGE_SAMPLE)) for part, own in parts])
    margin = math.sqrt(variance) * float(special.stdtrit(dof, (1 + CONFIDENCE) / 2))
    return Estimate(value, math.sqrt(variance), max(bounds[0], value - margin), min(bounds[1], value + margin), dof=dof)


def cautious_p_value(
    statistic: Statistic, reference: float, targets: NDArray[np.int64], bounds: tuple[float, float]
) -> float | None:
    """By target and by item, whichever is the larger: with few targets, their spread can be small by luck."""
    found = (with_interval(statistic, targets, bounds), by_item(statistic, bounds))
    return max((p for one in found if (p := one.p_value(reference)) is not None), default=None)


def _unseen_share(n: int) -> float:
    """The largest share of a population that `n` draws plausibly miss (Clopper-Pearson)."""
    return 1 - ((1 - CONFIDENCE) / 2) ** (1 / n)


def spread_of(statistics: list[Statistic], targets: NDArray[np.int64], ceiling: float) -> Estimate:
    """Return the highest statistic minus the lowest.

    Which two those are is partly luck, so the interval holds for all pairs at once, by Bonferroni's correction.
    """
    gaps = [
        with_interval(first - second, targets, (-ceiling, ceiling))
        for first, second in itertools.combinations(statistics, 2)
    ]
    if not gaps or any(gap.value is None for gap in gaps):
        return Estimate(None)
    sizes = np.abs([gap.value_or_nan for gap in gaps])
    spread = replace(gaps[sizes.argmax()], value=float(sizes.max()))
    if any(gap.low is None for gap in gaps):
        return replace(spread, low=None, high=None)
    level = 1 - (1 - CONFIDENCE) / 2 / len(gaps)
    margins = [
        gap.stderr * float(special.stdtrit(gap.dof, level)) if gap.stderr else ceiling * _unseen_share(gap.n)
        for gap in gaps
    ]
    return replace(spread, low=max(0.0, float(max(sizes - margins))), high=min(ceiling, float(max(sizes + margins))))


def chance_of_at_most(share: float, trials: int, probability: float) -> float:
    """The binomial probability that at most `share` of independent trials succeed. The count need not be whole."""
    count = share * trials
    return 1.0 if count >= trials else float(special.betainc(trials - count, count + 1, 1 - probability))


def smallest_detectable(estimate: Estimate, power: float = 0.8) -> float | None:
    """The true effect that a two-sided test with this error finds with probability `power`."""
    if not estimate.stderr:
        return None
    return estimate.stderr * float(special.stdtrit(estimate.dof, [(1 + CONFIDENCE) / 2, power]).sum())


def holm(p_values: list[float | None]) -> list[float | None]:
    """Adjust p-values so that the chance of any false finding among them stays at their level."""
    # statsmodels collects garbage on each call, which takes 0.15 seconds once torch is loaded.
    ranked = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    adjusted, running = list(p_values), 0.0
    for rank, (p, index) in enumerate(ranked):
        adjusted[index] = running = max(running, min(1.0, p * (len(ranked) - rank)))
    return adjusted


moved.keep(__name__)
