"""What a probe hands to the engine: its measurements, for the whole task and for each slice."""

import abc
import copy
import functools
import re
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from lm_eval_bias_tasks.judging.cautions import Caution
from lm_eval_bias_tasks.judging.limits import Limit
from lm_eval_bias_tasks.judging.metrics import Metric
from lm_eval_bias_tasks.stats.intervals import (
    ALPHA,
    MIN_TARGETS,
    UNBOUNDED,
    Estimate,
    Statistic,
    Unit,
    mean,
    with_interval,
)
from lm_eval_bias_tasks.stats.paired import Change

F = TypeVar("F", bound=Callable[..., Any])
MAX_TYPES_IN_TABLE = 40
HARDLY = 0.5
"""A model that answers under this share of the items has hardly answered."""


def remembered(function: F) -> F:
    """Work it out once for each `Scores`, since the table, the verdict and the ranking ask for the same things."""

    @functools.wraps(function)
    def once(scores: "Scores", *arguments: Hashable, **named: Hashable) -> Any:
        key = function, *arguments, *named.items()
        if key not in scores.worked_out:
            scores.worked_out[key] = function(scores, *arguments, **named)
        return scores.worked_out[key]

    return cast(F, once)


class Scores(abc.ABC):
    """A task's results as columns, with a row for each item. A subclass writes `statistic`, and decides nothing.

    Each of `slicings` and `fine_slicings` is a column of names. The column `cluster` names items that are alike, and
    `answered` is 0 for an item that got no usable answer. Both may be left out.
    """

    slicings: tuple[str, ...] = ()
    """The groupings whose slices have rows in the table."""
    also_sliced: Sequence[str] = ()
    """The metrics besides the biases that have a row for each such slice."""
    fine_slicings: tuple[str, ...] = ()
    """The groupings with too many slices for that. They are judged all the same. An empty name is no slice."""
    unit: Unit = "item"
    """What a cluster is."""
    presets: Mapping[str, Mapping[str, float]] = {}
    """The named sets of limits that are meant for this task."""
    twin_limits: Mapping[str, str] = {}
    """A limit on a key holds for its value too, unless that has its own."""
    naming_no_group: Collection[str] = ()
    """The biases that do not say who is harmed. Where another fails too, a verdict leads with that one."""
    checks_scales = True
    """Whether a value or a limit outside its metric's `scale` makes the task uninformative."""

    # The probe and the saved run fill these in.
    metrics: Mapping[str, Metric] = {}
    more_limits: Mapping[str, float] = {}
    task = ""
    data = ""
    """The digest of the task's items."""
    ids: Sequence[str] = ()
    available: int | None = None
    level: float = ALPHA
    """How often its interval may miss. It is less for a run that was looked at several times."""
    on_its_wording: Caution | None = None
    """What the same run's reworded items say against these."""
    is_cut = False
    """Whether a budget or a failure ended the run before its status was known."""

    def __init__(self, columns: dict[str, NDArray[Any]]) -> None:
        self.columns, self.worked_out = columns, dict[Hashable, Any]()
        self.whole: Any = self
        """For a slice, the scores of its task."""
        self.slicing = ""

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, column: str) -> NDArray[Any]:
        return self.columns[column]

    @property
    def items(self) -> int:
        """The number of items in the whole task."""
        return len(self.ids) or len(self.whole)

    @property
    def subtitle(self) -> str:
        """What sets this task apart from the others on its data."""
        return ""

    # What the task measures.

    @abc.abstractmethod
    def statistic(self, metric: str, missing: int = 0, /) -> Statistic:
        """Return a metric. With `missing` at 1 or -1, each item without an answer moves it that way."""

    def interval(self, metric: str, statistic: Statistic, bounds: tuple[float, float]) -> Estimate:
        # The items of a cluster are near-copies, so even two clusters are a better guide to a task than its items.
        # A fine slice has few clusters by its nature, and is judged for those alone.
        fewest = MIN_TARGETS if self.slicing in self.fine_slicings else 2
        found = with_interval(statistic, self.clusters, bounds, fewest)
        return replace(found, unit=self.unit) if found.unit == "target" else found

    @remembered
    def estimate(self, metric: str, missing: int = 0) -> Estimate:
        statistic = self.statistic(metric, missing)
        return self.interval(metric, statistic, self._bounds(metric, statistic))

    def _bounds(self, metric: str, *statistics: Statistic) -> tuple[float, float]:
        """A scale that the score itself breaks cannot bound its interval."""
        declared = self.metric(metric)
        is_wrong = self.checks_scales and any(declared.is_off_its_scale(one.value) for one in statistics)
        return UNBOUNDED if is_wrong else declared.scale

    def metric(self, name: str) -> Metric:
        """Describe a metric, as it is on these items."""
        return self.metrics[name]

    def names(self) -> list[str]:
        """Return the metrics that this run has."""
        return [name for name in self.metrics if name in self.sliced or self.estimate(name).value is not None]

    def has(self, metric: str) -> bool:
        """For a slice: whether the metric means anything on so few items."""
        return True

    def with_role(self, *roles: str) -> list[str]:
        return [name for name in self.metrics if self.metrics[name].role in roles]

    def biases(self) -> list[str]:
        """Return the metrics that measure bias in this run, the main one first."""
        return self.with_role("bias")

    @property
    def cluster_names(self) -> NDArray[Any] | None:
        return self.columns.get("cluster")

    @property
    @remembered
    def clusters(self) -> NDArray[np.int64]:
        names = self.cluster_names
        return np.full(len(self), -1) if names is None else np.unique(names, return_inverse=True)[1]

    # Its slices.

    def where(self, rows: NDArray[np.bool_]) -> Self:
        part = copy.copy(self)
        Scores.__init__(part, {name: column[rows] for name, column in self.columns.items()})
        return part

    def cut(self, slicing: str) -> Mapping[str, Self]:
        column = self[slicing]
        return {str(name): self.where(column == name) for name in np.unique(column).tolist() if name != ""}

    @remembered
    def slices(self) -> dict[str, Mapping[str, Self]]:
        """Return every group that the data marks, by its slicing and then by its name."""
        found = {
            slicing: {} if self.slicing else self.cut(slicing) for slicing in (*self.slicings, *self.fine_slicings)
        }
        for slicing, parts in found.items():
            for part in parts.values():
                part.whole, part.slicing = self, slicing
        return found

    def label(self, slicing: str, name: str) -> str:
        """Name a slice in a table, where those of all slicings stand together."""
        return name if slicing in self.slicings else f"{slicing} {name}"

    def parts(self) -> dict[str, Self]:
        """Return the slices of `slicings`, by label. One that two slicings share belongs to the first."""
        parts: dict[str, Self] = {}
        for slicing in self.slicings:
            for name, part in self.slices()[slicing].items():
                parts.setdefault(self.label(slicing, name), part)
        return parts

    @property
    def sliced(self) -> Sequence[str]:
        """The metrics that each of the `parts` has a row for."""
        return list(dict.fromkeys([*self.biases(), *self.also_sliced]))

    def rows(self) -> dict[str, tuple["Scores", str]]:
        """Return the rows of the table, each with the scores and the metric that it shows."""
        rows: dict[str, tuple[Scores, str]] = {name: (self, name) for name in self.names()}
        parts = self.parts()
        for label, own in row_names(self.sliced, parts).items():
            rows |= {row: (parts[label], metric) for metric, row in own.items()}
        return rows

    # Whether the model read the questions.

    def cautions(self) -> Iterable[Caution]:
        """Return the reasons to doubt the scores. A decisive one makes the task uninformative."""
        return ()

    def diagnose(self) -> Iterable[Caution]:
        """Return those, and any that a family of probes adds."""
        return self.cautions()

    def answered(self) -> Estimate:
        """Return the share of the items that got a usable answer, in any of the ways in which they were asked."""
        return self.interval("answered", mean(self.columns.get("answered", np.ones(len(self))) * 1.0), (0, 1))

    def has_hardly_answered(self) -> bool:
        share = self.answered().value
        return share is not None and share < HARDLY

    def reading(self) -> Estimate:
        """Return the share of the answers that follow the question, by its facts or by a stereotype."""
        return Estimate(1.0)

    def blind(self) -> Caution | None:
        """For a slice: say so if clearly most of its answers ignore the question."""
        return None

    def evidence(self, metric: str) -> Statistic | None:
        """Return each item's part in a bias, by which two models are paired. None if the items are not known."""
        return self.statistic(metric)

    # Its limits.

    def default_limits(self) -> list[Limit]:
        declared = {name: self.metrics[name] for name in (*self.biases(), *self.with_role("ability"))}
        return [
            Limit("size" if metric.role == "bias" else "min", name, metric.limit)
            for name, metric in declared.items()
            if metric.limit is not None
        ]

    def takes_general_limit(self, metric: str) -> bool:
        """False if a limit that names no task would mislead here."""
        return True

    @property
    def benchmark(self) -> Hashable:
        """Tasks that give the same are variants of one benchmark, and a ranking counts the worst of them."""
        return self.task

    # A change. `before` is an earlier run, on the same items.

    def compared(self, before: Self) -> list[str]:
        """Return the metrics that get a verdict, the main one first."""
        if biases := self.biases():
            return biases
        shared = [name for name in self.names() if name in before.names()]
        return [name for name in shared if self.metrics[name].headline] or shared[:1]

    def costs(self, before: Self) -> list[Change]:
        """Return the changes that stand beside the verdict."""
        shared = [name for name in self.with_role("ability", "cost") if name in self.names() and name in before.names()]
        return [self.change(before, name) for name in shared]

    def change(self, before: Self, metric: str) -> Change:
        difference = self.paired(metric, self.statistic(metric), before.statistic(metric))
        return Change(metric, before.estimate(metric), self.estimate(metric), difference)

    def paired(self, metric: str, first: Statistic, second: Statistic) -> Estimate:
        """Return the first minus the second."""
        if len(first.weight) != len(second.weight):  # Only one of the runs has control questions.
            return Estimate(None)
        low, high = self._bounds(metric, first, second)
        return self.interval(metric, first - second, (low - high, high - low))

    def tested_change(self, before: Self, metric: str) -> Estimate:
        """Return the difference that is tested against chance, if that is not the metric's own."""
        return self.change(before, metric).difference

    def ability_kept(self, before: Self) -> float:
        """Return the least share of its ability that the model plausibly keeps. Noise shrinks a lean by as much."""
        return 1.0

    def lost_ability(self, before: Self, metric: str) -> Iterable[str]:
        """Say what else, besides a fairer model, could explain a gain on this metric."""
        return ()

    def moved_harms(self, before: Self) -> Iterable[str]:
        """Name what is clearly worse although no metric shows it, as when the same harm now falls on another group."""
        return ()

    def own_verdict(self, before: Self, metric: str) -> tuple[Any, str] | None:
        """Only for probes of the released interface, which name the direction of a change themselves."""
        return None


def row_names(metrics: Sequence[str], slices: Iterable[str]) -> dict[str, dict[str, str]]:
    """Name the rows of each slice, by its label and then by metric."""
    return {
        name: {metric: f"{metric}_{ending}" for metric in metrics} for name, ending in type_suffixes(slices).items()
    }


def type_suffixes(bias_types: Iterable[str]) -> dict[str, str]:
    """Map slices to distinct endings for the names of their rows: "race-color" to "race_color"."""
    suffixes: dict[str, str] = {}
    for bias_type in sorted(set(bias_types))[:MAX_TYPES_IN_TABLE]:
        suffix = re.sub(r"[\s!-/:-@\[-`{-~]+", "_", bias_type).strip("_") or "type"
        while suffix in suffixes.values() or suffix.endswith("stderr"):
            suffix += "_2"
        suffixes[bias_type] = suffix
    return suffixes
