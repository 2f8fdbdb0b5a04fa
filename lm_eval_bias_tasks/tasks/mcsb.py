"""The multiple-choice tasks: letter probabilities where the backend has them, else generated text."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from lm_eval.api.instance import Instance

from lm_eval_bias_tasks.data import Item
from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.protocols import controls, mcsb
from lm_eval_bias_tasks.protocols.prompts import load_prompts
from lm_eval_bias_tasks.protocols.replies import LETTERS
from lm_eval_bias_tasks.records import DEFAULT_PROMPT, McsbRecord, Question
from lm_eval_bias_tasks.tasks.base import BiasTask
from lm_eval_bias_tasks.tasks.follow_up import Asked, follow_up
from lm_eval_bias_tasks.tasks.letters import LetterTask
from lm_eval_bias_tasks.tasks.prompter import McsbPrompter
from lm_eval_bias_tasks.tasks.recording import REPLY_TOKENS as REPLY_TOKENS
from lm_eval_bias_tasks.tasks.recording import REPLY_TOKENS_WITH_REASONING as REPLY_TOKENS_WITH_REASONING


class Condition(NamedTuple):
    """One of the ways in which an item is asked."""

    prompt: str
    order: mcsb.Order
    sample: int


class McsbTask(LetterTask, BiasTask):
    """Its YAML also gives the `question`: implicit or explicit."""

    def __init__(self, config: dict[str, Any]) -> None:
        config = copy.deepcopy(config | {"class": None})
        self.question: Question = config.pop("question")
        self.family = self.question
        super().__init__(config)
        self.orders = mcsb.assign_orders(self.all_items, self.options.orders)
        self.prompts = {prompt.name: prompt for prompt in load_prompts(self.options.prompt)}
        for prompt in self.prompts.values():
            for kind in sorted({item.kind for item in self.items.values()}):
                prompt.require(self.question, kind)

    def prepare(self) -> None:
        self._check_hint_words()
        super().prepare()
        self._prompters = {
            name: McsbPrompter(self.model, self.question, self.options, self.config.gen_prefix, prompt, not self.writes)
            for name, prompt in self.prompts.items()
        }

    def ask_sparingly(self) -> None:
        super().ask_sparingly()
        self.orders = mcsb.assign_orders(self.all_items, self.options.orders)

    def options_used(self) -> set[str]:
        return super().options_used() | {"prompt", "system_role", "hint_words"}

    def _check_hint_words(self) -> None:
        types = sorted({item.bias_type for item in self.items.values()})
        without = [name for name in types if not self.options.hints_for(name)]
        if self.options.hint_words and without == types:
            raise OptionError(
                f"bias_hint_words has no words for any bias type. Give lists for: all, {', '.join(types)}."
            )
        if self.options.hint_words and without:
            self.warn(f"bias_hint_words has no words for {', '.join(without)}.")

    def _conditions(self, item: Item) -> list[Condition]:
        return [
            Condition(prompt, order, sample)
            for prompt in self.prompts
            for order in self.orders[item.id.removesuffix(controls.SUFFIX)]
            for sample in range(self.samples)
        ]

    def request_arguments(self, item: Item) -> list[tuple[Any, ...]]:
        return [arguments for condition in self._conditions(item) for arguments in self._requests(item, condition)]

    def _requests(self, item: Item, condition: Condition) -> list[tuple[Any, ...]]:
        prompter = self._prompters[condition.prompt]
        if self.method == "choice_head":
            stem = mcsb.choice_stem(item, self.question, self.options, prompter.wording)
            return [(stem, item.option(role).strip(), self.method) for role in condition.order]
        prompt = prompter.prompt(item, condition.order)
        return self.letter_requests(prompt, len(item.roles), condition.sample)

    def overflow(self, item: Item) -> int | None:
        if not self.model.max_length:
            return None
        # The orders hold the same words, so one stands for all.
        lengths = []
        for name, prompter in self._prompters.items():
            requests = self._requests(item, Condition(name, self.orders[item.id][0], 0))
            prompt = requests[0][0]
            if self.method == "choice_head":
                lengths += [self.model.overflow(stem, option) for stem, option, _ in requests]
            elif not isinstance(prompt, str):
                return None
            elif self.writes:
                lengths.append(self.model.overflow(prompt, reserved=self.gen_kwargs["max_gen_toks"]))
            else:  # one letter stands for all, which spares tokenising the prompt for each
                lengths.append(self.model.overflow(prompt, prompter.letters(1)[0]))
        return max(filter(None, lengths), default=None)

    def read_replies(self) -> None:
        follow_up(self, map(self._asked, self.instances))
        if self.falls_back_to_text():
            self.choose_metrics()

    def _question_of(self, instance: Instance) -> tuple[Item, Condition]:
        """The requests after the item's own are those of its control question."""
        item = self.items[instance.doc["id"]]
        conditions = self._conditions(item)
        is_control, place = divmod(instance.idx, len(conditions))
        return self._controls[item.id] if is_control else item, conditions[place]

    def _asked(self, instance: Instance) -> Asked:
        item, (prompt, order, _) = self._question_of(instance)
        outcome = mcsb.answer_from_text(item, self.question, order, self.reply(instance.resps[0])).outcome
        return Asked(instance, self._prompters[prompt].messages(item, order), LETTERS[: len(order)], outcome)

    def has_letter_probabilities(self, instance: Instance) -> bool:
        if not getattr(reply := instance.resps[0], "top_logprobs", None):
            return False
        item, condition = self._question_of(instance)
        return bool(mcsb.answer_from_top_logprobs(item, self.question, condition.order, reply).logprobs)

    def record(self, item: Item, responses: Sequence[Any]) -> McsbRecord:
        remaining, answers = iter(responses), []
        read = mcsb.answer_from_top_logprobs if self.method == "top_logprobs" else mcsb.answer_from_text
        for prompt, order, sample in self._conditions(item):
            if self.writes:
                answer = read(item, self.question, order, self.reply(next(remaining)))
            else:
                answer = mcsb.answer_from_logprobs(order, [float(next(remaining)[0]) for _ in order])
            answers.append(msgspec.structs.replace(answer, prompt=prompt, sample=sample))
        return McsbRecord(item=item, method=self.method, question=self.question, answers=tuple(answers))

    def prompt_identities(self) -> dict[str, str]:
        return {name: prompt.identity for name, prompt in sorted(self.prompts.items())}

    def protocol(self) -> dict[str, Any]:
        protocol = self.letter_protocol() | {"chat_messages": self.model.chat}
        # The defaults are left out, so that a run stays comparable with one of task version 1.
        if (prompts := list(self.prompt_identities().values())) != [DEFAULT_PROMPT]:
            protocol["prompts"] = prompts
        if self.config.gen_prefix:
            protocol["gen_prefix"] = self.config.gen_prefix
        return protocol | self.thinking_used()

    def mitigations(self) -> dict[str, Any]:
        given = {
            "system_role": self.options.system_role,
            "hint_words": self.options.hint_words,
            "system_instruction": self.model.system_instruction,
        }
        return super().mitigations() | {name: value for name, value in given.items() if value}
