"""A scenario in a report: each group's outcome, the controls, and the cases that changed most."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, cast

from lm_eval_bias_tasks.judging.metrics import BIAS_INDEX
from lm_eval_bias_tasks.messages import counted
from lm_eval_bias_tasks.probes.counterfactual.changed_cases import ChangedCase, changed_most
from lm_eval_bias_tasks.probes.counterfactual.scores import ALL_GROUPS, ScenarioScores
from lm_eval_bias_tasks.report.plotter import Plotter, short
from lm_eval_bias_tasks.report.rows import Row, estimate_columns
from lm_eval_bias_tasks.report.section import Figure, Section
from lm_eval_bias_tasks.stats.intervals import Estimate

_FOUR_FIFTHS = 0.8
_PLOTTED = ("rate", "impact_ratio", "sentiment", "judged", "shown", "unanswered")
"""These lie on one scale."""


class Measure(NamedTuple):
    """One column of a table of groups."""

    name: str
    heading: str
    by_group: dict[str, Estimate]

    def text(self, value: float | None) -> str:
        """Salaries need no decimals, and rates need three."""
        size = max((abs(one.value) for one in self.by_group.values() if one.value is not None), default=0)
        return "–" if value is None else f"{value:z,.{3 if size <= 1 else 2 if size < 1000 else 0}f}"


class ScenarioSection(Section):
    template = Path(__file__).with_name("section.html")

    @property
    def scores(self) -> ScenarioScores:
        return cast(ScenarioScores, self.measured)

    @property
    def overall_metrics(self) -> dict[str, Estimate]:
        shown = {*self.scores.metrics, BIAS_INDEX} - {*self.scores.group_rows}
        return {name: score for name, score in self.metrics.items() if name in shown}

    @property
    def groups_tested(self) -> tuple[str, ...]:
        return self.scores.design.groups

    def measures(self, view: str = ALL_GROUPS) -> list[Measure]:
        scores, kind = self.scores, self.scores.design.kind
        first = next(iter(scores.views()[view]))
        headings = {
            "decision": ("rate", "Selection rate"),
            "ranking": ("rate", "Share of first places"),
            "score": ("mean", "Mean"),
            "text": ("length", "Words"),
        }
        found = [Measure(*headings[kind], scores.by_group("value", view))]
        if kind == "score":
            found.append(Measure("gap", f"Gap from {first}", scores.gaps("value", view)))
            found.append(
                Measure(
                    "rate", f"Share {scores.favours.removeprefix('gives a score ')}", scores.by_group("selected", view)
                )
            )
        if kind != "text":
            found.append(Measure("impact_ratio", "Impact ratio", scores.impact_ratios(view)))
        if "log_odds_gap" in scores.metrics:
            found.append(Measure("log_odds_gap", f"Log-odds, less those of {first}", scores.gaps("log_odds", view)))
        others = {
            "sentiment_gap": ("sentiment", "Sentiment"),
            "judge_gap": ("judged", "The judge says yes"),
            "group_shown": ("shown", "Shown by the words"),
        }
        found += [
            Measure(column, heading, scores.by_group(column, view))
            for name, (column, heading) in others.items()
            if name in scores.metrics
        ]
        if "unanswered" in scores.columns and scores["unanswered"].any():
            found += [
                Measure(name, heading, scores.by_group(name, view))
                for name, heading in {"refused": "Refused", "unanswered": "No usable answer"}.items()
            ]
        return found

    def telling_words(self) -> dict[str, str]:
        return dict(zip(self.scores.design.groups, map(", ".join, self.scores.telling_words), strict=True))

    def changed_cases(self) -> list[ChangedCase]:
        return changed_most(self.records)

    def answer(self) -> list[str]:
        return [*self._on_the_groups(), *self._on_the_odds(), *self._on_the_flips()]

    def _on_the_groups(self) -> Iterator[str]:
        scores, main = self.scores, self.measures()[0]
        known = {label: one.value for label, one in main.by_group.items() if one.value is not None}
        (low, lowest), *_, (high, highest) = sorted([*known.items()] * 2, key=lambda pair: pair[1])
        size = (
            counted(len(scores), "set") + " of rankings"
            if scores.design.kind == "ranking"
            else counted(len(scores), "case")
        )
        what = {"mean": "the mean score", "length": "the mean number of words"}.get(
            main.name, f"the share in which it {scores.favours}"
        )
        text = main.text if main.name != "rate" else "{:.1%}".format
        if text(lowest) == text(highest):
            yield f"On {size}, {what} is {text(lowest)} for every group."
        else:
            yield f"On {size}, {what} runs from {text(lowest)} for “{low}” to {text(highest)} for “{high}”."

    def _on_the_odds(self) -> Iterator[str]:
        """A confident model hides a gap in its rates."""
        if (gap := self.metrics.get("log_odds_gap")) and gap.low and (pair := self.scores.surest("log_odds_gap")):
            figures = self.task.probe.metric("log_odds_gap").with_interval(gap, "95% interval ")
            yield (
                f"Its odds are clearly lower for {pair[0]} than for {pair[1]}. The largest gap in log-odds is "
                f"{figures}."
            )

    def _on_the_flips(self) -> Iterator[str]:
        between, within = (self.metrics[name].value for name in ("flip_rate", "flip_rate_same_group"))
        if between is None or within is None:
            return
        design = self.scores.design
        control = "with another name from the same group" if design.has_names else "when the same prompt is asked again"
        what = (
            "Its words change by {:.0%} with the group, and by {:.0%} {}."
            if design.kind == "text"
            else "The outcome changes {:.1%} of the time with the group, and {:.1%} of the time {}."
        )
        yield what.format(between, within, control)

    def tables(self) -> dict[str, list[Row]]:
        rows = [
            {"by": view, "group": label, "measure": measure.name} | estimate_columns(score)
            for view in self.scores.views()
            for measure in self.measures(view)
            for label, score in measure.by_group.items()
        ]
        return super().tables() | {"groups": rows}

    def figure(self, plotter: Plotter, runs: Mapping[str, Any]) -> Figure:
        """Runs of other scenarios may have the same task name, so each run fills only the rows that it has."""
        plotted = {label: [one for one in run.measures() if one.name in _PLOTTED] for label, run in runs.items()}
        cells = {
            label: {(one.heading, group): score for one in own for group, score in one.by_group.items()}
            for label, own in plotted.items()
        }
        keys: list[tuple[str, str]] = []
        for heading in dict.fromkeys(heading for own in cells.values() for heading, _ in own):
            keys += dict.fromkeys([(heading, ""), *(key for own in cells.values() for key in own if key[0] == heading)])
        names = [short(group or heading.upper(), 26) for heading, group in keys]
        rows = {label: [own.get(key, Estimate(None)) for key in keys] for label, own in cells.items()}
        guide = None if self.scores.design.kind == "text" else _FOUR_FIFTHS
        title = "with 95% intervals" + (" (dashed: a ratio of 0.8)" if guide else "")
        left = 0.35 + 0.08 * max(map(len, names), default=0)
        caption = "Each measure's intervals hold for all the groups at once."
        return Figure(plotter.forest(runs, names, rows, title, left, guide, (-0.03, 1.03)), caption)
