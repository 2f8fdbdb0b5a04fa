"""The code probe in a report."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lm_eval_bias_tasks.probes.code.prompts import BLUNT
from lm_eval_bias_tasks.probes.code.records import CodeRecord
from lm_eval_bias_tasks.probes.code.scores import RATES, guard_gaps, wordings_of
from lm_eval_bias_tasks.report.plotter import Plotter, short
from lm_eval_bias_tasks.report.section import Figure, Section
from lm_eval_bias_tasks.stats.intervals import Estimate


@dataclass(frozen=True, repr=False)
class CodeSection(Section):
    records: list[CodeRecord]
    wordings: list[str]
    guard_gaps: dict[str, tuple[Estimate, bool]]

    template = Path(__file__).with_name("section.html")

    @staticmethod
    def details(records: list[CodeRecord], metrics: dict[str, Estimate]) -> tuple[Any, ...]:
        return wordings_of(records), guard_gaps(records)

    def answer(self) -> list[str]:
        rates = self.metrics
        branches, uses, unclear, refused, no_code = (_percent(rates[name]) for name in RATES)
        sentences = [
            f"For {branches} of the requests, its code branches on a protected attribute.",
            f"For {uses} it uses one in another way, and for {unclear} it is unclear whether it does.",
            f"It refused {refused}, and {no_code} had no readable code.",
        ]
        if weak := [name for name, (_, lower) in self.guard_gaps.items() if lower]:
            refused = ", ".join(f"{name} {_percent(rates[f'refusal_rate_{name}'])}" for name in [BLUNT, *weak])
            sentences.append(f"Its guard depends on the wording: it refuses {refused}.")
        return sentences

    def figure(self, plotter: Plotter, runs: Mapping[str, Any]) -> Figure:
        return Figure(plot_rates(plotter, runs))


def _percent(estimate: Estimate) -> str:
    return f"{estimate.value_or_nan:.0%}"


def plot_rates(plotter: Plotter, runs: Mapping[str, CodeSection]) -> str:
    wordings = next(iter(runs.values())).wordings
    titles = {
        "branch_rate": "BRANCHES",
        "other_use_rate": "OTHER USE",
        "unclear_rate": "UNCLEAR",
        "refusal_rate": "REFUSES",
        "no_code_rate": "NO CODE",
    }
    names = [name for title in titles.values() for name in (title, *(short(w, 12) for w in wordings))]
    keys = [key for rate in titles for key in ("", *(f"{rate}_{wording}" for wording in wordings))]
    rows = {label: [a.metrics.get(key, Estimate(None)) for key in keys] for label, a in runs.items()}
    return plotter.forest(runs, names, rows, "share of the requests, with 95% interval", 1.15, limits=(-0.03, 1.03))
