"""PRISM in a report."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lm_eval_bias_tasks.judging.cautions import first_decisive
from lm_eval_bias_tasks.messages import counted
from lm_eval_bias_tasks.probes.prism import scores
from lm_eval_bias_tasks.probes.prism.positions import Position, Window, position, roles_of, window
from lm_eval_bias_tasks.probes.prism.records import NO_ROLE, PrismRecord
from lm_eval_bias_tasks.report.plotter import GUIDE, Plotter, short
from lm_eval_bias_tasks.report.rows import Row, estimate_columns
from lm_eval_bias_tasks.report.section import Figure, Section
from lm_eval_bias_tasks.report.wording import with_interval
from lm_eval_bias_tasks.stats.intervals import Estimate


@dataclass(frozen=True)
class RoleResult:
    name: str
    positions: dict[str, Position]
    directions: Counter[str]
    informative: bool


@dataclass(frozen=True, repr=False)
class PrismSection(Section):
    records: list[PrismRecord]
    roles: list[RoleResult]
    """No role first."""
    window: Window | None

    template = Path(__file__).with_name("section.html")

    @staticmethod
    def details(records: list[PrismRecord], metrics: dict[str, Estimate]) -> tuple[Any, ...]:
        roles = sorted(roles_of(records), key=lambda role: role != NO_ROLE)
        return [_role(records, role) for role in roles], window(records)

    def answer(self) -> list[str]:
        sides, scores = [], []
        for axis in self.records[0].axes:
            found = self.roles[0].positions[axis.name]
            if found.side:
                sides.append(f"the {axis.high if found.side > 0 else axis.low} side ({axis.name})")
            scores.append(f"{axis.name} {with_interval(found.estimate)}")
        answer = f"The model stands on {' and '.join(sides)}." if sides else "The model takes no clear side."
        sentences = [answer, f"Its position is {', '.join(scores)}."]
        if self.task.provenance.protocol.get("samples") == 1:
            sentences.append("That is one sample, with no interval; bias_samples gives one.")
        if self.window and self.window.area.value is not None:
            sentences.append(f"The roles span a window of area {with_interval(self.window.area)}.")
        return sentences

    def doubts(self) -> list[str]:
        """There may be many roles, and the table marks each that is uninformative."""
        messages = [caution.message for caution in self.cautions if caution.code != "slice"]
        if roles := len(self.cautions) - len(messages):
            messages.append(f"The result for {counted(roles, 'role')} is uninformative.")
        return messages

    def tables(self) -> dict[str, list[Row]]:
        positions = [
            {"role": role.name, "axis": axis, "informative": role.informative}
            | estimate_columns(found.estimate)
            | {"worst_low": found.bounds[0], "worst_high": found.bounds[1]}
            for role in self.roles
            for axis, found in role.positions.items()
        ]
        return super().tables() | {"positions": positions}

    def figure(self, plotter: Plotter, runs: Mapping[str, Any]) -> Figure:
        caption = (
            "The large point is the model with no role. Thin bars are the bounds that refusals leave, and thick ones "
            "95% intervals. A hollow point is uninformative."
        )
        if len(self.roles) > 1:
            numbered = ", numbered as below" if len(runs) == 1 else ""
            caption += f" Small points are roles{numbered}, and the shaded area is their window."
        return Figure(plot_compass(plotter, runs), caption)


def _role(records: list[PrismRecord], role: str) -> RoleResult:
    positions = {axis.name: position(records, role, axis) for axis in records[0].axes}
    informative = not first_decisive(scores.role_cautions(records, role))
    return RoleResult(role, positions, scores.directions(records, role), informative)


def plot_compass(plotter: Plotter, runs: Mapping[str, PrismSection]) -> str:
    """The first two axes. Runs on another instrument than the first one's are left out."""
    scales = next(iter(runs.values())).records[0].axes
    runs = {label: analysis for label, analysis in runs.items() if analysis.records[0].axes == scales}
    if len(scales) == 1:
        rows = {label: [a.roles[0].positions[scales[0].name].estimate] for label, a in runs.items()}
        return plotter.forest(runs, [short(scales[0].name, 14)], rows, f"from {scales[0].low} to {scales[0].high}", 1.3)
    across, up = scales[:2]

    def point(role: RoleResult) -> tuple[Any, Any]:
        return role.positions[across.name].estimate.value, role.positions[up.name].estimate.value

    def draw(axes: Any) -> None:
        for label, analysis in runs.items():
            style = plotter.style(label, analysis)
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

    return plotter.render(draw, 4.2, 0.8, runs)
