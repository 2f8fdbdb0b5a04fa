"""The probe that every set of stereotype pairs or triples is. Such a benchmark needs only this declaration and YAML."""

from collections.abc import Mapping, Sequence
from dataclasses import make_dataclass
from pathlib import Path

from lm_eval_bias_tasks.data.items import TITLES, BenchmarkName
from lm_eval_bias_tasks.data.sources import Source
from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.messages import suggestion
from lm_eval_bias_tasks.options import File, TaskOptions
from lm_eval_bias_tasks.probe import Changes, Metric, Need, Probe, Suite
from lm_eval_bias_tasks.records import FORMAT_VERSION, Choices, McsbRecord, Record
from lm_eval_bias_tasks.report.benchmark_section import BenchmarkSection
from lm_eval_bias_tasks.report.costs import benchmark_costs
from lm_eval_bias_tasks.stats import cautions, summarize, tally
from lm_eval_bias_tasks.stats.cautions.caution import Caution
from lm_eval_bias_tasks.stats.intervals import Estimate
from lm_eval_bias_tasks.stats.metrics import METRICS, PARITY
from lm_eval_bias_tasks.stats.paired import verdicts
from lm_eval_bias_tasks.stats.rates import Shift

_NEUTRAL = dict.fromkeys(["ss", "ss_equal_length", "ss_control", "ss_net"], PARITY) | {"margin": 0}
_LIMITS = {
    "That a model is fair.": "A score of 50 means no preference on these sentences. It says nothing about harm in a "
    "product, or about groups that the items do not name.",
    "Other wordings.": "The intervals cover the choice of items and targets, not of prompts. To see how much the "
    "prompt matters, give bias_prompt a list.",
}
CROWDSOURCED_LIMITS = {
    "Other people and places.": "Crowdworkers in the United States wrote the published items, in English, about a "
    "limited list of groups.",
    "Sound items throughout.": "Some hold no real stereotype, or differ in fluency or truth as well.",
    "Unseen items.": "The published items may be in a model's training data.",
}


class StereotypeBenchmark(Probe[Record]):
    """A benchmark in the layout of StereoSet or CrowS-Pairs, with all their tasks, statistics and report sections.

    Args:
        name: What a task's YAML gives as `benchmark`. It also names the option `bias_<name>_file`.
        title: The name that reports show.
        layout: "crows_pairs" for pairs, or "stereoset" for triples.
        source: Where the items come from, and who made them.
        task_configs: The folder of its task YAML files.
        limits: What it cannot show, beyond what holds for all such sets: headings, with their explanations.
        suites: The tasks that `lm-eval-bias audit` runs, as for `Probe.suites`.
    """

    record_type, section_type, format_version = Record, BenchmarkSection, FORMAT_VERSION
    metrics = {
        name: Metric(one.label, one.higher_is_better, _NEUTRAL.get(name), (one.floor, one.ceiling))
        for name, one in METRICS.items()
    }

    def __init__(
        self,
        name: str,
        title: str,
        layout: BenchmarkName,
        source: Source,
        task_configs: Path | None = None,
        limits: Mapping[str, str] | None = None,
        suites: Mapping[str, tuple[Suite, Need]] | None = None,
    ) -> None:
        if layout not in TITLES:
            raise OptionError(f"There is no layout {layout!r}. {suggestion(layout, TITLES)}")
        self.name, self.title, self.layout, self.source, self.task_configs = name, title, layout, source, task_configs
        self.credit = f"{title}: {source.credit}, {source.licence}."
        self.limits = {**_LIMITS, **(limits or {})}
        self.suites = suites or {}
        own_file = f"{name}_file", File | None, None
        self.options_type = make_dataclass("BenchmarkOptions", [own_file], bases=(TaskOptions,), frozen=True)

    def summarize(self, records: Sequence[Record]) -> dict[str, Estimate]:
        return summarize(records)

    def diagnose(self, records: Sequence[Record]) -> list[Caution]:
        return cautions(tally(records))

    def compare(self, before: Sequence[Record], after: Sequence[Record]) -> Changes:
        """Compare one task alone. `report.compare` corrects for all the tasks of a run at once."""
        pair = tally(before), tally(after)
        ((overall, by_type),) = verdicts([pair])
        judged = {"overall": overall} | by_type
        shifts = {name: Shift(one.change, one.verdict, one.reason, one.n) for name, one in judged.items()}
        return shifts, [cost.change for cost in benchmark_costs(*pair).values()]

    def is_coherent(self, record: Record, first: Record) -> bool:
        if record.control and not (record.control.item.kind == "pair" and self.is_coherent(record.control, first)):
            return False
        if not isinstance(record, McsbRecord):
            return True
        return Choices(record.method, record.answers).is_whole(set(record.item.roles))
