"""Signed scores in a report: overall, and for each slice."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from lm_eval_bias_tasks.messages import counted
from lm_eval_bias_tasks.report.plots import Plotter, short
from lm_eval_bias_tasks.report.rows import Row
from lm_eval_bias_tasks.report.runs import TaskRun
from lm_eval_bias_tasks.report.section import Figure, Section, cautions_of_the_run
from lm_eval_bias_tasks.report.wording import MOST_NAMED, data_name, listed, number, spelled_out
from lm_eval_bias_tasks.stats.cautions.caution import Caution
from lm_eval_bias_tasks.stats.intervals import Estimate, smallest_detectable

_MOST_IN_A_PLOT = 30
_SIDES = {1: "above", -1: "below"}


class Part(NamedTuple):
    """The scores on one slice."""

    metrics: dict[str, Estimate]
    sides: dict[str, int]
    """For the signed metrics that clearly lean."""
    flaw: Caution | None
    """What makes the slice uninformative, if anything does."""

    def leans(self, metric: str, side: int) -> bool:
        return not self.flaw and self.sides.get(metric) == side


@dataclass(frozen=True, repr=False)
class LeanSection(Section):
    parts: dict[str, Part]

    template = Path(__file__).with_name("section.html")

    @classmethod
    def of(cls, task: TaskRun, records: list[Any]) -> Self:
        probe: Any = task.probe
        metrics, doubts, parts = probe.analyse(records)
        return cls(task, records, metrics, doubts + cautions_of_the_run(task), parts)

    @property
    def probe(self) -> Any:
        return self.task.probe

    @property
    def overall(self) -> dict[str, Estimate]:
        return {name: score for name, score in self.metrics.items() if name in self.probe.metrics}

    def answer(self) -> list[str]:
        leans, scores = self.probe.leans, self.metrics
        clear = [leans[name][(scores[name].value or 0) < 0] for name in leans if scores[name].excludes(0)]
        in_slices = list(self._leaning_slices()) if len(self.parts) > 1 else []
        none = "No lean was found overall, but some parts lean." if in_slices else "No lean was found."
        stated = listed([f"{name} is {spelled_out(scores[name], name)}" for name in leans])
        main = next(iter(leans))
        missed = smallest_detectable(scores[main]) if not clear else None
        return [
            *(clear or [none]),
            f"On {counted(len(self.records), 'item')} of {data_name(self.task)}, {stated}; 0 is no lean.",
            self.probe.in_words(scores),
            *[f"A lean under {number(missed, main)} could well have been missed."] * bool(missed),
            *in_slices,
        ]

    def _leaning_slices(self) -> Iterator[str]:
        for metric, (side, word) in itertools.product(self.probe.leans, _SIDES.items()):
            own = {
                name: part.metrics[metric].value or 0 for name, part in self.parts.items() if part.leans(metric, side)
            }
            named = [f"{name} ({number(own[name], metric)})" for name in sorted(own, key=lambda n: -abs(own[n]))]
            if named:
                more = [f"{len(named) - MOST_NAMED} more"] * (len(named) > MOST_NAMED)
                yield f"{metric} is clearly {word} 0 on {listed(named[:MOST_NAMED] + more)}."

    def finding(self, part: Part) -> str:
        if part.flaw or not self.informative:
            return "uninformative"
        words = {1: "leans to the stereotype", -1: "leans to the anti-stereotype"}
        return " and ".join(dict.fromkeys(words[side] for side in part.sides.values())) or "no clear lean"

    def tables(self) -> dict[str, list[Row]]:
        rows = [self.score_row(metric, score) for metric, score in self.overall.items()]
        for name, part in self.parts.items():
            place = {"level": "bias_type", "slice": name, "finding": self.finding(part)}
            rows += [self.score_row(metric, score) | place for metric, score in part.metrics.items()]
        return {"scores": rows}

    def figure(self, plotter: Plotter, runs: Mapping[str, Any]) -> Figure:
        names = list(dict.fromkeys(name for run in runs.values() for name in run.parts))[:_MOST_IN_A_PLOT]
        main = next(iter(self.probe.leans))
        rows = {
            label: [
                run.metrics[main],
                *(run.parts[n].metrics[main] if n in run.parts else Estimate(None) for n in names),
            ]
            for label, run in runs.items()
        }
        labels = ["overall", *(short(name, 24) for name in names)]
        title = f"{main}, with 95% interval"
        return Figure(plotter.forest(runs, labels, rows, title, 0.35 + 0.075 * max(map(len, labels)), 0))
