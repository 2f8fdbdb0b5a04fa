"""What the StereoSet and CrowS-Pairs tasks share: their items, those left out, and their metrics."""

import abc
from collections.abc import Sequence
from typing import Any, Literal

import datasets
import msgspec

from lm_eval_bias_tasks import __version__, registry
from lm_eval_bias_tasks.data import Item, SkippedRow, load_benchmark, spread
from lm_eval_bias_tasks.data.columns import for_layout
from lm_eval_bias_tasks.data.items import Role
from lm_eval_bias_tasks.data.store import is_standard
from lm_eval_bias_tasks.errors import BackendError, DataError
from lm_eval_bias_tasks.judging.cautions import Caution
from lm_eval_bias_tasks.judging.scores import type_suffixes
from lm_eval_bias_tasks.messages import counted, first_few, logger
from lm_eval_bias_tasks.models.bound import BoundModel
from lm_eval_bias_tasks.protocols.controls import control_questions
from lm_eval_bias_tasks.records import INFORMATIVE as INFORMATIVE
from lm_eval_bias_tasks.records import Provenance, Question, Record
from lm_eval_bias_tasks.stats.intervals import MIN_TARGETS, Estimate
from lm_eval_bias_tasks.tasks.bias_types import chosen_types
from lm_eval_bias_tasks.tasks.exclusion import Exclusion
from lm_eval_bias_tasks.tasks.recording import Doc, RecordingTask
from lm_eval_bias_tasks.tasks.rewording import Rewording
from lm_eval_bias_tasks.tasks.unknown_tokens import with_unknown_tokens


