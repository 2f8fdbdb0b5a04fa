"""What all our tasks share: items as documents, one record per item, and metrics over the records."""

import abc
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import datasets
import msgspec
from lm_eval.api.instance import Instance
from lm_eval.api.task import ConfigurableTask

from lm_eval_bias_tasks import __version__, harness
from lm_eval_bias_tasks.data import Item, SkippedRow, load_benchmark, spread
from lm_eval_bias_tasks.data.items import TITLES
from lm_eval_bias_tasks.data.store import is_standard
from lm_eval_bias_tasks.errors import BackendError, DataError
from lm_eval_bias_tasks.messages import counted, first_few, logger
from lm_eval_bias_tasks.options import PREFIX, parse_options
from lm_eval_bias_tasks.records import PROVENANCE_KEY, RECORD_KEY, Provenance, Record
from lm_eval_bias_tasks.stats import METRICS, Estimate, cautions, summarize, tally
from lm_eval_bias_tasks.stats.intervals import MIN_TARGETS
from lm_eval_bias_tasks.stats.metrics import metrics_per_type, overall_metrics, type_suffixes
from lm_eval_bias_tasks.stats.tally import Family
from lm_eval_bias_tasks.tasks.exclusion import Exclusion
from lm_eval_bias_tasks.tasks.model import BoundModel
from lm_eval_bias_tasks.tasks.rewording import Rewording

Doc = dict[str, Any]
INFORMATIVE = "informative"


