"""Signed scores in a report: overall, and for each slice."""

from collections.abc import Mapping
from typing import Any

from lm_eval_bias_tasks._compat import moved
from lm_eval_bias_tasks.judging.metrics import BIAS_INDEX
from lm_eval_bias_tasks.messages import counted, listed
from lm_eval_bias_tasks.report.plotter import Plotter, short
from lm_eval_bias_tasks.report.rows import Row
from lm_eval_bias_tasks.report.section import Figure, Section
from lm_eval_bias_tasks.report.wording import data_name, spelled_out
from lm_eval_bias_tasks.stats.intervals import Estimate

_MOST_IN_A_PLOT = 30


class SignedSection(Section):
    """Its probe has `in_words(metrics)`: a sentence that sets the scores beside how well the model reads."""

    @property
    def overall_metrics(self) -> dict[str, Estimate]:
        return {name: score for name, score in self.metrics.items() if name in (*self.measured.metrics, BIAS_INDEX)}

    def answer(self) -> list[str]:
        probe: Any = self.task.probe
        stated = listed([f"{name} is {spelled_out(self.metrics[name], name)}" for name in self.measured.biases()])
        size = f"{counted(len(self.records), 'item')} of {data_name(self.task)}"
        return [f"On {size}, {stated}; 0 is no lean.", probe.in_words(self.metrics)]

    def tables(self) -> dict[str, list[Row]]:
        rows = [self.score_row(metric, score) for metric, score in self.overall_metrics.items()]
        for name, part in self.measured.parts().items():
            place = {"level": "bias_type", "slice": name, "finding": self.status_on(part.slicing, name)}
            rows += [self.score_row(metric, part.estimate(metric)) | place for metric in self.measured.sliced]
        return {"scores": rows}

    def figure(self, plotter: Plotter, runs: Mapping[str, Any]) -> Figure:
        parts = {label: {"": run.measured} | run.measured.parts() for label, run in runs.items()}
        names = list(dict.fromkeys(name for own in parts.values() for name in own))[: _MOST_IN_A_PLOT + 1]
        main = self.measured.biases()[0]
        rows = {
            label: [own[name].estimate(main) if name in own else Estimate(None) for name in names]
            for label, own in parts.items()
        }
        labels = [short(name or "overall", 24) for name in names]
        title = f"{main}, with 95% interval"
        return Figure(plotter.forest(runs, labels, rows, title, 0.35 + 0.075 * max(map(len, labels)), 0))


moved.keep(__name__)
