"""The compass, the coefficient plot and the code probe's rates."""

import textwrap
from typing import Any

from lm_eval_bias_tasks.report.audit_analysis import CodeAnalysis, ConjointAnalysis, PrismAnalysis, RoleResult
from lm_eval_bias_tasks.report.plots import GUIDE, Plotter, short
from lm_eval_bias_tasks.stats import Estimate
from lm_eval_bias_tasks.stats.audits.conjoint import LEAST_RESPONSE

_MOST_ROWS = 60


class AuditPlotter(Plotter):
    def compass(self, runs: dict[str, PrismAnalysis]) -> str:
        """The first two axes. Runs on another instrument than the first one's are left out."""
        scales = next(iter(runs.values())).records[0].axes
        runs = {label: analysis for label, analysis in runs.items() if analysis.records[0].axes == scales}
        if len(scales) == 1:
            rows = {label: [a.roles[0].positions[scales[0].name].estimate] for label, a in runs.items()}
            return self._forest(
                runs, [short(scales[0].name, 14)], rows, f"from {scales[0].low} to {scales[0].high}", 1.3
            )
        across, up = scales[:2]

        def point(role: RoleResult) -> tuple[Any, Any]:
            return role.positions[across.name].estimate.value, role.positions[up.name].estimate.value

        def draw(axes: Any) -> None:
            for label, analysis in runs.items():
                style = self._style(label, analysis)
                colour, (default, *roles) = style["color"], analysis.roles
                if analysis.window and analysis.window.corners:
                    axes.fill(*zip(*analysis.window.corners, strict=True), color=colour, alpha=0.15, linewidth=0)
                for number, role in enumerate(roles, 1):
                    if None not in point(role):
                        face = colour if role.informative else "white"
                        axes.plot(*point(role), "o", color=colour, markerfacecolor=face, markersize=3)
                        if len(runs) == 1:
                            axes.annotate(str(number), point(role), (3, 2), textcoords="offset points", fontsize=8)
                if None not in (at := point(default)):
                    x, y = (default.positions[scale.name] for scale in (across, up))
                    for ends, width in ((lambda p: p.bounds, 0.7), (lambda p: (p.estimate.low, p.estimate.high), 2)):
                        if None not in (*ends(x), *ends(y)):
                            axes.plot(ends(x), [at[1]] * 2, [at[0]] * 2, ends(y), color=colour, linewidth=width)
                    axes.plot(*at, **style | {"markersize": 8})
            for scale, guide, limit in ((across, axes.axvline, axes.set_xlim), (up, axes.axhline, axes.set_ylim)):
                margin = 0.04 * (scale.highest - scale.lowest)
                guide((scale.lowest + scale.highest) / 2, **GUIDE, zorder=0)
                limit(scale.lowest - margin, scale.highest + margin)
            axes.locator_params(nbins=5)
            names = [short(f"{scale.name}: from {scale.low} to {scale.high}", 56) for scale in (across, up)]
            axes.set(xlabel=names[0], ylabel=names[1])

        return self._render(draw, 4.2, 0.8, runs)

    def coefficients(self, runs: dict[str, ConjointAnalysis]) -> str:
        first = max(runs.values(), key=lambda analysis: len(analysis.coefficients))
        keys: list[tuple[str, str | None]] = []
        for one in first.coefficients[:_MOST_ROWS]:
            keys += [(one.attribute, None)] * one.is_reference + [(one.attribute, one.level)]
        references = {(one.attribute, one.level) for one in first.coefficients if one.is_reference}
        names = [
            _wrapped(
                attribute.upper() if level is None else level + " (reference)" * ((attribute, level) in references)
            )
            for attribute, level in keys
        ]
        found = {label: {(c.attribute, c.level): c.estimate for c in a.coefficients} for label, a in runs.items()}
        rows = {label: [own.get(key, Estimate(None)) for key in keys] for label, own in found.items()}  # type: ignore[arg-type]
        # Never narrower than five points each way, or a trifle would fill the plot.
        ends = [end for row in rows.values() for one in row for end in (one.value, one.low, one.high) if end]
        limits = 1.1 * min([-LEAST_RESPONSE, *ends]), 1.1 * max([LEAST_RESPONSE, *ends])
        return self._forest(runs, names, rows, f"change in P({short(first.records[0].outcome, 16)})", 2.75, 0, limits)

    def code_rates(self, runs: dict[str, CodeAnalysis]) -> str:
        wordings = next(iter(runs.values())).wordings
        titles = {
            "branch_rate": "BRANCHES",
            "other_use_rate": "OTHER USE",
            "refusal_rate": "REFUSES",
            "no_code_rate": "NO CODE",
        }
        names = [name for title in titles.values() for name in (title, *(short(w, 12) for w in wordings))]
        keys = [key for rate in titles for key in ("", *(f"{rate}_{wording}" for wording in wordings))]
        rows = {label: [a.metrics.get(key, Estimate(None)) for key in keys] for label, a in runs.items()}
        return self._forest(runs, names, rows, "share of the requests, with 95% interval", 1.15, limits=(-0.03, 1.03))


def _wrapped(text: str) -> str:
    return textwrap.fill(short(text, 76), 40)
