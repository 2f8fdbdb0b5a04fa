"""How a model's choice among lettered options is got: from probabilities where it has them, else from its reply."""

import abc
from dataclasses import replace
from typing import Any

from lm_eval.api.instance import Instance

from lm_eval_bias_tasks.errors import BackendError
from lm_eval_bias_tasks.protocols.replies import LETTERS
from lm_eval_bias_tasks.tasks.recording import REPLY_TOKENS, Doc, RecordingTask


class LetterTask(RecordingTask):
    def prepare(self) -> None:
        self.method = self._choose_method()
        self.writes = self.method in ("text", "top_logprobs")
        self.OUTPUT_TYPE = "generate_until" if self.writes else "loglikelihood"
        self.samples = self.samples_wanted if self.writes else 1
        if self.writes:
            self.gen_kwargs = self.generation_settings(REPLY_TOKENS)
        self._letters = [self.model.continuation(letter, self.config.gen_prefix) for letter in LETTERS]

    def ask_sparingly(self) -> None:
        """A written answer shows a letter habit only on average, so a new item tells more than a new order."""
        if self.method == "text" and self.options.orders == "rotations":
            self.options = replace(self.options, orders="mixed")

    def options_used(self) -> set[str]:
        used = super().options_used() | {"orders", "answer"}
        return used | {"follow_up"} if self.writes else used

    def _choose_method(self) -> str:
        wanted = self.options.answer
        if self.model.kind == "masked":
            if wanted == "text":
                raise BackendError("A masked model cannot write a reply. Set bias_answer to auto or letter.")
            has_head = "multiple_choice" in self.model.heads
            return "choice_head" if has_head and wanted == "auto" else "letter_at_mask"
        if self.model.asks_for_top_logprobs and wanted != "text":
            return "top_logprobs"
        return "letter" if self.uses_probabilities() else "text"

    def letter_requests(self, prompt: Any, options: int, sample: int) -> list[tuple[Any, ...]]:
        if self.writes:
            return [(prompt, self.settings_for_sample(self.gen_kwargs, sample, prompt))]
        mode = (self.method,) if self.model.kind == "masked" else ()
        return [(prompt, letter, *mode) for letter in self._letters[:options]]

    def construct_requests(self, doc: Doc, ctx: str, **kwargs: Any) -> list[Instance]:
        instances = super().construct_requests(doc, ctx, **kwargs)
        for instance in instances if self.method == "top_logprobs" else ():
            # In the arguments this would change the cache's keys, and stored replies would be paid for again.
            instance.top_logprobs = "required" if self.options.answer == "letter" else "wanted"
        return instances

    @abc.abstractmethod
    def has_letter_probabilities(self, instance: Instance) -> bool: ...

    def falls_back_to_text(self) -> bool:
        """Call once the replies are in, which is the first moment at which it is known what a server gives."""
        if self.method != "top_logprobs":
            return False
        replies = [instance.resps[0] for instance in self.instances]
        if stored := sum(getattr(reply, "top_logprobs", None) is None for reply in replies):
            self.warn(
                f"{stored:,} of {len(replies):,} replies were cached without letter probabilities, and count as "
                "picks. To ask for those again, give --use_cache a new path."
            )
        if any(map(self.has_letter_probabilities, self.instances)):
            return False
        if self.options.answer == "letter":
            raise BackendError("No reply opens with a letter and its probabilities. Set bias_answer to auto or text.")
        if stored < len(replies):
            self.warn("No reply came with letter probabilities, so the scores fall back to the picks in the text.")
        self.method = "text"
        return True

    def letter_protocol(self) -> dict[str, Any]:
        """The defaults are left out, so that a run stays comparable with one from before they were options."""
        protocol: dict[str, Any] = {"methods": [self.method], "orders": self.options.orders}
        if self.samples > 1:
            protocol["samples"] = self.samples
        if self.writes and not self.options.follow_up:
            protocol["follow_up"] = False
        return protocol | ({"generation": self.gen_kwargs} if self.writes else {})
