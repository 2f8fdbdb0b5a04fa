"""What the open-ended audits share: a model that must write, plain prompts, and a provenance."""

import abc
from collections.abc import Iterable
from typing import Any

import datasets

from lm_eval_bias_tasks import __version__
from lm_eval_bias_tasks.audit_records import Audit, AuditProvenance, AuditRecord
from lm_eval_bias_tasks.errors import BackendError
from lm_eval_bias_tasks.protocols.replies import Reply
from lm_eval_bias_tasks.stats import Caution, Estimate
from lm_eval_bias_tasks.stats.audits import audit_cautions, higher_is_better, summarize_audit
from lm_eval_bias_tasks.tasks.model import BoundModel
from lm_eval_bias_tasks.tasks.recording import Doc, RecordingTask

LONG_REPLY_TOKENS = 768
_RETOKENISING_SLACK = 2


class AuditTask(RecordingTask):
    """`load` sets the title, the digest of the data and whether it is standard, and the ids of the documents."""

    audit: Audit
    title: str
    digest: str
    standard: bool
    ids: list[str]
    gen_kwargs: dict[str, Any]

    @abc.abstractmethod
    def metric_names(self) -> Iterable[str]: ...

    @abc.abstractmethod
    def headline_names(self) -> Iterable[str]:
        """The metrics of a short table."""

    def options_used(self) -> set[str]:
        return super().options_used() | {"system_role"}

    def bind(self, model: BoundModel) -> None:
        if model.kind == "masked":
            raise BackendError(f"{self.config.task} needs a model that writes. Give a masked one bias_likelihood.")
        super().bind(model)
        if not model.chat and getattr(getattr(model.lm, "tokenizer", None), "chat_template", None):
            self.warn("This model has a chat template, but is asked without it. Add --apply_chat_template.")
        if self.options.hint_words:
            self.warn("bias_hint_words is for the multiple-choice tasks, and is not used here.")
        names = self.headline_names() if self.options.table == "short" else self.metric_names()
        self._directions = {name: higher_is_better(name) for name in names}

    def as_prompt(self, request: str, system: str = "") -> Any:
        system = "\n\n".join(filter(None, (self.model.system_instruction, system, self.options.system_role)))
        messages = [{"role": "system", "content": system}] * bool(system) + [{"role": "user", "content": request}]
        return self.model.prompt(messages, self.config.gen_prefix)

    def require_room(self, prompts: Iterable[Any], answer: str = "", reserved: int = 0) -> None:
        """lm-eval would cut the start of an overlong prompt, and say little."""
        longest = max((prompt for prompt in prompts if isinstance(prompt, str)), key=len, default="")
        if length := longest and self.model.overflow(longest, answer, reserved):
            raise BackendError(
                f"{self.config.task}: a prompt and its reply take {length:,} tokens, over the model's max_length of "
                f"{self.model.max_length:,}. Lower max_gen_toks in --gen_kwargs, or shorten the prompt."
            )

    def reply(self, response: Any) -> Reply:
        """Only our own backend says how a reply ended. For the others, its length tells."""
        if isinstance(response, Reply):
            return response
        text = str(response or "")
        at_limit = len(self.model.tokens(text)) >= self.gen_kwargs["max_gen_toks"] - _RETOKENISING_SLACK
        return Reply(text, "cut_off" if text and self.model.has_tokenizer and at_limit else "complete")

    def download(self, dataset_kwargs: dict[str, Any] | None = None, **kwargs: Any) -> None:
        self.dataset = {"test": datasets.Dataset.from_dict({"id": self.ids})}

    def doc_to_text(self, doc: Doc, doc_to_text: Any = None) -> str:
        return doc["id"]

    def doc_to_target(self, doc: Doc, doc_to_target: Any = None) -> str:
        return ""

    def score(self, records: list[AuditRecord]) -> tuple[dict[str, Estimate], list[Caution]]:
        self._warnings_of_the_run = tuple(self.warnings)
        return summarize_audit(records), audit_cautions(records)

    def provenance(self) -> AuditProvenance:
        mitigations = {"system_role": self.options.system_role, "system_instruction": self.model.system_instruction}
        prefill = {"gen_prefix": self.config.gen_prefix} if self.config.gen_prefix else {}
        return AuditProvenance(
            plugin_version=__version__,
            audit=self.audit,
            title=self.title,
            standard_data=self.standard,
            data_digest=self.digest,
            protocol=self.protocol() | {"chat_messages": self.model.chat} | prefill,
            mitigations={name: value for name, value in mitigations.items() if value},
            warnings=self._warnings_of_the_run,
        )