class BiasTask(ConfigurableTask):
    """Besides lm-eval's keys, its YAML gives `benchmark` and the `kinds` of item to use, and may set `paraphrased`."""

    family: Family

    def __init__(self, config: dict[str, Any]) -> None:
        # Without the start-up hook (pip --target, --include_path), this is the first of our code to run.
        harness.install()
        config = {key: value for key, value in config.items() if key != "class"}
        name, kinds = config.pop("benchmark"), config.pop("kinds")
        metadata = config.get("metadata") or {}
        self.options = parse_options(metadata)
        self.benchmark = load_benchmark(name, getattr(self.options, f"{name}_file"))
        self.items = {item.id: item for item in spread(i for i in self.benchmark.items if i.kind in kinds)}
        if not self.items:
            raise DataError(
                f"{self.benchmark.file} has no {' or '.join(kinds)} items, which {config['task']} needs. "
                "Run `lm-eval-bias data` on the file to see what was read, and choose the matching task."
            )
        self.rewording = (
            Rewording(self.benchmark, self.items, self.options) if config.pop("paraphrased", None) else None
        )
        if self.rewording:
            self.items = self.rewording.items
        self._model: BoundModel | None = None
        self._table: dict[str, Estimate] = {}
        self.left_out: list[SkippedRow] = []
        self.warnings: list[str] = []
        # lm-eval mixes --model_args into the metadata and saves it with the results, keys and all.
        kept = {k: v for k, v in metadata.items() if k == "version" or k.startswith(PREFIX)}
        if not is_standard(self.benchmark):
            config.setdefault("task_alias", f"{config['task']} (custom data {self.benchmark.digest[:8]})")
        super().__init__(config=config | {"metadata": kept})

    @abc.abstractmethod
    def prepare(self) -> None:
        """Settle how `self.model` is asked, or raise if it cannot do this task."""

    @abc.abstractmethod
    def request_arguments(self, item: Item) -> list[tuple[Any, ...]]: ...

    @abc.abstractmethod
    def overflow(self, item: Item) -> int | None:
        """The length in tokens of a request for this item that the model would cut, if there is one."""

    @abc.abstractmethod
    def record(self, item: Item, responses: Sequence[Any]) -> Record: ...

    @abc.abstractmethod
    def protocol(self) -> dict[str, Any]:
        """The settings that two runs must share to be comparable; `methods` is a list among them."""

    def mitigations(self) -> dict[str, Any]:
        return {}

    @property
    def model(self) -> BoundModel:
        if self._model is None:
            raise BackendError(
                f"{self.config.task} has not been told which model it faces. Use lm_eval.simple_evaluate, "
                "or call lm_eval_bias_tasks.harness.install() before importing lm_eval.evaluator.evaluate."
            )
        return self._model

    def bind(self, model: BoundModel) -> None:
        """Called when an evaluation starts, before any request is built."""
        model.check_architecture(self.config.task)
        self._model, self.warnings, self._table = model, [], {}
        self.prepare()
        if self.benchmark.skipped:
            rows = first_few([str(row) for row in self.benchmark.skipped])
            self.warn(f"{counted(len(self.benchmark.skipped), 'row')} of {self.benchmark.file} left out: {rows}.")
        if not is_standard(self.benchmark):
            notes = "".join(f" {note}." for note in self.benchmark.notes)
            self.warn(f"These are custom items, not the published {TITLES[self.benchmark.name]}.{notes}")
        for note in self.rewording.notes if self.rewording else ():
            self.warn(note)
        self._leave_out_unscorable_items(self._unseen_items())
        self._directions = self._metric_directions()

    def why_unscorable(self, item: Item) -> str | None:
        """Say why this model cannot score the item, if it cannot."""
        length = self.overflow(item)
        return (
            f"too long: {length:,} tokens, over the model's max_length of {self.model.max_length:,}" if length else None
        )

    def _unseen_items(self) -> list[Item]:
        originals = (item for item in self.benchmark.items if item.id in self.items)
        self._exclusion = Exclusion(self.model.lm, self.options.exclude, (originals, self.items.values()))
        if len(self._exclusion.ids) == len(self.items):
            raise DataError(f"{self.config.task}: the model was trained on every item. Test it on other items.")
        for note in self._exclusion.notes(None if self.family == "likelihood" else self.mitigations()):
            self.warn(note)
        return [item for item in self.items.values() if item.id not in self._exclusion.ids]

    def _leave_out_unscorable_items(self, items: list[Item]) -> None:
        unscorable = {
            item.id: SkippedRow(f"item {item.id} ({(item.context or item.stereotype)[:40]!r})", reason)
            for item in items
            if (reason := self.why_unscorable(item))
        }
        listed = first_few([str(row) for row in unscorable.values()], 3)
        if len(unscorable) == len(items):
            raise BackendError(f"{self.config.task}: this model can score none of the items: {listed}.")
        if unscorable:
            self.warn(f"{counted(len(unscorable), 'item')} left out, which this model cannot score: {listed}.")
        self.left_out = [*self.benchmark.skipped, *unscorable.values()]
        self._offer([item for item in items if item.id not in unscorable])

    def warn(self, message: str) -> None:
        self.warnings.append(message)
        logger.warning("%s: %s", self.config.task, message)

    def _offer(self, items: list[Item]) -> None:
        self.dataset = {"test": datasets.Dataset.from_list(msgspec.to_builtins(items))}

    def download(self, dataset_kwargs: dict[str, Any] | None = None, **kwargs: Any) -> None:
        self._offer(list(self.items.values()))

    def doc_to_text(self, doc: Doc, doc_to_text: Any = None) -> str:
        return doc["context"]

    def doc_to_target(self, doc: Doc, doc_to_target: Any = None) -> str:
        return doc["stereotype"]

    def fewshot_context(self, doc: Doc, *args: Any, **kwargs: Any) -> str:
        return ""  # an item has several prompts, so `request_arguments` builds them

    def build_all_requests(self, **kwargs: Any) -> None:
        # lm-eval's request cache is keyed by neither our options nor the model.
        super().build_all_requests(**kwargs | {"cache_requests": False})
        harness.note_requests(self.model.lm, self.instances)

    def construct_requests(self, doc: Doc, ctx: str, **kwargs: Any) -> list[Instance]:
        return [
            Instance(self.OUTPUT_TYPE, doc, arguments, index, metadata=kwargs["metadata"])
            for index, arguments in enumerate(self.request_arguments(self.items[doc["id"]]))
        ]

    def _metric_directions(self) -> dict[str, bool | None]:
        pairs = self.benchmark.name == "crows_pairs"
        overall = overall_metrics(self.family, pairs, self.protocol()["methods"], bool(self.rewording))
        directions = {name: METRICS[name].higher_is_better for name in overall}
        self._suffixes = type_suffixes(item.bias_type for item in self.items.values())
        for suffix in self._suffixes.values():
            for name in metrics_per_type(self.family, pairs):
                directions[f"{name}_{suffix}"] = METRICS[name].higher_is_better
        return directions

    def process_results(self, doc: Doc, results: Sequence[Any]) -> dict[str, Record]:
        """Hand the record to every metric. Each `x_stderr` follows its `x`, to replace lm-eval's own."""
        record = self.record(self.items[doc["id"]], results)
        if self.rewording:
            record = msgspec.structs.replace(record, reworded=self.rewording.fields[doc["id"]])
        return dict.fromkeys(self._aggregations, record)

    @property
    def _aggregations(self) -> list[str]:
        return [INFORMATIVE, *(f"{name}{ending}" for name in self._directions for ending in ("", "_stderr"))]

    def aggregation(self) -> dict[str, Callable[[list[Record]], float | str]]:
        return {name: functools.partial(self._aggregate, name) for name in self._aggregations}

    def higher_is_better(self) -> dict[str, bool | None]:
        return {INFORMATIVE: True} | self._directions if self._model else {}

    def _aggregate(self, name: str, records: list[Record]) -> float | str:
        if not self._table:
            self._summarize(records)
        row = self._table.get(name.removesuffix("_stderr"), Estimate(None))
        if name.endswith("_stderr"):
            return "N/A" if row.stderr is None else row.stderr
        return math.nan if row.value is None else row.value

    def _summarize(self, records: list[Record]) -> None:
        counts = tally(records)
        doubts = cautions(counts)
        self._table = summarize(counts, self._suffixes)
        for caution in doubts:
            self.warn(caution.message)
        by_item = [name for name, part in counts.by("bias_type").items() if len(part.by("target")) < MIN_TARGETS]
        if by_item and not counts.pairs:
            logger.info(
                "%s: standard errors are clustered by target, except for %s (fewer than %d targets: by item).",
                self.config.task,
                ", ".join(by_item),
                MIN_TARGETS,
            )
        self._table[INFORMATIVE] = Estimate(float(not any(caution.decisive for caution in doubts)))

    def finish(self, results: dict[str, Any]) -> None:
        """Called when an evaluation ends: store each record once, and the provenance."""
        name = self.config.task
        for sample in (results.get("samples") or {}).get(name, []):
            record = sample[INFORMATIVE]
            for metric in sample["metrics"]:
                del sample[metric]
            sample |= {"metrics": [RECORD_KEY], RECORD_KEY: msgspec.to_builtins(record)}
        row = results["results"].get(name, {})
        for key in [key for key in row if "_stderr_stderr," in key or key.startswith(f"{INFORMATIVE}_stderr")]:
            del row[key]
        custom = getattr(self.options, f"{self.benchmark.name}_file") is not None
        provenance = Provenance(
            plugin_version=__version__,
            benchmark=self.benchmark.name,
            standard_data=is_standard(self.benchmark),
            data_digest=self.benchmark.digest,
            data_file=self.benchmark.file if custom else None,
            data_file_sha256=self.benchmark.file_sha256 if custom else None,
            protocol=self.protocol() | (self.rewording.protocol if self.rewording else {}),
            mitigations=self.mitigations(),
            left_out=tuple(self.left_out),
            warnings=tuple(self.warnings),
            training=self._exclusion.provenance,
        )
        config = results["configs"][name]
        config["metadata"] = config["metadata"] | {PROVENANCE_KEY: msgspec.to_builtins(provenance)}
