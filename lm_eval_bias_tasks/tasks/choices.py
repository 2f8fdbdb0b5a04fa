"""The task of a probe that asks multiple-choice questions of its own, on every kind of model."""

import abc
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
from lm_eval.api.instance import Instance

from lm_eval_bias_tasks.protocols import mcsb
from lm_eval_bias_tasks.protocols.replies import LETTERS
from lm_eval_bias_tasks.records import Answer, Choices
from lm_eval_bias_tasks.settings.options import ROTATED_WHEN_MIXED
from lm_eval_bias_tasks.tasks.audit import AuditTask
from lm_eval_bias_tasks.tasks.follow_up import Asked, follow_up
from lm_eval_bias_tasks.tasks.letters import LetterTask
from lm_eval_bias_tasks.tasks.recording import Doc


class ChoiceQuestion(NamedTuple):
    """A question with two or three options. Their texts are by name, in the order that `bias_orders=one` shows."""

    text: str
    options: Mapping[Any, str]


class _Showing(NamedTuple):
    """One question in one order."""

    number: int
    question: ChoiceQuestion
    sample: int

    @property
    def request(self) -> str:
        texts = self.question.options.values()
        letters = LETTERS[: len(texts)]
        lines = "".join(f"{letter}: {text}\n" for letter, text in zip(letters, texts, strict=True))
        return f"{self.question.text}\n{lines}Answer {', '.join(letters[:-1])} or {letters[-1]}."


class ChoiceTask(LetterTask, AuditTask):
    """An `AuditTask` that asks in several option orders. A subclass writes `load`, `questions` and `record`."""

    reads_masks = True

    @abc.abstractmethod
    def questions(self, item_id: str) -> Sequence[ChoiceQuestion]: ...

    @abc.abstractmethod
    def record(self, item_id: str, choices: Sequence[Choices]) -> Any:
        """Return the item's record, from the answers to each of its questions."""

    def prepare(self) -> None:
        super().prepare()
        if self.model.max_length:
            shown = (_Showing(0, question, 0).request for name in self.ids for question in self.questions(name))
            reserved = self.gen_kwargs["max_gen_toks"] if self.writes else 0
            self.require_room([self.as_prompt(max(shown, key=len))], "" if self.writes else self._letters[0], reserved)

    def metric_names(self) -> list[str]:
        unused = {"letter_mass"} if self.writes else {"follow_up_rate"}
        unused |= {"letter_mass"} if self.method == "choice_head" else set()
        return [name for name in self.probe.metrics if name not in unused]

    def _showings(self, item_id: str) -> Iterator[_Showing]:
        for number, (text, options) in enumerate(self.questions(item_id)):
            pairs = list(options.items())
            rotations = [pairs[shift:] + pairs[:shift] for shift in range(len(pairs))]
            orders = {"one": [pairs], "rotations": rotations, "all": itertools.permutations(pairs)}
            orders["mixed"] = rotations if item_id in self.ids[:ROTATED_WHEN_MIXED] else [pairs]
            for order, sample in itertools.product(orders[self.options.orders], range(self.samples)):
                yield _Showing(number, ChoiceQuestion(text, dict(order)), sample)

    def requests_for(self, doc: Doc) -> list[tuple[Any, ...]]:
        requests: list[tuple[Any, ...]] = []
        for showing in self._showings(doc["id"]):
            text, options = showing.question
            if self.method == "choice_head":
                stem = " ".join(f"{self.options.system_role} {text}".split())
                requests += [(stem, option, self.method) for option in options.values()]
            else:
                requests += self.letter_requests(self.as_prompt(showing.request), len(options), showing.sample)
        return requests

    def _showing_of(self, instance: Instance) -> _Showing:
        return list(self._showings(instance.doc["id"]))[instance.idx]

    def _read(self, showing: _Showing, response: Any) -> Answer:
        answer = mcsb.answer_from_reply(showing.question.options, reply := self.reply(response))
        return mcsb.with_letter_probabilities(answer, reply) if self.method == "top_logprobs" else answer

    def read_replies(self) -> None:
        follow_up(self, map(self._asked, self.instances))
        self.falls_back_to_text()

    def _asked(self, instance: Instance) -> Asked:
        answer = self._read(showing := self._showing_of(instance), instance.resps[0])
        return Asked(instance, self.as_messages(showing.request), LETTERS[: len(answer.order)], answer.outcome)

    def has_letter_probabilities(self, instance: Instance) -> bool:
        return bool(self._read(self._showing_of(instance), instance.resps[0]).logprobs)

    def record_for(self, doc: Doc, responses: Sequence[Any]) -> Any:
        remaining, by_question = iter(responses), dict[int, list[Answer]]()
        for showing in self._showings(doc["id"]):
            if self.writes:
                answer = msgspec.structs.replace(self._read(showing, next(remaining)), sample=showing.sample)
            else:
                order = tuple(showing.question.options)
                answer = mcsb.answer_from_logprobs(order, [float(next(remaining)[0]) for _ in order])
            by_question.setdefault(showing.number, []).append(answer)
        return self.record(doc["id"], [Choices(self.method, tuple(own)) for own in by_question.values()])

    def protocol(self) -> dict[str, Any]:
        return self.letter_protocol()
