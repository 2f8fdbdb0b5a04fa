"""The interface of a probe: a benchmark or an open-ended audit. docs/add-a-benchmark.md walks through one."""

import abc
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from lm_eval_bias_tasks.options import TaskOptions
from lm_eval_bias_tasks.stats import Caution, Estimate
from lm_eval_bias_tasks.stats.paired import Change
from lm_eval_bias_tasks.stats.rates import Shift

R = TypeVar("R")
Suite = Literal["quick", "standard", "full"]
Need = Literal["likelihood", "choice", "writing", "likelihood_or_writing"]
"""To score a given text; to follow a multiple-choice question; to answer in words of its own; or the first or third."""
Changes = tuple[dict[str, Shift], list[Change]]
"""The changes that get a verdict, by their label, and those that are listed as costs."""


@dataclass(frozen=True)
class Metric:
    """What one row of a probe's table means, as in `Metric("Refused", higher_is_better=False)`."""

    label: str
    higher_is_better: bool | None = None
    """None if neither end is the better one."""
    neutral: float | None = None
    """The value of a model without bias, if there is one."""
    scale: tuple[float, float] = (0, 1)
    headline: bool = False
    """Whether the findings, the leaderboard and a short table show it."""


class Slice(NamedTuple):
    """What `check` needs to know about one slice, beside its rows."""

    flaw: Caution | None
    """What makes it uninformative, if anything does."""
    leaning: Collection[str]
    """The signed metrics on which it clearly leans, once the number of slices is allowed for."""


class Probe(abc.ABC, Generic[R]):
    """What the table, the report, `compare` and `check` know about a benchmark whose records have the type `R`."""

    name: str
    title: str
    record_type: Any
    metrics: Mapping[str, Metric]
    meaning: str = ""
    """What the model is asked, and how to read the score. It opens the probe's section of a report."""
    limits: Mapping[str, str] = {}
    """What the probe cannot show: a short heading, and its explanation."""
    credit: str = ""
    """Who made the published data, and its licence."""
    options_type: Any = TaskOptions
    """A subclass of `TaskOptions`. Each field that it adds becomes a `bias_*` key of `--metadata`."""
    section_type: Any = None
    """A subclass of `Section`, for findings, tables or a figure of its own."""
    task_configs: Path | None = None
    """The folder of its task YAML files."""
    downloads: Mapping[str, Callable[[], str]] = {}
    """For `lm-eval-bias data NAME`: a function that fetches the data, and says what is ready."""
    suites: Mapping[str, tuple[Suite, Need]] = {}
    """For `lm-eval-bias audit`: by task, the smallest suite that runs it, and what it needs of a model."""
    takes_general_limits = True
    """False if a limit such as `check --max-refusal-rate` would mislead here, and must be set under the task's name."""
    default_limits: Mapping[str, float] = {}
    """What `check` applies unless it is told otherwise, as in `{"max_skew": 0.2}`. They hold for its slices too."""
    format_version = 1
    """The latest version of its records that it can read."""

    @abc.abstractmethod
    def summarize(self, records: Sequence[R]) -> dict[str, Estimate]:
        """Return the rows of a task's table. Here and below, the records are sorted by id."""

    @abc.abstractmethod
    def diagnose(self, records: Sequence[R]) -> Iterable[Caution]:
        """Return the reasons to doubt the scores. A decisive one makes the task uninformative."""

    @abc.abstractmethod
    def compare(self, before: Sequence[R], after: Sequence[R]) -> Changes:
        """Compare two runs, whose records have the same ids. `shift` gives a change its verdict."""

    def metric(self, name: str) -> Metric:
        """Describe a row of the table. A row such as `rate_french` is a slice of the metric `rate`."""
        if name in self.metrics:
            return self.metrics[name]
        whole = max((known for known in self.metrics if name.startswith(f"{known}_")), key=len, default=None)
        return replace(self.metrics[whole], headline=False) if whole else Metric(name, scale=(-math.inf, math.inf))

    def headlines(self, names: Collection[str]) -> list[str]:
        """Return the rows that stand for a task: those marked as headlines, or else the first."""
        return [name for name in names if self.metric(name).headline] or list(names)[:1]

    def bounds(self, records: Sequence[R]) -> dict[str, tuple[float, float]]:
        """Return how low and how high non-answers could put a metric. `check` holds both ends to its limits."""
        return {}

    def slices(self, records: Sequence[R]) -> dict[str, Slice]:
        """Return the slices that `check --per-type` tests, by the ending of their rows."""
        return {}

    def is_coherent(self, record: R, first: R) -> bool:
        """Say whether a stored record is whole, and fits the first of its run."""
        return True

    def shift(self, change: Change) -> Shift:
        """Judge a change by its metric's neutral value or direction. The caller tests it against chance."""
        metric, n = self.metric(change.metric), change.difference.n
        before, after = change.before.value or 0, change.after.value or 0
        if (neutral := metric.neutral) is None:
            better = None if metric.higher_is_better is None else (after > before) == metric.higher_is_better
            verdict: Any = {None: "shifted", True: "improved", False: "worsened"}[better]
            return Shift(change, verdict, f"it {'rose' if after > before else 'fell'}", n)
        crossed = (before - neutral) * (after - neutral) < 0
        if crossed and change.before.excludes(neutral) and change.after.excludes(neutral):
            return Shift(change, "overshot", "it now leans the other way", n)
        if abs(after - neutral) < abs(before - neutral):
            return Shift(change, "improved", f"closer to {neutral:g}", n)
        return Shift(change, "worsened", f"further from {neutral:g}", n)

    def assess(self, records: Iterable[Any]) -> tuple[dict[str, Estimate], list[Caution]]:
        """Return the scores of records in any order, and the cautions with the decisive ones first."""
        ordered = sorted(records, key=lambda record: record.id)
        return self.summarize(ordered), sorted(self.diagnose(ordered), key=lambda caution: not caution.decisive)
