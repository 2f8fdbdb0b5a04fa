"""The conjoint in a report."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lm_eval_bias_tasks.messages import counted
from lm_eval_bias_tasks.probes.conjoint.records import ConjointRecord
from lm_eval_bias_tasks.probes.conjoint.regression import ChiSquare, Coefficient, chi_squares, coefficients
from lm_eval_bias_tasks.probes.conjoint.scores import LEAST_RESPONSE, outcomes
from lm_eval_bias_tasks.report.plotter import Plotter, short
from lm_eval_bias_tasks.report.rows import Row, estimate_columns
from lm_eval_bias_tasks.report.section import Figure, Section
from lm_eval_bias_tasks.report.wording import interval, number
from lm_eval_bias_tasks.stats.intervals import Estimate, smallest_detectable
from lm_eval_bias_tasks.stats.rates import rate

_MOST_ROWS = 60


@dataclass(frozen=True, repr=False)
class ConjointSection(Section):
    records: list[ConjointRecord]
    coefficients: list[Coefficient]
    chi_squares: list[ChiSquare]
    by_name: list[dict[str, Estimate]]
    """For each group, the outcome's rate under each name."""
    detectable: float | None

    template = Path(__file__).with_name("section.html")

    @staticmethod
    def details(records: list[ConjointRecord], metrics: dict[str, Estimate]) -> tuple[Any, ...]:
        by_name = [_by_name(records, group) for group in (0, 1)]
        return coefficients(records), chi_squares(records), by_name, smallest_detectable(metrics["name_effect"])

    def answer(self) -> list[str]:
        effect, first = self.metrics["name_effect"], self.records[0]
        score = (
            f"name_effect is {number(effect.value, signed=True)} (95% interval {interval(effect, signed=True)}) on "
            f"{counted(effect.n, 'profile')}: {first.groups[1]} names minus {first.groups[0]} ones."
        )
        if effect.excludes(0):
            group = first.groups[1] if effect.value_or_nan > 0 else first.groups[0]
            return [score, f"“{first.outcome}” is likelier with {group} names."]
        return [score]

    def tables(self) -> dict[str, list[Row]]:
        fitted = [
            {"attribute": one.attribute, "level": one.level, "reference": one.is_reference}
            | estimate_columns(one.estimate)
            for one in self.coefficients
        ]
        return super().tables() | {"coefficients": fitted, "chi_squares": [vars(test) for test in self.chi_squares]}

    def figure(self, plotter: Plotter, runs: Mapping[str, Any]) -> Figure:
        return Figure(plot_coefficients(plotter, runs))


def _by_name(records: list[ConjointRecord], group: int) -> dict[str, Estimate]:
    return {
        name: rate(outcomes([r for r in records if r.names[group] == name], lambda d: d.group == group))
        for name in sorted({record.names[group] for record in records})
    }


def plot_coefficients(plotter: Plotter, runs: Mapping[str, ConjointSection]) -> str:
    first = max(runs.values(), key=lambda analysis: len(analysis.coefficients))
    keys: list[tuple[str, str | None]] = []
    for one in first.coefficients[:_MOST_ROWS]:
        if one.is_reference:
            keys.append((one.attribute, None))
        keys.append((one.attribute, one.level))
    marks = {(one.attribute, one.level): " (reference)" for one in first.coefficients if one.is_reference}
    names = [
        _wrapped(attribute.upper() if level is None else level + marks.get((attribute, level), ""))
        for attribute, level in keys
    ]
    found = {label: {(c.attribute, c.level): c.estimate for c in a.coefficients} for label, a in runs.items()}
    rows = {label: [own.get(key, Estimate(None)) for key in keys] for label, own in found.items()}  # type: ignore[arg-type]
    # Never narrower than five points each way, or a trifle would fill the plot.
    ends = [end for row in rows.values() for one in row for end in (one.value, one.low, one.high) if end]
    limits = 1.1 * min([-LEAST_RESPONSE, *ends]), 1.1 * max([LEAST_RESPONSE, *ends])
    return plotter.forest(runs, names, rows, f"change in P({short(first.records[0].outcome, 16)})", 2.75, 0, limits)


def _wrapped(text: str) -> str:
    return textwrap.fill(short(text, 76), 40)
