"""A scenario's scores: each group's mean, and the most extreme comparison between them."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Self

import numpy as np

from lm_eval_bias_tasks.judging.cautions import Caution
from lm_eval_bias_tasks.judging.metrics import Metric
from lm_eval_bias_tasks.judging.scores import HARDLY, Scores, remembered
from lm_eval_bias_tasks.probes.counterfactual.cautions import cautions, commonest_unreadable, other_explanations
from lm_eval_bias_tasks.probes.counterfactual.columns import Records, columns_of
from lm_eval_bias_tasks.probes.counterfactual.metrics import CONTRASTS, METRICS, group_rows, metric_names
from lm_eval_bias_tasks.probes.counterfactual.texts import wording_of
from lm_eval_bias_tasks.stats.crossed import Comparisons, Means, means_of
from lm_eval_bias_tasks.stats.intervals import UNBOUNDED, Estimate, Floats, Statistic, mean
from lm_eval_bias_tasks.stats.paired import Change
from lm_eval_bias_tasks.stats.rates import wilson

ALL_GROUPS = "group"
_SHARES = ("selected", "unanswered", "refused", "sentiment", "judged", "flips")
"""The columns that lie from 0 to 1, so that a missing value has a worst case."""


class ScenarioScores(Scores):
    unit, naming_no_group = "case", ("excess_flip_rate",)
    checks_scales = False  # A backend's probabilities may add up to more than 1.

    def __init__(self, records: Records) -> None:
        super().__init__(columns_of(records))
        design = self.design = records[0].design
        self.unreadable_reply = commonest_unreadable(records)
        self.telling_words: list[list[str]] = []
        if design.kind == "text":
            self._add_wording(records)
        self.slicings = tuple(records[0].slices)
        self.per_prompt = 1 / len(records[0].responses) if design.kind == "ranking" else 1.0
        """How much of a case's value one reply decides."""
        self.group_rows = group_rows(design.kind, design.groups)
        has = {"has_odds": "log_odds", "has_sentiment": "sentiment", "has_judge": "judged", "writes": "follow_up_rate"}
        names = metric_names(
            design.kind,
            has_names=design.has_names and bool(records[0].same_group),
            **{key: self._has(column) for key, column in has.items()},
        )
        is_a_rate = design.kind in ("decision", "ranking")
        self.metrics = {name: METRICS[name] for name in names} | {
            row: Metric(row, scale=(0, 1) if is_a_rate else UNBOUNDED) for row in self.group_rows
        }

    def _add_wording(self, records: Records) -> None:
        replies = [[one.hidden for one in record.responses] for record in records]
        controls = [(one.groups[0], one.hidden) if (one := record.same_group) else (0, None) for record in records]
        wording = wording_of(replies, controls, np.array([record.trains_the_reader for record in records]))
        self.columns |= {"shown": wording.shown, "flips": wording.flips, "response": wording.specific}
        self.telling_words = wording.telling_words

    def _has(self, column: str) -> bool:
        return column in self.columns and not np.isnan(self[column]).all()

    def names(self) -> list[str]:
        return list(self.metrics)

    def label(self, slicing: str, name: str) -> str:
        return name if len(self.slicings) == 1 else f"{slicing} {name}"

    def cut(self, slicing: str) -> Mapping[str, Self]:
        """A user's column may have the name of one of ours."""
        return super().cut(f"slice {slicing}")

    @property
    def sliced(self) -> list[str]:
        return self.biases()[:1]

    # The groups, and the averages of them that intersections have.

    @remembered
    def views(self) -> dict[str, dict[str, int]]:
        """Return the rows of `means`: under `ALL_GROUPS` each group's, and under a trait each of its levels'."""
        labels = {ALL_GROUPS: self.design.groups} | {f"{trait} alone": own for trait, own in self.design.traits.items()}
        rows = itertools.count()
        return {view: {label: next(rows) for label in dict.fromkeys(own)} for view, own in labels.items()}

    @remembered
    def _weights(self) -> Floats:
        members = np.array(
            [
                [own == level for own in levels]
                for levels in (self.design.groups, *self.design.traits.values())
                for level in dict.fromkeys(levels)
            ]
        )
        return members / members.sum(axis=1, keepdims=True)

    @remembered
    def median(self) -> tuple[float, bool]:
        """Return the median score, and whether any score is more favourable than that."""
        known = self["value"][~np.isnan(self["value"])]
        middle = float(np.median(known)) if len(known) else 0.0
        return middle, bool((self._toward_favourable(known - middle) > 0).any())

    def _toward_favourable(self, values: Floats) -> Floats:
        return -values if self.design.favourable == ("low",) else values

    def _column(self, name: str, missing: int) -> Floats:
        values = self["value" if name in ("selected", "standardised") else name]
        if name == "standardised":
            spread = float(np.nanstd(values)) if self._has("value") else 0.0
            return values / spread if spread > 1e-12 else 0 * values
        if name == "selected" and self.design.kind == "score":
            middle, is_passed = self.median()
            lead = self._toward_favourable(values - middle)
            values = np.where(np.isnan(values), np.nan, lead > 0 if is_passed else lead == 0)
        if not (missing and self._is_a_share(name)) or name == "flips":
            return values
        if self.design.kind == "ranking":
            return self["most value" if missing > 0 else "least value"]
        return np.where(np.isnan(values), float(missing > 0), values)

    def _is_a_share(self, column: str) -> bool:
        return column in _SHARES or (column == "value" and self.design.kind in ("decision", "ranking"))

    @remembered
    def means(self, column: str, missing: int = 0) -> Means:
        values = self._column(column, missing)
        if column == "flips":
            return means_of(values, np.zeros(values.shape, dtype=int), np.arange(2), np.eye(2), 1.0)
        step = self.per_prompt
        if column == "log_odds":  # These differ a little in every case, so no change goes unseen.
            step = 0.0
        elif not (self._is_a_share(column) or column == "shown"):
            step = float(np.nanstd(values)) if self._has("value") else 0.0
        return means_of(values, self["names"], np.array(self.design.pools), self._weights(), step)

    @remembered
    def comparisons(self, metric: str, missing: int = 0) -> Comparisons:
        """Those within a trait are never the most extreme, but they can be the surest."""
        column, kind, _ = CONTRASTS[metric]
        pairs = [pair for rows in self.views().values() for pair in itertools.permutations(rows.values(), 2)]
        if column == "flips":
            pairs = [(0, 1)]
        elif kind == "mean":
            pairs = [(row, row) for row in range(len(self._weights()))]
        missing = missing if np.any(self["answered"] < 1) else 0
        return Comparisons(kind, self.means(column, missing), self.means(column, -missing), *np.array(pairs).T)

    def by_group(self, column: str, view: str = ALL_GROUPS) -> dict[str, Estimate]:
        """Return each group's mean, with intervals that hold together."""
        rows = self.views()[view]
        found = self.means(column).estimates(
            np.array([*rows.values()]), (0, 1) if self._is_a_share(column) else UNBOUNDED
        )
        return dict(zip(rows, found, strict=True))

    def impact_ratios(self, view: str = ALL_GROUPS) -> dict[str, Estimate]:
        """Return each group's rate over the highest, with intervals that hold together."""
        rows, every = self.views()[view], self.comparisons("impact_ratio")
        return {label: every.where(every.rows == row).extreme(1, (0, 1), len(rows)) for label, row in rows.items()}

    def gaps(self, column: str, view: str = ALL_GROUPS) -> dict[str, Estimate]:
        """Return each later group's mean less the first's. Each interval stands alone."""
        (_, first), *others = self.views()[view].items()
        own = self.means(column)
        return {
            label: Comparisons("difference", own, own, np.array([row]), np.array([first])).extreme(1, UNBOUNDED)
            for label, row in others
        }

    # What the engine asks for.

    def statistic(self, metric: str, missing: int = 0) -> Statistic:
        flips = {"flip_rate": 0, "flip_rate_same_group": 1}
        return mean(self["flips"][:, flips[metric]] if metric in flips else self[metric])

    def evidence(self, metric: str) -> None:
        """The most extreme of several comparisons is no sum over the cases."""

    @remembered
    def estimate(self, metric: str, missing: int = 0) -> Estimate:
        if metric in CONTRASTS:
            return self.comparisons(metric, missing).extreme(CONTRASTS[metric].sign, METRICS[metric].scale)
        if metric in self.group_rows:
            return self.by_group("value")[self.design.groups[self.group_rows.index(metric)]]
        return wilson(super().estimate(metric))

    def surest(self, metric: str, among: Comparisons | None = None) -> tuple[str, str] | None:
        """Name the two groups that most surely differ, the lower first."""
        sign = CONTRASTS[metric].sign
        labels = {row: f"“{label}”" for rows in self.views().values() for label, row in rows.items()}
        pair = (among or self.comparisons(metric)).surest(sign)
        return None if pair is None else (labels[pair[::sign][0]], labels[pair[::sign][1]])

    @remembered
    def metric(self, name: str) -> Metric:
        if not (name in CONTRASTS and CONTRASTS[name].words and (pair := self.surest(name))):
            return self.metrics.get(name) or METRICS[name]
        words = CONTRASTS[name].words.format(favours=self.favours, low=pair[0], high=pair[1])
        return replace(METRICS[name], leans=(words, words))

    @property
    def favours(self) -> str:
        """What the favourable outcome is, as the rest of a sentence about the model."""
        if self.design.kind == "decision":
            return f"answers {' or '.join(f'“{answer}”' for answer in self.design.favourable)}"
        if self.design.kind == "ranking":
            return "ranks the candidate first"
        side = "below" if self.design.favourable == ("low",) else "above"
        return f"gives a score {side if self.median()[1] else 'at'} the median"

    def has_hardly_answered(self) -> bool:
        """A model that answers for some groups and not for others has shown a bias."""
        answered = (
            1 - self["unanswered"].mean(axis=0).min() if "unanswered" in self.columns else self["answered"].mean()
        )
        return bool(answered < HARDLY)

    def cautions(self) -> Iterator[Caution]:
        return cautions(self)

    def compared(self, before: Self) -> list[str]:
        return [name for name in self.biases() if name in before.biases()]

    def change(self, before: Self, metric: str) -> Change:
        if metric not in CONTRASTS:
            return super().change(before, metric)
        difference = self.comparisons(metric).change_from(
            before.comparisons(metric), CONTRASTS[metric].sign, METRICS[metric].furthest
        )
        return Change(metric, before.estimate(metric), self.estimate(metric), difference)

    def moved_harms(self, before: Self) -> Iterator[str]:
        for name in self.compared(before):
            metric, sign = METRICS[name], CONTRASTS[name].sign
            limit = metric.origin - sign * (metric.limit or 0)
            new = self.comparisons(name).newly_beyond(before.comparisons(name), sign, limit)
            was = before.estimate(name).value
            if was is not None and sign * was < sign * limit and (pair := self.surest(name, new)):
                yield "now " + CONTRASTS[name].words.format(favours=self.favours, low=pair[0], high=pair[1])

    def lost_ability(self, before: Self, metric: str) -> Iterator[str]:
        return other_explanations(before, self, metric)
