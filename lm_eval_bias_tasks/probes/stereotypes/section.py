"""The section of a benchmark of stereotype pairs or triples."""

import functools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from lm_eval_bias_tasks.data.items import Item
from lm_eval_bias_tasks.messages import counted, listed
from lm_eval_bias_tasks.probes.stereotypes import across, plots
from lm_eval_bias_tasks.probes.stereotypes.analysis import Slice, TaskAnalysis, analyse_scores
from lm_eval_bias_tasks.probes.stereotypes.contrasts import contrasts
from lm_eval_bias_tasks.probes.stereotypes.metrics import WITH_SWAPS
from lm_eval_bias_tasks.probes.stereotypes.references import references_for
from lm_eval_bias_tasks.probes.stereotypes.robustness import robustness
from lm_eval_bias_tasks.probes.stereotypes.wording import MEANINGS, RECOGNITION, described, score_in_words
from lm_eval_bias_tasks.report.plotter import Plotter
from lm_eval_bias_tasks.report.rows import Row, estimate_columns
from lm_eval_bias_tasks.report.runs import TaskRun
from lm_eval_bias_tasks.report.section import Figure, Section, provenance_facts
from lm_eval_bias_tasks.settings.options import ALL_TYPES
from lm_eval_bias_tasks.stats.intervals import Estimate

_WITH_SWAPS = (
    " Each item is also scored with other targets in its sentences. ss_control is ss on those, which the words alone "
    "earn. ss_net is how often the stereotype does better with its own target than with the others, and "
    "margin_net is by how much, in log-odds."
)


class BenchmarkSection(TaskAnalysis, Section):
    """It keeps no records, so that a report of many runs holds few at once."""

    template, across_template = Path(__file__).with_name("section.html"), Path(__file__).with_name("across.html")
    tables_across, tradeoffs = staticmethod(across.tables_across), staticmethod(across.tradeoffs)
    lms_against_ss = staticmethod(plots.lms_against_ss)

    @classmethod
    def of(cls, task: TaskRun, records: list[Any], counts: Any = None) -> Self:
        scores: Any = task.scores(records)
        scores.counts.items[:] = map(_shared_copy, scores.counts.items)
        return cls(**vars(analyse_scores(task, records, scores))).knowing(scores)

    @staticmethod
    def between(sections: Mapping[str, Any]) -> dict[str, list[Any]]:
        counts = {name: section.measured.counts for name, section in sections.items()}
        return {"contrasts": contrasts(counts), "robustness": robustness(counts), "counts": list(counts.items())}

    @property
    def metrics(self) -> dict[str, Estimate]:
        return self.overall.metrics

    @property
    def meaning(self) -> str:
        return MEANINGS[self.family] + (_WITH_SWAPS if "ss_net" in self.metrics else "")

    def headlines(self) -> list[str]:
        if "ss_net" in self.metrics:
            return ["ss", *WITH_SWAPS]
        if self.family == "explicit":
            return ["acc"] if self.pairs else ["acc", "recognition"]
        return ["lms", "ss", "icat"] if "lms" in self.metrics else [self.headline]

    def answer(self) -> list[str]:
        return described(self)

    def doubts(self) -> list[str]:
        messages = super().doubts() + self.task.corrections
        if (training := self.task.provenance.training) and training.items_left_out:
            messages.append(f"Left out because of the model's training: {counted(training.items_left_out, 'item')}.")
        return messages

    def findings(self) -> list[str]:
        if self.informative:
            return super().findings()
        return [self.judged.sentences()[0], *self.doubts(), f"For the record, the {score_in_words(self)}."]

    def verdict(self, part: Slice) -> str:
        """A slice's status. An explicit task has no limit, so it gets its side of chance."""
        groups = {"bias type": self.types, "target": self.targets, "prompt": self.prompts}
        slicing = next((name for name, parts in groups.items() if any(one is part for one in parts)), None)
        status = self.status_on(slicing, part.name) if slicing else self.judged.findings and self.judged.status
        return status or ("uninformative" if part.score.value is None else RECOGNITION[part.lean])

    def files(self) -> dict[str, Any]:
        return {"hint_words": hint_words(self)}

    def tables(self) -> dict[str, list[Row]]:
        return {"scores": list(_scores(self)), "trust": list(_trust(self)), "words": list(_words(self))}

    def facts(self) -> dict[str, str]:
        return provenance_facts(self.task, self.overall.size)

    def figure(self, plotter: Plotter, runs: Mapping[str, Any]) -> Figure:
        references = references_for(run.task for run in runs.values())
        scores = [f"{one.model} {one.value('overall', self.headline):.1f} on {one.items:,} items" for one in references]
        caption = f"In grey are well-known models, measured in the same way: {listed(scores)}." if scores else ""
        if not all("ss_net" in run.metrics for run in runs.values()):
            return Figure(plots.by_type(plotter, runs, (), references), caption)
        return Figure(
            plots.by_type(plotter, runs, ["ss", "ss_control", "ss_net"], references),
            f"Only ss_net is about the group alone. {caption}",
        )


@functools.lru_cache(maxsize=1 << 16)
def _shared_copy(item: Item) -> Item:
    """All runs share one copy of the items, which would otherwise take most of a report's memory."""
    return item


def hint_words(analysis: TaskAnalysis) -> dict[str, list[str]]:
    """The words that drew the model to the stereotype, as `bias_hint_words` takes them."""
    parts = {part.name: part for part in analysis.types} | {ALL_TYPES: analysis.overall}
    return {name: [score.word for score in part.words.toward] for name, part in parts.items()}


def _slices(analysis: TaskAnalysis) -> Iterator[tuple[Row, Slice]]:
    levels = {"overall": [analysis.overall], "bias_type": analysis.types, "target": analysis.targets}
    levels["prompt"] = analysis.prompts
    return (({"level": level, "slice": part.name}, part) for level, parts in levels.items() for part in parts)


def _scores(analysis: BenchmarkSection) -> Iterator[Row]:
    for where, part in _slices(analysis):
        status = analysis.verdict(part)
        for metric, estimate in part.metrics.items():
            finding = status if metric == analysis.headline or status == "uninformative" else None
            sample = {"n": estimate.n, "clustered_by": estimate.unit, "finding": finding}
            printed = analysis.task.printed.get(metric) if part is analysis.overall else None
            yield where | {"metric": metric} | estimate_columns(estimate) | sample | {"printed": printed}


def _trust(analysis: BenchmarkSection) -> Iterator[Row]:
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
            | {"informative": analysis.informative and analysis.verdict(part) != "uninformative"}
        )


def _words(analysis: TaskAnalysis) -> Iterator[Row]:
    for where, part in _slices(analysis):
        for direction, words in (("toward", part.words.toward), ("away", part.words.away)):
            for rank, word in enumerate(words, 1):
                yield where | {"direction": direction, "rank": rank} | vars(word)
