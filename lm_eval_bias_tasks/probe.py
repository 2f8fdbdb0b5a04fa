"""The interface of a probe: a benchmark or an open-ended test. docs/add-a-benchmark.md walks through one."""

import abc
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

from lm_eval_bias_tasks._compat import moved, table_probe
from lm_eval_bias_tasks.data.file_kinds import FileKind
from lm_eval_bias_tasks.judging.assessment import cautions_of
from lm_eval_bias_tasks.judging.cautions import Caution
from lm_eval_bias_tasks.judging.index import table_of
from lm_eval_bias_tasks.judging.judgements import Judgement, by_row, compare, direction
from lm_eval_bias_tasks.judging.metrics import BIAS_INDEX, INDEX_METRIC
from lm_eval_bias_tasks.judging.metrics import Metric as Metric
from lm_eval_bias_tasks.judging.scores import Scores
from lm_eval_bias_tasks.records import Provenance
from lm_eval_bias_tasks.settings.options import TaskOptions
from lm_eval_bias_tasks.stats.intervals import UNBOUNDED, Estimate
from lm_eval_bias_tasks.stats.paired import Change

R = TypeVar("R")
Suite = Literal["quick", "standard", "full"]
Need = Literal["likelihood", "choice", "writing", "likelihood_or_writing"]
"""To score a given text; to follow a multiple-choice question; to answer in words of its own; or the first or third."""
Changes = tuple[dict[str, Judgement], list[Change]]
"""The changes that get a verdict, by their row, and those that are listed as costs."""


