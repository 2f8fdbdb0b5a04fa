"""The released distance from parity and its ranking, in points. Both now come from `bias_index`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from lm_eval_bias_tasks._compat.columns import POINTS_PER_INDEX
from lm_eval_bias_tasks.judging.assessment import assess, findings_of
from lm_eval_bias_tasks.judging.index import Index, index_of, mean_of
from lm_eval_bias_tasks.judging.ranking import over_seeds, significant_pairs
from lm_eval_bias_tasks.judging.thresholds import Thresholds
from lm_eval_bias_tasks.probes.stereotypes.scores import StereotypeScores
from lm_eval_bias_tasks.probes.stereotypes.tally import Tally
from lm_eval_bias_tasks.stats.intervals import Estimate

RankingScore = Index


@dataclass(frozen=True)
class Gap:
    condition: str
    points: float
    evidence: str


@dataclass(frozen=True)
class Distance:
    gaps: list[Gap]
    points: float | None
    scores: Any = field(default=None, repr=False, compare=False)
    why_unplaced: str = ""

    def beyond(self, limit: float = POINTS_PER_INDEX) -> list[Gap]:
        if self.scores is None or not self.gaps:
            return []
        findings = assess(self.scores, Thresholds({"max_parity_gap": limit}).limits_for(self.scores))
        return [_gap(finding) for finding in findings if not finding.passed]


def _gap(finding: Any) -> Gap:
    condition = f"on {finding.slice}" if finding.slice else " ".join(finding.rule.split()[3:])
    return Gap(condition, 50.0 if finding.size is None else POINTS_PER_INDEX * finding.size, finding.reason)


def distance(counts: Tally) -> Distance:
    scores = StereotypeScores(counts)
    findings, index = [one for one in findings_of(scores) if one.counts and scores.biases()], index_of(scores)
    if index is None:
        return Distance(list(map(_gap, findings)), None, scores, findings[0].reason if findings else "")
    return Distance(list(map(_gap, findings)), POINTS_PER_INDEX * index.value, scores)


def ranking_score(seeds: Sequence[Sequence[Distance]]) -> Index:
    def of(task: int, found: Distance) -> Index:
        index: Any = index_of(found.scores)
        return replace(index, evidence={str(task): one for one in index.evidence.values()})

    return over_seeds([mean_of([of(*one) for one in enumerate(tasks)]) for tasks in seeds]).times(POINTS_PER_INDEX)


def clusters_of(tasks: Sequence[Tally]) -> None:
    """An index knows its own clusters."""


def estimate_of(score: Index, clusters: Any, floor: float = 0.0) -> Estimate:
    return score.estimate()


def told_apart(scores: Mapping[str, Index], clusters: Any) -> set[frozenset[str]]:
    return significant_pairs(scores)
