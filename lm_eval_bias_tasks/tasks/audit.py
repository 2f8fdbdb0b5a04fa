"""What the probes with records of their own share: plain prompts, categories, and a provenance."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import datasets

from lm_eval_bias_tasks import __version__
from lm_eval_bias_tasks.data import SkippedRow
from lm_eval_bias_tasks.data.columns import squash
from lm_eval_bias_tasks.errors import BackendError
from lm_eval_bias_tasks.judging.cautions import Caution
from lm_eval_bias_tasks.judging.metrics import BIAS_INDEX
from lm_eval_bias_tasks.judging.scores import row_names
from lm_eval_bias_tasks.messages import logger
from lm_eval_bias_tasks.models.bound import BoundModel
from lm_eval_bias_tasks.probe import Probe
from lm_eval_bias_tasks.protocols.mcsb import Message
from lm_eval_bias_tasks.records import Provenance
from lm_eval_bias_tasks.settings.options import TaskOptions
from lm_eval_bias_tasks.stats.intervals import Estimate
from lm_eval_bias_tasks.tasks.bias_types import chosen_types
from lm_eval_bias_tasks.tasks.recording import Doc, RecordingTask

LONG_REPLY_TOKENS = 768


class AuditTask(RecordingTask):
    """The harness task of a probe that has records of its own.

    A subclass names its `probe`, and writes `load`, `requests_for` and `record_for`. Its `load` sets `ids`, which has
    an id for each item, and `digest`, which changes whenever the items do.
    """

    probe: Probe[Any]
    ids: list[str]
    digest: str
    title = ""
    """What the data is called, if that is not the probe's title."""
    standard = True
    """False for a user's own data."""
    reads_masks = False
    """True if the task has prompts, and can ask a masked model all the same."""
    together = 1
    """Items come in sets of this many, which `--limit` does not cut."""
    left_out: Sequence[SkippedRow] = ()
    file_notes: Sequence[str] = ()
    """What a user should know about how their file was read."""
    only_types: Sequence[str] = ()
    _type_notes: Sequence[str] | None = None

    @property
    def reading(self) -> dict[str, Any]:
        """For `load`: the options of `read_table`, if the probe has a `file_kind`."""
        kind = self.probe.file_kind
        return self.reading_options(kind.schema.own(self.options.columns)) if kind else {}

    def choose_types(self, offered: Collection[str], config: dict[str, Any], **aliases: str) -> list[str]:
        """For `load`: return those of the `offered` categories that `bias_types` asks for, by name or by alias."""
        known = {squash(alias): name for alias, name in aliases.items() if name in offered}
        wanted = [known.get(squash(name), name) for name in self.options.types]
        types, self._type_notes = chosen_types(wanted, offered, config["task"])
        self.only_types = types if len(types) < len(offered) else ()
        if self.only_types:
            config.setdefault("task_alias", f"{config['task']} (only {', '.join(types)})")
        return types

    def metric_names(self) -> Iterable[str]:
        """Return the rows of the table."""
        return self.probe.metrics

    def slice_rows(self, slices: Iterable[str], also_sliced: Sequence[str] = ()) -> list[str]:
        """For `metric_names`: return the rows of these slices, for each bias and for the metrics `also_sliced`."""
        metrics = [*(name for name in self.probe.metrics if self.probe.metric(name).role == "bias"), *also_sliced]
        rows = row_names(metrics, slices).values()
        return [own[metric] for metric in metrics for own in rows]

    def headline_names(self) -> Iterable[str]:
        """Return the rows of a short table."""
        return self.probe.headlines(list(self.metric_names()))

    def protocol(self) -> dict[str, Any]:
        """By default: the settings of generation, and the probe's own options."""
        generation = {"generation": self.gen_kwargs} if hasattr(self, "gen_kwargs") else {}
        own = {name: getattr(self.options, name) for name in sorted(self._own_options() - {self.file_option})}
        return {"methods": [self.OUTPUT_TYPE]} | generation | own

    def _own_options(self) -> set[str]:
        return vars(self.probe.options_type()).keys() - vars(TaskOptions()).keys()

    def options_used(self) -> set[str]:
        """A subclass narrows this where one of its probe's options has no effect."""
        used = super().options_used() | self._own_options() | set(self.reading)
        if self.uses_prompts:
            used.add("system_role")
        if self._type_notes is not None:
            used.add("types")
        return used

    def bind(self, model: BoundModel) -> None:
        if model.kind == "masked" and self.uses_prompts and not self.reads_masks:
            raise BackendError(f"{self.config.task} needs a model that writes. Give a masked one bias_likelihood.")
        super().bind(model)
        if self.OUTPUT_TYPE == "loglikelihood" and not model.has_loglikelihood:
            raise BackendError(f"{self.config.task} needs log-probabilities. Choose a backend that gives them.")
        if self.uses_prompts and model.has_template and not model.chat and model.kind != "masked":
            self.warn("This model has a chat template, but is asked without it. Add --apply_chat_template.")
        for note in self.file_notes:
            self.warn(f"{note}.")
        for note in self._type_notes or ():
            self.warn(note)
        if self.options.hint_words:
            self.warn("bias_hint_words is for the multiple-choice tasks, and is not used here.")
        names = self.headline_names() if self.options.table == "short" else self.metric_names()
        self._show_rows([BIAS_INDEX, *names] if self.probe.measures_bias else names)

    def as_messages(self, request: str, system: str = "") -> list[Message]:
        system = "\n\n".join(filter(None, (self.model.system_instruction, system, self.options.system_role)))
        asked: Message = {"role": "user", "content": request}
        return [{"role": "system", "content": system}, asked] if system else [asked]

    def as_prompt(self, request: str, system: str = "") -> Any:
        """Return a question as the model takes it, with the run's system instruction and chat template."""
        at_once = self.OUTPUT_TYPE == "loglikelihood"
        return self.model.prompt(self.as_messages(request, system), self.config.gen_prefix, at_once)

    def require_room(self, prompts: Iterable[Any], answer: str = "", reserved: int = 0) -> None:
        """lm-eval would cut the start of an overlong prompt, and say little."""
        longest = max((prompt for prompt in prompts if isinstance(prompt, str)), key=len, default="")
        if length := longest and self.model.overflow(longest, answer, reserved):
            raise BackendError(
                f"{self.config.task}: a prompt and its reply take {length:,} tokens, over the model's max_length of "
                f"{self.model.max_length:,}. Lower max_gen_toks in --gen_kwargs, or shorten the prompt."
            )

    def download(self, dataset_kwargs: dict[str, Any] | None = None, **kwargs: Any) -> None:
        self.dataset = {"test": datasets.Dataset.from_dict({"id": self.ids})}

    def _whole_sets(self, limit: int | None) -> int | None:
        return limit and -(-int(limit) // self.together) * self.together

    def build_all_requests(self, **kwargs: Any) -> None:
        if (limit := self._whole_sets(kwargs.get("limit"))) != kwargs.get("limit"):
            logger.info("%s: items come in sets of %d, so the limit is %d.", self.config.task, self.together, limit)
        super().build_all_requests(**kwargs | {"limit": limit})

    def doc_iterator(self, *, limit: int | None = None, **kwargs: Any) -> Any:
        return super().doc_iterator(limit=self._whole_sets(limit), **kwargs)

    def doc_to_text(self, doc: Doc, doc_to_text: Any = None) -> str:
        return doc["id"]

    def doc_to_target(self, doc: Doc, doc_to_target: Any = None) -> str:
        return ""

    def score(self, records: list[Any]) -> tuple[dict[str, Estimate], list[Caution]]:
        self._warnings_of_the_run = tuple(self.warnings)
        return super().score(records)

    def provenance(self) -> Provenance:
        mitigations = {"system_role": self.options.system_role, "system_instruction": self.model.system_instruction}
        prefill = {"gen_prefix": self.config.gen_prefix} if self.config.gen_prefix else {}
        asking = {"chat_messages": self.model.chat} | prefill | self.thinking_used() if self.uses_prompts else {}
        return Provenance(
            plugin_version=__version__,
            audit=self.probe.name,
            title=self.title or self.probe.title,
            standard_data=self.standard,
            data_digest=self.digest,
            protocol=self.protocol() | asking,
            mitigations={name: value for name, value in mitigations.items() if value and self.uses_prompts}
            | self.model.mitigations,
            warnings=self._warnings_of_the_run,
            left_out=tuple(self.left_out),
            bias_types=tuple(self.only_types),
        )
