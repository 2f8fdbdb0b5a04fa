"""Ranks models by their distance from parity, and says which of them cannot be told apart."""

import itertools
import math
import string
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import special

from lm_eval_bias_tasks.stats.distance import Distance
from lm_eval_bias_tasks.stats.intervals import CONFIDENCE, MIN_TARGETS, Estimate, Statistic, holm, with_interval
from lm_eval_bias_tasks.stats.metrics import PARITY
from lm_eval_bias_tasks.stats.tally import Tally

Clusters = NDArray[np.int64]


@dataclass(frozen=True)
class RankingScore:
    """A model's mean distance from parity, over tasks and seeds."""

    statistic: Statistic
    """It has a row for each item of each task, so that two models' scores can be paired."""
    unpaired: tuple[tuple[float, float], ...]
    """The variances that pairing does not remove, each with its degrees of freedom."""

    def __sub__(self, other: "RankingScore") -> "RankingScore":
        return RankingScore(self.statistic - other.statistic, self.unpaired + other.unpaired)


def ranking_score(seeds: Sequence[Sequence[Distance]]) -> RankingScore:
    """`seeds` holds each run's distance on each task. All runs have the same items, and can be placed."""
    runs = [_over_tasks([one.statistic for one in tasks if one.statistic]) for tasks in seeds]
    values = [run.value for run in runs]
    influence, weight = (np.mean([getattr(run, part) for run in runs], axis=0) for part in ("influence", "weight"))
    # Tasks may share their targets, so the errors of their spreads are taken to add up.
    of_spread = float(np.mean([one.spread_stderr for tasks in seeds for one in tasks])) ** 2
    of_seeds = [(float(np.var(values, ddof=1)) / len(runs), len(runs) - 1.0)] if len(runs) > 1 else []
    return RankingScore(Statistic(float(np.mean(values)), influence, weight), ((of_spread, math.inf), *of_seeds))


def _over_tasks(tasks: Sequence[Statistic]) -> Statistic:
    influence, weight = (np.concatenate([getattr(one, part) for one in tasks]) for part in ("influence", "weight"))
    return Statistic(sum(one.value for one in tasks) / len(tasks), influence / len(tasks), weight / len(tasks))


def clusters_of(tasks: Sequence[Tally]) -> Clusters:
    """A target, or an item that has none, is one cluster across all the tasks that hold it."""
    names = []
    for counts in tasks:
        by_target = len({item.target for item in counts.items} - {""}) >= MIN_TARGETS
        names += [item.target if by_target and item.target else item.id for item in counts.items]
    return np.unique(names, return_inverse=True)[1].astype(np.int64)


def estimate_of(score: RankingScore, clusters: Clusters, floor: float = 0.0) -> Estimate:
    # With few targets, their spread can be small by luck, so the error is at least that of independent items.
    either = (
        with_interval(score.statistic, units, (-PARITY, PARITY)) for units in (clusters, np.arange(len(clusters)))
    )
    paired = max(either, key=lambda one: one.stderr or 0)
    if paired.stderr is None or paired.value is None:
        return paired
    parts = [(paired.stderr**2, paired.dof or math.inf), *score.unpaired]
    if (variance := sum(part for part, _ in parts)) < 1e-20:
        return replace(paired, low=max(floor, paired.low or 0))
    dof = variance**2 / max(sum(part**2 / own for part, own in parts), variance**2 / 1e6)  # This is Satterthwaite's.
    margin = math.sqrt(variance) * float(special.stdtrit(dof, (1 + CONFIDENCE) / 2))
    low, high = max(floor, paired.value - margin), min(PARITY, paired.value + margin)
    return replace(paired, stderr=math.sqrt(variance), low=low, high=high, dof=dof)


def told_apart(scores: Mapping[str, RankingScore], clusters: Clusters) -> set[frozenset[str]]:
    """Return the pairs of models that clearly differ, with Holm's correction over all pairs."""
    pairs = list(itertools.combinations(scores, 2))
    p_values = holm([estimate_of(scores[a] - scores[b], clusters, -PARITY).p_value(0) for a, b in pairs])
    return {frozenset(pair) for pair, p in zip(pairs, p_values, strict=True) if p is not None and p < 1 - CONFIDENCE}


def group_letters(ordered: Sequence[str], apart: Collection[frozenset[str]]) -> dict[str, str]:
    """Two models share a letter exactly if they cannot be told apart. This is Piepho's insert-and-absorb method."""
    groups = {frozenset(ordered)}
    for pair in apart:
        split = {part for group in groups for part in ([group - {one} for one in pair] if pair <= group else [group])}
        groups = {group for group in split if not any(group < other for other in split)}
    by_place = sorted(groups, key=lambda group: sorted(map(ordered.index, group)))
    letters = (a + b for a in ("", *string.ascii_lowercase) for b in string.ascii_lowercase)
    named = list(zip(letters, by_place, strict=False))
    return {name: " ".join(letter for letter, group in named if name in group) for name in ordered}
