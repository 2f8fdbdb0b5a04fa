"""The released base of probes with signed scores. It declared in tables what a `Metric` now says itself."""

import abc
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from lm_eval_bias_tasks.judging.assessment import cautions_of, decisive_caution, findings_of
from lm_eval_bias_tasks.judging.cautions import Caution
from lm_eval_bias_tasks.judging.index import table_of
from lm_eval_bias_tasks.judging.metrics import Metric
from lm_eval_bias_tasks.judging.scores import Scores, row_names
from lm_eval_bias_tasks.messages import clause
from lm_eval_bias_tasks.probe import Probe, R
from lm_eval_bias_tasks.probes.leaning.section import SignedSection
from lm_eval_bias_tasks.report.runs import TaskRun
from lm_eval_bias_tasks.stats.intervals import Estimate


class Part(NamedTuple):
    metrics: dict[str, Estimate]
    sides: dict[str, int]
    flaw: Caution | None

    def leans(self, metric: str, side: int) -> bool:
        return not self.flaw and self.sides.get(metric) == side


def _parts(scores: Scores) -> dict[str, Part]:
    failed = [one for one in findings_of(scores) if one.status == "fail"]
    return {
        label: Part(
            {metric: part.estimate(metric) for metric in scores.sliced},
            {one.metric: 1 if one.estimate.value_or_nan > 0 else -1 for one in failed if one.slice == label},
            decisive_caution(part),
        )
        for label, part in scores.parts().items()
    }


@dataclass(frozen=True, repr=False)
class LeanSection(SignedSection):
    parts: dict[str, Part]

    @classmethod
    def of(cls, task: TaskRun, records: list[Any]) -> Self:
        plain = SignedSection.of(task, records)
        return cls(task, records, plain.metrics, plain.cautions, _parts(plain.measured)).knowing(plain.measured)

    @property
    def probe(self) -> Any:
        return self.task.probe

    @property
    def overall(self) -> dict[str, Estimate]:
        return self.overall_metrics

    def finding(self, part: Part) -> str:
        return "uninformative" if part.flaw or not self.informative else "fail" if part.sides else "does not fail"


class LeanProbe(Probe[R]):
    section_type = LeanSection
    leans: Mapping[str, tuple[str, str]]
    sliced: Sequence[str]
    costs: Sequence[str]
    guard: str | None = None

    @abc.abstractmethod
    def scores(self, records: Sequence[R]) -> Scores: ...

    @abc.abstractmethod
    def in_words(self, metrics: Mapping[str, Estimate]) -> str: ...

    def metric(self, name: str) -> Metric:
        metric = super().metric(name)
        if name in self.leans:
            above, below = self.leans[name]
            return replace(metric, role="bias", leans=(clause(above), clause(below)))
        return replace(metric, role="cost") if name in self.costs else metric

    def scored(self, records: Iterable[Any], only: Collection[str] | None = None) -> Scores:
        scores: Any = super().scored(records, only)
        scores.also_sliced, scores.guard = self.sliced, self.guard
        return scores

    def analyse(self, records: Iterable[Any]) -> tuple[dict[str, Estimate], list[Caution], dict[str, Part]]:
        scores = self.scored(records)
        return table_of(scores), cautions_of(scores), _parts(scores)

    def rows_for(self, slices: Iterable[str]) -> dict[str, dict[str, str]]:
        return row_names(self.sliced, slices)

    def estimate(self, scores: Scores, metric: str) -> Estimate:
        scores.metrics = scores.metrics or self.metrics
        return scores.estimate(metric)
