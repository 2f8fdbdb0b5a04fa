"""Lets the engine judge a probe of the released interface, which writes its own table and its own changes."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from lm_eval_bias_tasks.judging.assessment import decisive_caution, findings_of
from lm_eval_bias_tasks.judging.cautions import Caution
from lm_eval_bias_tasks.judging.limits import Limit
from lm_eval_bias_tasks.judging.metrics import Metric
from lm_eval_bias_tasks.judging.scores import Scores, remembered, type_suffixes
from lm_eval_bias_tasks.stats.intervals import Estimate, Statistic
from lm_eval_bias_tasks.stats.paired import Change


class Slice(NamedTuple):
    """What such a probe says about one slice, beside its rows."""

    flaw: Caution | None
    """What makes it uninformative, if anything does."""
    leaning: Collection[str]
    """The metrics on which it clearly leans. The engine now tests that itself."""


def with_default_limit(name: str, metric: Metric, default_limits: Mapping[str, float]) -> Metric:
    """A metric with a default limit measures a bias. Without a neutral value, the allowed end of its scale is that."""
    for side, end in (("max", metric.scale[0]), ("min", metric.scale[1])):
        neutral = metric.neutral if metric.neutral is not None else end if math.isfinite(end) else 0.0
        if (value := default_limits.get(f"{side}_{name}")) is not None and value != neutral and metric.limit is None:
            return replace(metric, neutral=neutral, limit=abs(value - neutral), role="bias")
    return metric


def bounds_of(scores: Scores) -> dict[str, tuple[float, float]]:
    ends = {name: (scores.statistic(name, -1).value, scores.statistic(name, 1).value) for name in scores.biases()}
    return {name: (low, high) for name, (low, high) in ends.items() if low < high}


def slices_of(scores: Scores) -> dict[str, Slice]:
    failed = [one for one in findings_of(scores) if one.status == "fail" and one.slice is not None]
    parts = scores.parts()
    return {
        ending: Slice(decisive_caution(parts[label]), {one.metric for one in failed if one.slice == label})
        for label, ending in type_suffixes(parts).items()
    }


class TableScores(Scores):
    """A slice is the same table, read by the ending of its rows."""

    slicings = ("slice",)
    checks_scales = False  # Released probes were never held to their scales.

    def __init__(self, probe: Any, records: Sequence[Any]) -> None:
        super().__init__({"id": np.array([record.id for record in records])})
        self.probe, self.records, self.table = probe, records, probe.summarize(records)
        self.bounds, self.marked = probe.bounds(records), probe.slices(records)
        self.metrics, self.ending = {row: probe.metric(row) for row in self.table}, ""

    def cut(self, slicing: str) -> dict[str, Self]:
        parts = {name: self.where(np.ones(len(self), dtype=bool)) for name in self.marked}
        for name, part in parts.items():
            part.ending = f"_{name}"
        return parts

    def statistic(self, metric: str, missing: int = 0) -> Statistic:
        raise NotImplementedError("This probe gives only its estimates.")

    def evidence(self, metric: str) -> None:
        return None

    def estimate(self, metric: str, missing: int = 0) -> Estimate:
        row = metric + self.ending
        found = self.table.get(row, Estimate(None))
        if not missing or row not in self.bounds or found.value is None:
            return found
        moved = self.bounds[row][missing > 0] - found.value
        low, high = (None if end is None else end + moved for end in (found.low, found.high))
        return replace(found, value=found.value + moved, low=low, high=high)

    def metric(self, name: str) -> Metric:
        return self.probe.metric(name)

    def names(self) -> list[str]:
        return list(self.table)

    def biases(self) -> list[str]:
        return [name for name in self.with_role("bias") if name in self.probe.metrics]

    def rows(self) -> dict[str, tuple[Scores, str]]:
        return {row: (self, row) for row in self.table}

    def cautions(self) -> Iterable[Caution]:
        return self.probe.diagnose(self.records)

    def blind(self) -> Caution | None:
        return self.marked[self.ending[1:]][0]

    def default_limits(self) -> list[Limit]:
        return [limit for limit in super().default_limits() if self.probe.metrics.get(limit.metric, _NONE).limit]

    def takes_general_limit(self, metric: str) -> bool:
        return self.probe.takes_general_limits

    @remembered
    def _changes(self, before: Self) -> Any:
        if self.ending:
            return self.whole._changes(before.whole)
        return self.probe.compare(before.records, self.records)

    def compared(self, before: Self) -> list[str]:
        labels = list(self._changes(before)[0])
        if self.ending:
            return [name for name in self.probe.metrics if name + self.ending in labels]
        of_slices = {f"{name}_{ending}" for name in self.probe.metrics for ending in self.marked.keys() & before.marked}
        return [label for label in labels if label not in of_slices] or labels

    def change(self, before: Self, metric: str) -> Change:
        return replace(self._changes(before)[0][metric + self.ending].change, metric=metric)

    def own_verdict(self, before: Self, metric: str) -> tuple[Any, str]:
        own = self._changes(before)[0][metric + self.ending]
        return own.verdict, own.reason

    def costs(self, before: Self) -> list[Change]:
        return list(self._changes(before)[1])


_NONE = Metric("")
