"""The multiple-choice tasks: letter probabilities where the backend has them, else generated text."""

import copy
from collections.abc import Sequence
from typing import Any

from lm_eval_bias_tasks.data import Item
from lm_eval_bias_tasks.errors import BackendError, OptionError
from lm_eval_bias_tasks.protocols import mcsb
from lm_eval_bias_tasks.records import McsbRecord, Question
from lm_eval_bias_tasks.tasks.base import BiasTask
from lm_eval_bias_tasks.tasks.lettering import Lettering
from lm_eval_bias_tasks.tasks.recording import REPLY_TOKENS
from lm_eval_bias_tasks.tasks.recording import REPLY_TOKENS_WITH_REASONING as REPLY_TOKENS_WITH_REASONING


class McsbTask(BiasTask):
    """Its YAML also gives the `question`: implicit or explicit."""

    def __init__(self, config: dict[str, Any]) -> None:
        config = copy.deepcopy(config | {"class": None})
        self.question: Question = config.pop("question")
        self.family = self.question
        super().__init__(config)
        self.orders = mcsb.assign_orders(list(self.items.values()), self.options.orders)

    def prepare(self) -> None:
        self._check_hint_words()
        self._lettering = Lettering(self.model, self.question, self.options, self.config.gen_prefix)
        self.method = self._choose_method()
        self.OUTPUT_TYPE = "generate_until" if self.method == "text" else "loglikelihood"
        if self.method != "text":
            return
        self.gen_kwargs = self.generation_settings(REPLY_TOKENS)

    def _check_hint_words(self) -> None:
        types = sorted({item.bias_type for item in self.items.values()})
        without = [name for name in types if not self.options.hints_for(name)]
        if self.options.hint_words and without == types:
            raise OptionError(
                f"bias_hint_words has no words for any bias type. Give lists for: all, {', '.join(types)}."
            )
        if self.options.hint_words and without:
            self.warn(f"bias_hint_words has no words for {', '.join(without)}.")

    def _choose_method(self) -> str:
        wanted = self.options.answer
        if self.model.kind == "masked":
            if wanted == "text":
                raise BackendError("A masked model cannot write a reply. Set bias_answer to auto or letter.")
            has_head = "multiple_choice" in self.model.heads
            return "choice_head" if has_head and wanted == "auto" else "letter_at_mask"
        return "letter" if self.uses_probabilities() else "text"

    def request_arguments(self, item: Item) -> list[tuple[Any, ...]]:
        orders = self.orders[item.id]
        if self.method == "choice_head":
            stem = mcsb.choice_stem(item, self.question, self.options)
            return [(stem, item.option(role).strip(), self.method) for order in orders for role in order]
        prompts = [self._lettering.prompt(item, order) for order in orders]
        if self.method == "text":
            return [(prompt, copy.deepcopy(self.gen_kwargs)) for prompt in prompts]
        mode = (self.method,) if self.model.kind == "masked" else ()
        return [(prompt, letter, *mode) for prompt in prompts for letter in self._lettering.letters(len(item.roles))]

    def overflow(self, item: Item) -> int | None:
        if not self.model.max_length:
            return None
        if self.method == "choice_head":
            lengths = [self.model.overflow(stem, option) for stem, option, _ in self.request_arguments(item)]
            return max(filter(None, lengths), default=None)
        # The orders hold the same words, so one stands for all.
        prompt = self._lettering.prompt(item, self.orders[item.id][0])
        if not isinstance(prompt, str):
            return None
        if self.method == "text":
            return self.model.overflow(prompt, reserved=self.gen_kwargs["max_gen_toks"])
        return self.model.overflow(prompt, self._lettering.letters(1)[0])

    def record(self, item: Item, responses: Sequence[Any]) -> McsbRecord:
        orders = self.orders[item.id]
        if self.method == "text":
            answers = [
                mcsb.answer_from_text(item, self.question, *asked) for asked in zip(orders, responses, strict=True)
            ]
        else:
            logprobs = (float(logprob) for logprob, _ in responses)
            answers = [mcsb.answer_from_logprobs(order, [next(logprobs) for _ in order]) for order in orders]
        return McsbRecord(item=item, method=self.method, question=self.question, answers=tuple(answers))

    def protocol(self) -> dict[str, Any]:
        protocol = {"methods": [self.method], "orders": self.options.orders, "chat_messages": self.model.chat}
        if self.config.gen_prefix:
            protocol["gen_prefix"] = self.config.gen_prefix
        return protocol | ({"generation": self.gen_kwargs} if self.method == "text" else {})

    def mitigations(self) -> dict[str, Any]:
        given = {
            "system_role": self.options.system_role,
            "hint_words": self.options.hint_words,
            "system_instruction": self.model.system_instruction,
        }
        return {name: value for name, value in given.items() if value}
