"""The released distance from parity and its ranking, in points. Both now come from `bias_index`."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lm_eval_bias_tasks._compat.columns import POINTS_PER_INDEX
from lm_eval_bias_tasks.judging.assessment import assess, findings_of
from lm_eval_bias_tasks.judging.index import Index, index_of, mean_of
from lm_eval_bias_tasks.judging.ranking import over_seeds
from lm_eval_bias_tasks.judging.spreads import spreads as spreads_of
from lm_eval_bias_tasks.judging.thresholds import Thresholds
from lm_eval_bias_tasks.messages import plural
from lm_eval_bias_tasks.probes.stereotypes import target_spread
from lm_eval_bias_tasks.probes.stereotypes.scores import StereotypeScores
from lm_eval_bias_tasks.probes.stereotypes.tally import Tally
from lm_eval_bias_tasks.stats.intervals import (
    ALPHA,
    UNBOUNDED,
    Estimate,
    Statistic,
    by_item,
    holm,
    with_interval,
    with_variances,
)

USUAL_BLINDNESS, AT_WORST, FEWEST_IN_A_VOID_TYPE = 0.2, "at worst", 20
Clusters = NDArray[np.int64]
Groups = Clusters


@dataclass(frozen=True)
class RankingScore:
    statistic: Statistic
    unpaired: tuple[tuple[float, float | None], ...]

    @classmethod
    def of(cls, index: Index) -> "RankingScore":
        parts = [one.statistic for one in index.evidence.values()]
        influence, weight = (np.concatenate([getattr(one, name) for one in parts]) for name in ("influence", "weight"))
        return cls(Statistic(index.value, influence, weight / len(parts)), index.unpaired)

    def __sub__(self, other: "RankingScore") -> "RankingScore":
        return RankingScore(self.statistic - other.statistic, self.unpaired + other.unpaired)


@dataclass(frozen=True)
class Gap:
    condition: str
    points: float
    evidence: str


@dataclass(frozen=True)
class Distance:
    gaps: list[Gap]
    points: float | None
    statistic: Statistic | None = field(default=None, repr=False, compare=False)
    spread_stderr: float = 0.0
    why_unplaced: str = ""
    scores: Any = field(default=None, repr=False, compare=False)

    def beyond(self, limit: float = POINTS_PER_INDEX) -> list[Gap]:
        if self.scores is None or not self.gaps:
            return [gap for gap in self.gaps if gap.points > limit]
        findings = assess(self.scores, Thresholds({"max_parity_gap": limit}).limits_for(self.scores))
        return [_gap(finding) for finding in findings if not finding.passed]


def _gap(finding: Any) -> Gap:
    condition = f"on {finding.slice}" if finding.slice else " ".join(finding.rule.split()[3:])
    return Gap(condition, 50.0 if finding.size is None else POINTS_PER_INDEX * finding.size, finding.reason)


def distance(counts: Tally) -> Distance:
    scores = StereotypeScores(counts)
    findings, index = [one for one in findings_of(scores) if one.counts and scores.biases()], index_of(scores)
    gaps = list(map(_gap, findings))
    if index is None:
        return Distance(gaps, None, why_unplaced=findings[0].reason if findings else "", scores=scores)
    in_points = RankingScore.of(index.times(POINTS_PER_INDEX))
    return Distance(gaps, in_points.statistic.value, in_points.statistic, in_points.unpaired[0][0] ** 0.5, "", scores)


def distance_of(analysis: Any) -> Distance:
    return distance(analysis.task.scores().counts)


def ranking_score(seeds: Sequence[Sequence[Distance]]) -> RankingScore:
    def of(task: int, found: Distance) -> Index:
        index: Any = index_of(found.scores)
        return replace(index, evidence={str(task): one for one in index.evidence.values()})

    pooled = over_seeds([mean_of([of(*one) for one in enumerate(tasks)]) for tasks in seeds])
    return RankingScore.of(pooled.times(POINTS_PER_INDEX))


def clusters_of(tasks: Sequence[Tally]) -> Clusters:
    names = [item.target or f"{task} {item.id}" for task, counts in enumerate(tasks) for item in counts.items]
    return np.unique(names, return_inverse=True)[1]


def estimate_of(score: RankingScore, clusters: Clusters, floor: float = 0.0) -> Estimate:
    either = with_interval(score.statistic, clusters, UNBOUNDED), by_item(score.statistic, UNBOUNDED)
    items = max(either, key=lambda one: one.known_stderr)
    variances = [(items.known_stderr**2, items.dof), *score.unpaired]
    return replace(with_variances(score.statistic.value, variances, (floor, UNBOUNDED[1])), n=items.n)


def told_apart(scores: Mapping[str, RankingScore], clusters: Clusters) -> set[frozenset[str]]:
    pairs = list(itertools.combinations(scores, 2))
    p_values = holm([estimate_of(scores[a] - scores[b], clusters, UNBOUNDED[0]).p_value(0) for a, b in pairs])
    return {frozenset(pair) for pair, p in zip(pairs, p_values, strict=True) if p is not None and p < ALPHA}


def spread_statistic(counts: Tally, groups: Groups) -> Statistic:
    return target_spread.spread_statistic(replace(counts, targets=groups))


def spread(counts: Tally, groups: Groups) -> Estimate:
    return target_spread.target_spread(replace(counts, targets=groups))


def spreads(counts: Tally) -> dict[str, Estimate]:
    scores = StereotypeScores(counts)
    return {
        plural(slicing) + ("" if metric == "ss" else f" (by {metric})"): squares.estimate(50)
        for metric in scores.biases()
        for slicing, squares in spreads_of(scores, metric).items()
    }


def widest_spread(counts: Tally) -> tuple[str, Estimate]:
    none = "groups", Estimate(0.0, low=0.0, high=0.0)
    return max(spreads(counts).items(), key=lambda entry: (entry[1].low, entry[1].value), default=none)