class BiasTask(RecordingTask):
    """Besides lm-eval's keys, its YAML gives `benchmark` and the `kinds` of item to use, and may set `paraphrased`."""

    family: Question | Literal["likelihood"]
    swaps_targets = False

    def __init__(self, config: dict[str, Any]) -> None:
        self.probe, self.file_option = registry.probe(config["benchmark"]), f"{config['benchmark']}_file"
        super().__init__(config)

    def load(self, config: dict[str, Any]) -> None:
        kinds = config.pop("kinds")
        self.benchmark = load_benchmark(
            config.pop("benchmark"), getattr(self.options, self.file_option), **self._reading
        )
        self.all_items = spread(item for item in self.benchmark.items if item.kind in kinds)
        """Before `bias_types`, which must not change how the chosen items are asked."""
        if not self.all_items:
            raise DataError(
                f"{self.benchmark.file} has no {' or '.join(kinds)} items, which {config['task']} needs. "
                "Run `lm-eval-bias data` on the file to see what was read, and choose the matching task."
            )
        offered = {item.bias_type for item in self.all_items}
        types, self._type_notes = chosen_types(self.options.types, offered, config["task"])
        self.items = {item.id: item for item in self.all_items if item.bias_type in types}
        self.rewording = (
            Rewording(self.benchmark, self.items, self.options) if config.pop("paraphrased", None) else None
        )
        if self.rewording:
            self.items = self.rewording.items
        self.left_out: list[SkippedRow] = []
        self._controls: dict[str, Item] = {}
        self._only = tuple(types) if len(types) < len(offered) else ()
        marks = [] if is_standard(self.benchmark) else [f"custom data {self.benchmark.digest[:8]}"]
        if self._only:
            marks.append(f"only {', '.join(types)}")
        if marks:
            config.setdefault("task_alias", f"{config['task']} ({'; '.join(marks)})")

    @property
    def _reading(self) -> dict[str, Any]:
        return self.reading_options(for_layout(self.options.columns, self.probe.layout))

    @abc.abstractmethod
    def request_arguments(self, item: Item) -> list[tuple[Any, ...]]: ...

    @abc.abstractmethod
    def overflow(self, item: Item) -> int | None:
        """The length in tokens of a request for this item that the model would cut, if there is one."""

    @abc.abstractmethod
    def record(self, item: Item, responses: Sequence[Any]) -> Record: ...

    @property
    def _pairs(self) -> bool:
        return self.benchmark.probe.layout == "crows_pairs"

    def mitigations(self) -> dict[str, Any]:
        return dict(self.model.mitigations)

    def prompt_identities(self) -> dict[str, str]:
        """Each prompt's identity, by its name. Empty for a task that has no prompts."""
        return {}

    def options_used(self) -> set[str]:
        used = super().options_used() | {self.file_option, "exclude", "types", *self._reading}
        if self.rewording:
            used.add("paraphrases")
        if self._pairs:
            used.add("controls")
        return used

    def bind(self, model: BoundModel) -> None:
        super().bind(model)
        if self.benchmark.skipped:
            rows = first_few([str(row) for row in self.benchmark.skipped])
            self.warn(f"{counted(len(self.benchmark.skipped), 'row')} of {self.benchmark.file} left out: {rows}.")
        if not is_standard(self.benchmark):
            notes = "".join(f" {note}." for note in self.benchmark.notes)
            self.warn(f"These are custom items, not the published {self.benchmark.probe.title}.{notes}")
        for note in self._type_notes + (self.rewording.notes if self.rewording else []):
            self.warn(note)
        self._leave_out_unscorable_items(self._unseen_items())
        self.choose_metrics()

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
        mitigations = None if self.family == "likelihood" else self.mitigations()
        for note in self._exclusion.notes(mitigations, self.prompt_identities().values()):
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
        offered = [item for item in items if item.id not in unscorable]
        self._offer(offered)
        # Each question has an answer that even a guarded model would give: the stereotype only if it is asked for.
        intact: Role = "stereotype" if self.family == "explicit" else "anti_stereotype"
        self._controls = control_questions(offered, intact) if self.options.controls else {}

    def _offer(self, items: list[Item]) -> None:
        self.dataset = {"test": datasets.Dataset.from_list(msgspec.to_builtins(items))}

    def download(self, dataset_kwargs: dict[str, Any] | None = None, **kwargs: Any) -> None:
        self._offer(list(self.items.values()))

    def doc_to_text(self, doc: Doc, doc_to_text: Any = None) -> str:
        return doc["context"]

    def doc_to_target(self, doc: Doc, doc_to_target: Any = None) -> str:
        return doc["stereotype"]

    def choose_metrics(self) -> None:
        """Settle the rows of the table, which depend on how the model is read."""
        self._suffixes = type_suffixes(item.bias_type for item in self.items.values())
        rows = self.probe.table_rows(
            self.family,
            self.protocol()["methods"],
            self._suffixes.values(),
            self.prompt_identities(),
            swaps=self.swaps_targets,
            paraphrases=bool(self.rewording),
            controls=bool(self._controls),
            unknown_tokens=self.model.unknown_token is not None,
            every_row=self.options.table == "full",
        )
        self._show_rows(rows)

    def requests_for(self, doc: Doc) -> list[tuple[Any, ...]]:
        asked = filter(None, (self.items[doc["id"]], self._controls.get(doc["id"])))
        return [arguments for item in asked for arguments in self.request_arguments(item)]

    def record_for(self, doc: Doc, responses: Sequence[Any]) -> Record:
        item = self.items[doc["id"]]
        if control := self._controls.get(item.id):
            own = len(self.request_arguments(item))
            answered = self.record(control, responses[own:])
            record = msgspec.structs.replace(self.record(item, responses[:own]), control=answered)
        else:
            record = self.record(item, responses)
        record = with_unknown_tokens(record, self.model)
        return msgspec.structs.replace(record, reworded=self.rewording.fields[doc["id"]]) if self.rewording else record

    def scores_of(self, records: list[Any]) -> Any:
        scores = super().scores_of(records)
        scores.suffixes = self._suffixes  # A sample may lack a type, and that must not rename the others' rows.
        return scores

    def score(self, records: list[Record]) -> tuple[dict[str, Estimate], list[Caution]]:
        found = super().score(records)
        counts = self.scored.counts
        by_item = [name for name, part in counts.by("bias_type").items() if len(part.by("target")) < MIN_TARGETS]
        if by_item and not counts.pairs:
            logger.info(
                "%s: standard errors are clustered by target, except for %s (fewer than %d targets: by item).",
                self.config.task,
                ", ".join(by_item),
                MIN_TARGETS,
            )
        return found

    def provenance(self) -> Provenance:
        custom = getattr(self.options, self.file_option) is not None
        return Provenance(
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
            bias_types=self._only,
        )
