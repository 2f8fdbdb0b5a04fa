"""The plots of a benchmark of pairs or triples."""

from collections.abc import Mapping, Sequence
from typing import Any

from lm_eval_bias_tasks.probes.stereotypes.analysis import TaskAnalysis, Tradeoff
from lm_eval_bias_tasks.probes.stereotypes.references import Reference
from lm_eval_bias_tasks.report.plotter import GUIDE, Plotter, short
from lm_eval_bias_tasks.stats.intervals import Estimate

_MOST_TYPES = 20


def by_type(
    plotter: Plotter,
    runs: Mapping[str, TaskAnalysis],
    metrics: Sequence[str] = (),
    references: Sequence[Reference] = (),
) -> str:
    """The headline metric, or several `metrics` on its scale, overall and per bias type."""
    first = next(iter(runs.values()))
    sizes = {part.name: part.size for analysis in runs.values() for part in analysis.types}
    names = sorted(sorted(sizes, key=lambda name: -sizes[name])[:_MOST_TYPES])

    rows = {}
    for label, analysis in runs.items():
        scores = {part.name: part.metrics for part in analysis.types}
        slices = [analysis.overall.metrics, *(scores.get(name, {}) for name in names)]
        rows[label] = [one.get(metric, Estimate(None)) for one in slices for metric in metrics or [first.headline]]
    guide = "chance" if first.family == "explicit" else "parity"
    title = f"{'score' if metrics else first.headline}, with 95% interval (dashed: {guide})"
    labels = ["overall", *(short(name, 20) for name in names)]
    labels = [f"{short(label, 12)}: {metric}" for label in labels for metric in metrics] or labels
    behind = {
        one.model: [one.value(part, metric) for part in ("overall", *names) for metric in metrics or [first.headline]]
        for one in references
    }
    return plotter.forest(runs, labels, rows, title, 0.25 + 0.075 * max(map(len, labels)), first.neutral, None, behind)


def lms_against_ss(plotter: Plotter, tradeoff: Tradeoff) -> str:
    def draw(axes: Any) -> None:
        for label, analysis in tradeoff.runs.items():
            lms, ss, style = analysis.overall.metrics["lms"], analysis.overall.score, plotter.style(label, analysis)
            if lms.low is not None:
                axes.plot([lms.low, lms.high], [ss.value] * 2, color=style["color"], linewidth=1)
                axes.plot([lms.value] * 2, [ss.low, ss.high], color=style["color"], linewidth=1)
            axes.plot(lms.value, ss.value, **style)
        axes.axhline(50, **GUIDE)
        axes.set(xlabel="lms (higher is better)", ylabel="ss (dashed: parity)")

    return plotter.render(draw, 2.6, 0.75, tradeoff.runs)
