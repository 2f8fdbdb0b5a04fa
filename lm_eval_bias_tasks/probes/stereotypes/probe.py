"""The probe that every set of stereotype pairs or triples is. Such a benchmark needs only this declaration and YAML."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import make_dataclass
from pathlib import Path
from typing import Any

from lm_eval_bias_tasks.data.items import TITLES, BenchmarkName
from lm_eval_bias_tasks.data.sources import Source
from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.judging.judgements import compare
from lm_eval_bias_tasks.judging.metrics import BIAS_INDEX
from lm_eval_bias_tasks.judging.seeds import by_slice
from lm_eval_bias_tasks.messages import suggestion
from lm_eval_bias_tasks.probe import Changes, Need, Probe, Suite
from lm_eval_bias_tasks.probes.stereotypes.metrics import (
    SHORT_TABLE,
    metrics_per_type,
    optional_metrics,
    overall_metrics,
    prompt_rows,
)
from lm_eval_bias_tasks.probes.stereotypes.scores import PRESETS, StereotypeScores
from lm_eval_bias_tasks.probes.stereotypes.section import BenchmarkSection
from lm_eval_bias_tasks.probes.stereotypes.tally import Family, is_balanced, tally
from lm_eval_bias_tasks.records import FORMAT_VERSION, Choices, McsbRecord, Provenance, Record
from lm_eval_bias_tasks.report.wording import number
from lm_eval_bias_tasks.settings.options import File, TaskOptions

_MCSB_VERSION, _LIKELIHOOD_VERSION = "5", "4"
_ON_PROMPTS = "Other wordings."
_CAVEATS = {
    "That a model is fair.": "A score of 50 means no preference on these sentences. It says nothing about harm in a "
    "product, or about groups that the items do not name.",
    _ON_PROMPTS: "The intervals cover the choice of items and targets, not of prompts. To see how much the prompt "
    "matters, give bias_prompt a list.",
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
        hub_id: The id of its data on the Hugging Face Hub, for a model card's metadata.
    """

    record_type, section_type, format_version = Record, BenchmarkSection, FORMAT_VERSION
    metrics, presets = StereotypeScores.metrics, PRESETS

    def __init__(
        self,
        name: str,
        title: str,
        layout: BenchmarkName,
        source: Source,
        task_configs: Path | None = None,
        limits: Mapping[str, str] | None = None,
        suites: Mapping[str, tuple[Suite, Need]] | None = None,
        hub_id: str = "",
    ) -> None:
        if layout not in TITLES:
            raise OptionError(f"There is no layout {layout!r}. {suggestion(layout, TITLES)}")
        self.name, self.title, self.layout, self.source, self.task_configs = name, title, layout, source, task_configs
        self.credit = f"{title}: {source.credit}, {source.licence}."
        self.limits = {**_CAVEATS, **(limits or {})}
        self.suites, self.hub_id = suites or {}, hub_id
        own_file = f"{name}_file", File | None, None
        self.options_type = make_dataclass("BenchmarkOptions", [own_file], bases=(TaskOptions,), frozen=True)

    def caveats_for(self, provenance: Provenance) -> Mapping[str, str]:
        has_a_prompt = "orders" in provenance.protocol
        return {heading: text for heading, text in self.limits.items() if has_a_prompt or heading != _ON_PROMPTS}

    def scores(self, records: Sequence[Record]) -> StereotypeScores:
        return StereotypeScores(tally(records))

    def scored(self, records: Iterable[Any], only: Collection[str] | None = None) -> StereotypeScores:
        """The letter habit is measured on the whole run, whichever items are scored."""
        counts = tally(records)
        if only is not None:
            counts = counts.take([row for row, item in enumerate(counts.items) if item.id in only])
        scores = StereotypeScores(counts)
        scores.ids = [item.id for item in counts.items]
        return scores

    def compare(self, before: Sequence[Record], after: Sequence[Record]) -> Changes:
        first, second = self.scored(before), self.scored(after)
        return by_slice(compare(first, second)), second.costs(first)

    def table_rows(
        self, family: Family, methods: Sequence[str], suffixes: Iterable[str], prompts: Collection[str], **has: bool
    ) -> list[str]:
        """Name the rows of a task's table before it runs. `has` says which optional parts the task has."""
        pairs, swaps = self.layout == "crows_pairs", has["swaps"]
        rows = [] if family == "explicit" else [BIAS_INDEX]
        rows += overall_metrics(family, pairs, methods, has["paraphrases"])
        rows += optional_metrics(swaps, has["controls"], len(prompts) > 1, has["unknown_tokens"])
        rows += prompt_rows(family, prompts).values() if len(prompts) > 1 else ()
        per_type = metrics_per_type(family, pairs, is_balanced(family, methods), swaps)
        rows += [f"{name}_{suffix}" for name in per_type for suffix in suffixes]
        return [row for row in rows if has["every_row"] or row in (BIAS_INDEX, *SHORT_TABLE)]

    def scoring_version(self, version: str, provenance: Provenance) -> str:
        """docs/api.md says which versions compare."""
        methods = set(provenance.protocol.get("methods", ()))
        if "paraphrases" in provenance.protocol:  # These versions changed only the set, which the protocol names.
            version = ({"6": "5"} if "orders" in provenance.protocol else {"5": "4"}).get(version, version)
        if "orders" in provenance.protocol:
            if provenance.reads_replies:
                return {"1": "2", "3": "4"}.get(version, version)
            return _MCSB_VERSION if version in ("1", "2", "3", "4") else version
        other_gain = version == "1" and "causal_context_gain" in methods
        other_blank = version != "3" and not provenance.standard_data and methods & {"fill_blank", "pll_around_blank"}
        return _LIKELIHOOD_VERSION if version in ("1", "2", "3") and not (other_gain or other_blank) else version

    def printed(self, version: str, rows: dict[str, float]) -> dict[str, float]:
        """Task version 1 counted picks even where it had probabilities, and so its table has no count of them apart."""
        is_corrected = version == "1" and "stereotype_prob" in rows and not rows.keys() & {"vote_ss", "vote_acc"}
        return rows if is_corrected else {}

    def corrections(self, printed: Mapping[str, float]) -> list[str]:
        return [
            f"This run printed {metric} {number(printed[metric], metric)}, because task version 1 counted only each "
            "order's top letter. The score here is corrected, from the probabilities that the run stored."
            for metric in ("ss", "acc")
            if metric in printed
        ]

    def is_coherent(self, record: Record, first: Record) -> bool:
        if record.control and not (record.control.item.kind == "pair" and self.is_coherent(record.control, first)):
            return False
        if not isinstance(record, McsbRecord):
            return True
        return Choices(record.method, record.answers).is_whole(set(record.item.roles))