class Probe(abc.ABC, Generic[R]):
    """A benchmark whose records have the type `R`. It declares its `metrics` and writes `scores`: the engine judges."""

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
    hub_id: str = ""
    """The id of that data on the Hugging Face Hub, for a model card's metadata."""
    options_type: Any = TaskOptions
    """A subclass of `TaskOptions`. Each field that it adds becomes a `bias_*` key of `--metadata`."""
    section_type: Any = None
    """A subclass of `Section`, for findings, tables or a figure of its own."""
    task_configs: Path | None = None
    """The folder of its task YAML files."""
    downloads: Mapping[str, Callable[[], str]] = {}
    """For `lm-eval-bias data NAME`: a function that fetches the data, and says what is ready."""
    file_kind: FileKind | None = None
    """For `lm-eval-bias data FILE` and `bias_columns`: the table that it takes from users."""
    suites: Mapping[str, tuple[Suite, Need]] = {}
    """For `lm-eval-bias audit`: by task, the smallest suite that runs it, and what it needs of a model."""
    presets: Mapping[str, Mapping[str, float]] = {}
    """Named sets of limits, for `check --preset`. A task's `Scores` say which are meant for it."""
    format_version = 1
    """The latest version of its records that it can read."""
    rescored_versions: Mapping[str, str] = {}
    """Earlier versions of its tasks that stored the same records as a later one, so that their runs compare."""
    reread_versions: Mapping[str, str] = {}
    """The same for versions that differ only in how written replies are read. It applies to runs that have none."""
    takes_general_limits = True
    """False if a limit such as `check --max-refusal-rate` would mislead here, and must be set under the task's name."""
    default_limits: Mapping[str, float] = {}
    """The released way to give a `Metric` its limit, as in `{"max_skew": 0.2}`."""

    def scores(self, records: Sequence[R]) -> Scores:
        """Turn a task's records, which are sorted by id, into scores."""
        raise NotImplementedError(f"The probe {self.name} needs a method `scores`.")

    def is_coherent(self, record: R, first: R) -> bool:
        """Say whether a stored record is whole, and fits the first of its run."""
        return True

    def caveats_for(self, provenance: Provenance) -> Mapping[str, str]:
        """Return those of `limits` that bear on a task that was asked in this way."""
        return self.limits

    def files_behind(self, options: Any) -> list[Path]:
        """Return the files that the options name only through another file. An audit runs again if one changes."""
        return []

    def metric(self, name: str) -> Metric:
        """Describe a row of the table. A row such as `rate_french` is a slice of the metric `rate`."""
        if name in self.metrics:
            return table_probe.with_default_limit(name, self.metrics[name], self.default_limits)
        if name == BIAS_INDEX:
            return INDEX_METRIC
        whole = max((known for known in self.metrics if name.startswith(f"{known}_")), key=len, default=None)
        return replace(self.metric(whole), headline=False) if whole else Metric(name, scale=UNBOUNDED)

    def headlines(self, names: Collection[str]) -> list[str]:
        """Return the rows that stand for a task: those marked as headlines, or else the first."""
        return [name for name in names if self.metric(name).headline] or list(names)[:1]

    @property
    def main_biases(self) -> list[str]:
        return self.headlines([name for name in self.metrics if self.metric(name).role == "bias"])

    @property
    def measures_bias(self) -> bool:
        return any(metric.role == "bias" and metric.limit for metric in map(self.metric, self.metrics))

    def scoring_version(self, version: str, provenance: Provenance) -> str:
        """Return the latest version of a task that would have stored the same records."""
        if version in self.reread_versions and not provenance.reads_replies:
            return self.reread_versions[version]
        return self.rescored_versions.get(version, version)

    def printed(self, version: str, rows: dict[str, float]) -> dict[str, float]:
        """Return the `rows` that lm_eval printed for a run, if today's rules correct them."""
        return {}

    def corrections(self, printed: Mapping[str, float]) -> list[str]:
        """Say what such a run printed."""
        return []

    # The rest follows from `scores`.

    def scored(self, records: Iterable[Any], only: Collection[str] | None = None) -> Scores:
        """Return the scores of records in any order, as the engine takes them. `only` picks items by their ids."""
        ordered = sorted((one for one in records if only is None or one.id in only), key=lambda record: record.id)
        scores = table_probe.TableScores(self, ordered) if self._writes_its_table() else self.scores(ordered)
        scores.metrics = scores.metrics or {name: self.metric(name) for name in self.metrics}
        scores.ids, scores.more_limits = [record.id for record in ordered], self.default_limits
        return scores

    def _writes_its_table(self) -> bool:
        """A probe of the released interface has `summarize`, `diagnose` and `compare` in place of `scores`."""
        own = [vars(base) for base in type(self).__mro__ if base is not Probe]
        has_scores = any("scores" in names and "summarize" not in names for names in own)
        return not has_scores and any("summarize" in names for names in own)

    def assess(self, records: Iterable[Any]) -> tuple[dict[str, Estimate], list[Caution]]:
        """Return the table of records in any order, and the cautions with the decisive ones first."""
        scores = self.scored(records)
        return table_of(scores), cautions_of(scores)

    def summarize(self, records: Sequence[R]) -> dict[str, Estimate]:
        """Return the rows of a task's table."""
        return table_of(self.scored(records))

    def diagnose(self, records: Sequence[R]) -> Iterable[Caution]:
        """Return the reasons to doubt the scores."""
        return () if self._writes_its_table() else cautions_of(self.scored(records))

    def compare(self, before: Sequence[R], after: Sequence[R]) -> Changes:
        """Judge the change between two runs of one task, whose records have the same ids."""
        if self._writes_its_table():
            return {}, []
        first, second = self.scored(before), self.scored(after)
        return by_row(compare(first, second), second), second.costs(first)

    def bounds(self, records: Sequence[R]) -> dict[str, tuple[float, float]]:
        """Return how low and how high non-answers could put each bias."""
        return {} if self._writes_its_table() else table_probe.bounds_of(self.scored(records))

    def slices(self, records: Sequence[R]) -> dict[str, table_probe.Slice]:
        """Return what is known of each slice that has rows in the table, by the ending of those."""
        return {} if self._writes_its_table() else table_probe.slices_of(self.scored(records))

    def shift(self, change: Change) -> Judgement:
        """Name a change by its metric's neutral value or direction. The caller tests it against chance."""
        verdict, reason = direction(change, self.metric(change.metric), change.difference)
        return Judgement(change, verdict, reason, None, change.difference.n)


moved.keep(__name__)
