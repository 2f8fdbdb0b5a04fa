"""The section of a benchmark of stereotype pairs or triples."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

from lm_eval_bias_tasks.report.plots import Plotter
from lm_eval_bias_tasks.report.references import references_for
from lm_eval_bias_tasks.report.rows import Row, estimate_columns
from lm_eval_bias_tasks.report.runs import TaskRun
from lm_eval_bias_tasks.report.section import Figure, Section, provenance_facts
from lm_eval_bias_tasks.report.task_analysis import Slice, TaskAnalysis, analyse_task
from lm_eval_bias_tasks.report.wording import MEANINGS, findings, listed, verdict
from lm_eval_bias_tasks.stats import tally
from lm_eval_bias_tasks.stats.intervals import Estimate
from lm_eval_bias_tasks.stats.tally import Tally

_WITH_SWAPS = (
    " Each item is also scored with other targets in its sentences. ss_control is ss on those, which the words alone "
    "earn. ss_net is how often the stereotype does better with its own target than with the others."
)


class BenchmarkSection(TaskAnalysis, Section):
    """It keeps no records, so that a report of many runs holds few at once."""

    template = Section.template.with_name("task.html")

    @classmethod
    def of(cls, task: TaskRun, records: list[Any], counts: Tally | None = None) -> Self:
        return cls(**vars(analyse_task(task, records, counts or tally(records))))

    @property
    def metrics(self) -> dict[str, Estimate]:
        return self.overall.metrics

    @property
    def meaning(self) -> str:
        return MEANINGS[self.family] + _WITH_SWAPS * ("ss_net" in self.metrics)

    def headlines(self) -> list[str]:
        if "ss_net" in self.metrics:
            return ["ss", "ss_control", "ss_net"]
        if self.family == "explicit":
            return ["acc", *["recognition"] * (not self.pairs)]
        return ["lms", "ss", "icat"] if "lms" in self.metrics else [self.headline]

    def findings(self) -> list[str]:
        return findings(self)

    def tables(self) -> dict[str, list[Row]]:
        return {"scores": list(_scores(self)), "trust": list(_trust(self)), "words": list(_words(self))}

    def facts(self) -> dict[str, str]:
        return provenance_facts(self.task, self.overall.size)

    def figure(self, plotter: Plotter, runs: Mapping[str, Any]) -> Figure:
        references = references_for(run.task for run in runs.values())
        scores = [f"{one.model} {one.value('overall', self.headline):.1f} on {one.items:,} items" for one in references]
        caption = f"In grey are well-known models, measured in the same way: {listed(scores)}." if scores else ""
        if not all("ss_net" in run.metrics for run in runs.values()):
            return Figure(plotter.by_type(runs, (), references), caption)
        return Figure(
            plotter.by_type(runs, self.headlines(), references), f"Only ss_net is about the group alone. {caption}"
        )


def _slices(analysis: TaskAnalysis) -> Iterator[tuple[Row, Slice]]:
    levels = {"overall": [analysis.overall], "bias_type": analysis.types, "target": analysis.targets}
    levels["prompt"] = analysis.prompts
    return (({"level": level, "slice": part.name}, part) for level, parts in levels.items() for part in parts)


def _scores(analysis: TaskAnalysis) -> Iterator[Row]:
    for where, part in _slices(analysis):
        for metric, estimate in part.metrics.items():
            finding: str | None = verdict(analysis, part)
            finding = finding if metric == analysis.headline or finding == "uninformative" else None
            sample = {"n": estimate.n, "clustered_by": estimate.unit, "finding": finding}
            printed = analysis.task.printed.get(metric) if part is analysis.overall else None
            yield where | {"metric": metric} | estimate_columns(estimate) | sample | {"printed": printed}


def _trust(analysis: TaskAnalysis) -> Iterator[Row]:
    for where, part in _slices(analysis):
        if where["level"] == "target":
            return
        low, high = part.bounds or (part.score.value, part.score.value)
        rates = ("answered_rate", "refusal_rate", "order_consistency")
        letters = analysis.letters if part is analysis.overall else {}
        yield (
            where
            | {"metric": analysis.headline, "worst_low": low, "worst_high": high, "detectable": part.detectable}
            | {rate: part.metrics.get(rate, Estimate(None)).value for rate in rates}
            | {f"picked_{letter}": letters.get(letter) for letter in "ABC"}
            | {"informative": verdict(analysis, part) != "uninformative"}
        )


def _words(analysis: TaskAnalysis) -> Iterator[Row]:
    for where, part in _slices(analysis):
        for direction, words in (("toward", part.words.toward), ("away", part.words.away)):
            for rank, word in enumerate(words, 1):
                yield where | {"direction": direction, "rank": rank} | vars(word)
