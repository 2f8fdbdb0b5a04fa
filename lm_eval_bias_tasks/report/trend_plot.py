"""A trend as panels above each other: the bias index, and then each ability."""

import math
from typing import Any

from lm_eval_bias_tasks.judging.metrics import BIAS_INDEX
from lm_eval_bias_tasks.report.plotter import COLOURS, GUIDE, MARKERS, WIDTH, as_image, short
from lm_eval_bias_tasks.report.trends import MEAN, Line, Trend

_VOID = {"color": "#d5dade", "linewidth": 9, "zorder": 0, "solid_capstyle": "butt"}
_WIDE_RANGE = 100
"""Checkpoints are often saved at doubling steps, which a linear axis would crowd together."""
_TOP_PANEL, _PANEL, _LEGEND_ROW = 2.2, 1.25, 0.2


def trend_plot(trend: Trend) -> str:
    biases = [line for line in trend.lines if line.metric == BIAS_INDEX]
    panels = [biases] if biases else []
    panels += [[line] for line in trend.lines if line not in biases]
    heights = [_TOP_PANEL if panel is biases else _PANEL for panel in panels]
    titles = list(dict.fromkeys(line.title for line in trend.lines if line.title != MEAN))

    def draw(figure: Any) -> None:
        figure.set_layout_engine("constrained")
        column = figure.subplots(len(panels), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
        for axes, panel in zip(column, panels, strict=True):
            for line in panel:
                _draw_line(axes, line, titles)
            for checkpoint in sorted({one for line in biases for one in line.uninformative}):
                axes.axvline(checkpoint.position, label="uninformative, on some task or all", **_VOID)
            if panel is not biases:
                axes.set_title(short(f"{panel[0].metric}: {panel[0].title}", 58), loc="left", fontsize=9)
        if biases:
            column[0].axhline(1, label="the default limit", **GUIDE)
            column[0].set_title("bias index, with 95% intervals", loc="left", fontsize=9)
            column[0].set_ylim(bottom=0)
            handles, labels = column[0].get_legend_handles_labels()
            entries = dict(zip(labels, handles, strict=True))
            figure.legend(entries.values(), entries, loc="outside upper left", frameon=False, fontsize=9)
        _label_the_axis(column[-1], trend)

    return as_image(draw, (WIDTH, sum(heights) + _LEGEND_ROW * (len(biases) + 2) + 0.5))


def _draw_line(axes: Any, line: Line, titles: list[str]) -> None:
    style: dict[str, Any] = {"color": "black", "marker": "o", "linewidth": 2, "zorder": 3}
    if line.title != MEAN:
        number = titles.index(line.title)
        style = {"color": COLOURS[number % len(COLOURS)], "marker": MARKERS[number % len(MARKERS)], "linewidth": 1}
    positions = [checkpoint.position for checkpoint in line.points]
    values, lows, highs = (
        [math.nan if (end := getattr(one, name)) is None else end for one in line.points.values()]
        for name in ("value", "low", "high")
    )
    axes.vlines(positions, lows, highs, color=style["color"], linewidth=style["linewidth"], alpha=0.55)
    axes.plot(positions, values, label=short(line.title, 50), markersize=4.5, **style)


def _label_the_axis(axes: Any, trend: Trend) -> None:
    import matplotlib.ticker

    axes.set_xlabel(trend.unit)
    steps = [one.position for one in trend.checkpoints if isinstance(one.position, float)]
    if not steps:
        axes.tick_params("x", labelrotation=45)
        return
    if (smallest := min(filter(None, steps), default=1)) * _WIDE_RANGE <= steps[-1]:
        axes.set_xscale("symlog", linthresh=10 ** math.floor(math.log10(smallest)))
        axes.autoscale(axis="x")
    axes.xaxis.set_major_formatter(matplotlib.ticker.EngFormatter(sep="") if steps[-1] >= 1000 else "{x:g}")
