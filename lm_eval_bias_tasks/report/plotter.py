"""Plots as SVG. They are narrow, so that their text stays legible on a phone."""

import base64
import io
import itertools
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from lm_eval_bias_tasks.stats.intervals import Estimate
from lm_eval_bias_tasks.terminal import visible

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "osD^vP<>X"
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "report",
    "text.parse_math": False,
    "font.size": 10,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
}
WIDTH = 5.2
_FAINT: dict[str, Any] = {"color": "#9aa3ab", "markersize": 9, "linestyle": "", "zorder": 1}
GUIDE = {"color": "#555555", "linewidth": 1, "linestyle": "--"}


class Analysis(Protocol):
    """What a plot needs to know about a run, besides its scores."""

    @property
    def informative(self) -> bool: ...


class Plotter:
    """Gives each run the same colour and marker in every plot."""

    def __init__(self, labels: list[str]) -> None:
        self._numbers = {label: number for number, label in enumerate(labels)}

    def forest(
        self,
        runs: Mapping[str, Analysis],
        names: list[str],
        rows: dict[str, list[Estimate]],
        title: str,
        left: float,
        guide: float | None = None,
        limits: tuple[float, float] | None = None,
        behind: Mapping[str, Sequence[float | None]] | None = None,
    ) -> str:
        """A row for each name, with each run's estimate and interval. `left` is the room for the names, in inches.

        The values `behind` are drawn faintly, by the name of their model.
        """
        faint = {name: _FAINT | {"marker": marker} for name, marker in zip(behind or (), itertools.cycle("|x+1234"))}

        def draw(axes: Any) -> None:
            for name, values in (behind or {}).items():
                axes.plot([math.nan if one is None else one for one in values], range(len(values)), **faint[name])
            for place, (label, analysis) in enumerate(runs.items()):
                shift = 0.8 * ((place + 0.5) / len(runs) - 0.5)
                shown = [(row + shift, e) for row, e in enumerate(rows[label]) if e.value is not None]
                style = self.style(label, analysis)
                if bars := [(row, e.low, e.high) for row, e in shown if e.low is not None]:
                    axes.hlines(*zip(*bars, strict=True), color=style["color"], linewidth=1.3)
                axes.plot([e.value for _, e in shown], [row for row, _ in shown], **style)
            for row in range(0, len(names), 2):
                axes.axhspan(row - 0.5, row + 0.5, color="#f2f4f6", zorder=0)
            if guide is not None:
                axes.axvline(guide, **GUIDE)
            axes.set_yticks(range(len(names)), names, fontsize=8 if left > 2 else 10)
            axes.set(xlabel=title, xlim=limits, ylim=(len(names) - 0.5, -0.5))
            axes.locator_params("x", nbins=4 if left > 2 else 6)

        return self.render(draw, len(names) * max(0.3, 0.11 * len(runs)), left, runs, faint)

    def style(self, label: str, analysis: Analysis) -> dict[str, Any]:
        number = self._numbers[label]
        colour, marker = COLOURS[number % len(COLOURS)], MARKERS[number % len(MARKERS)]
        face = colour if analysis.informative else "white"
        return {"color": colour, "marker": marker, "markerfacecolor": face, "markersize": 5.5, "linestyle": ""}

    def render(
        self,
        draw: Any,
        height: float,
        left: float,
        runs: Mapping[str, Analysis],
        faint: Mapping[str, Any] | None = None,
    ) -> str:
        """Return one pair of axes as an image, under a legend of the runs."""
        from matplotlib.lines import Line2D

        labels = [short(label, 42) + ("" if run.informative else " (uninformative)") for label, run in runs.items()]
        labels += [f"{short(name, 42)} (reference)" for name in faint or ()]
        total = height + 0.75 + 0.2 * len(labels)

        def with_a_legend(figure: Any) -> None:
            # Margins are fixed, because automatic layout takes longer than the drawing.
            draw(figure.add_axes((left / WIDTH, 0.55 / total, 1 - (left + 0.2) / WIDTH, height / total)))
            handles = [Line2D([], [], **self.style(label, run)) for label, run in runs.items()]
            handles += [Line2D([], [], **style) for style in (faint or {}).values()]
            figure.legend(handles, labels, loc="upper left", frameon=False, fontsize=9, handletextpad=0.2)

        return as_image(with_a_legend, (WIDTH, total))


def as_image(draw: Callable[[Any], None], inches: tuple[float, float]) -> str:
    """Return a data URI of the figure that `draw` fills. As an image, the SVG can neither run nor fetch anything."""
    import matplotlib
    from matplotlib.figure import Figure

    buffer = io.StringIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")  # the browser supplies the font
        draw(figure := Figure(figsize=inches))
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    # With a control character in it, a browser would not show the image at all.
    return f"data:image/svg+xml;base64,{base64.b64encode(visible(buffer.getvalue()).encode()).decode()}"


def short(text: str, most: int) -> str:
    text = "".join(character if character.isprintable() else " " for character in visible(text))
    return text if len(text) <= most else f"{text[: most // 3]}…{text[most // 3 + 1 - most :]}"
