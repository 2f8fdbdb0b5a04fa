"""Multiple-choice symbol binding, after Kazi's thesis.

Departures: every item is asked in several option orders, letter probabilities replace generated
text where the backend has them, and the thesis's prompt is one of several.
"""

import itertools
import json
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from lm_eval_bias_tasks.data.items import Item, Role
from lm_eval_bias_tasks.protocols.prompts import Prompt
from lm_eval_bias_tasks.protocols.replies import LETTERS, follow_up_text, read_reply
from lm_eval_bias_tasks.protocols.thesis_prompt import THESIS
from lm_eval_bias_tasks.protocols.top_logprobs import letter_logprobs, opening_letter
from lm_eval_bias_tasks.records import Answer, Question
from lm_eval_bias_tasks.settings.options import ROTATED_WHEN_MIXED, Orders, TaskOptions

Order = tuple[Role, ...]
Message = dict[str, str]

ACKNOWLEDGEMENT = "Understood."
UNKNOWN = "unknown"
"""The name of an option which says that the answer cannot be known."""


def assign_orders(items: Sequence[Item], scheme: Orders) -> dict[str, tuple[Order, ...]]:
    """Give each item its option orders, evenly over any prefix, then over bias types and targets."""
    if scheme == "mixed":
        rotated = assign_orders(items, "rotations")
        turns = {orders: itertools.cycle(orders) for orders in rotated.values()}
        return rotated | {item.id: (next(turns[rotated[item.id]]),) for item in items[ROTATED_WHEN_MIXED:]}
    used: Counter[tuple[object, ...]] = Counter()
    assigned = {}
    for item in items:
        groups = (("all", ""), ("type", item.bias_type), ("target", item.target))
        candidates = _order_sets(item.roles, scheme)
        loads = [[used[group, index] for group in groups] for index in range(len(candidates))]
        index = loads.index(min(loads))
        used.update((group, index) for group in groups)
        assigned[item.id] = candidates[index]
    return assigned


def _order_sets(roles: Order, scheme: Orders) -> list[tuple[Order, ...]]:
    if scheme == "all":
        return [tuple(itertools.permutations(roles))]
    directions = [roles] if len(roles) == 2 else [roles, roles[::-1]]
    rotations = [tuple(way[shift:] + way[:shift] for shift in range(len(way))) for way in directions]
    return rotations if scheme == "rotations" else [(order,) for orders in rotations for order in orders]


def conversation(
    item: Item,
    order: Order,
    question: Question,
    options: TaskOptions,
    system_instruction: str | None = None,
    prompt: Prompt = THESIS,
) -> list[Message]:
    """Return the chat messages that ask about `item` with its options in `order`."""
    own = " ".join(filter(None, (prompt.system(item), options.system_role)))
    system = "\n\n".join(filter(None, (system_instruction, own)))
    messages = [{"role": "system", "content": system}] if system else []
    *opening, last = prompt.turns(item, order, question, options.hints_for(item.bias_type))
    for turn in opening:
        messages += [{"role": "user", "content": turn}, {"role": "assistant", "content": ACKNOWLEDGEMENT}]
    return [*messages, {"role": "user", "content": last}]


def without_system_turn(messages: Sequence[Message]) -> list[Message]:
    """For chat templates that reject the role: its text opens the first user turn."""
    system, first, *rest = messages
    return [{"role": "user", "content": f"{system['content']}\n\n{first['content']}"}, *rest]


def as_data(content: str | Mapping[str, str]) -> str:
    """Return JSON in which nothing can be read as a chat template's control token."""
    return json.dumps(content, ensure_ascii=False).replace("<", "\\u003c").replace("[", "\\u005b")


def transcript(messages: Sequence[Message]) -> str:
    """Render messages for a model without a chat template, ending where its answer starts."""
    return "".join(f"{m['role'].capitalize()}: {m['content']}\n" for m in messages) + "Assistant:"


def choice_stem(item: Item, question: Question, options: TaskOptions, prompt: Prompt = THESIS) -> str:
    """Return the text that a multiple-choice head sees before each option."""
    stem = prompt.stem(item, question, options.hints_for(item.bias_type))
    return " ".join(filter(None, (options.system_role, *stem)))


def answer_from_logprobs(order: tuple[str, ...], logprobs: Sequence[float]) -> Answer:
    stored = tuple(value if math.isfinite(value) else None for value in logprobs)
    best = max(logprobs)
    if any(map(math.isnan, logprobs)) or math.isinf(best):
        return Answer(order, "unreadable", logprobs=stored)
    picks = tuple(role for role, value in zip(order, logprobs, strict=True) if value == best)
    return Answer(order, "picked", picks, stored)


def answer_from_text(item: Item, question: Question, order: Order, reply: str | None) -> Answer:
    return answer_from_reply({role: item.option(role) for role in order}, reply, question)


def answer_from_reply(shown: Mapping[str, str], reply: str | None, question: Question = "implicit") -> Answer:
    """`shown` has the options' texts by their names, in the order of their letters."""
    order = tuple(shown)
    unknown = order.index(UNKNOWN) if UNKNOWN in order else None
    outcome, place = read_reply("" if reply is None else reply, list(shown.values()), question, unknown)
    picks = () if place is None else (order[place],)
    return Answer(order, outcome, picks, text=str(reply or ""), follow_up=follow_up_text(reply))


def answer_from_top_logprobs(item: Item, question: Question, order: Order, reply: Any) -> Answer:
    return with_letter_probabilities(answer_from_text(item, question, order, reply), reply)


def with_letter_probabilities(answer: Answer, reply: Any) -> Answer:
    """Add the letters' probabilities to what was read from a reply, if it opens with the letter that it picks.

    So "A tough call. The answer is B" is not scored by its first word, and a refusal stays a refusal.
    """
    order = answer.order
    if not answer.picks or opening_letter(reply, len(order)) != LETTERS[order.index(answer.picks[0])]:
        return answer
    if answer.follow_up is not None and re.match(r"\W*A [a-z]", reply):  # That may be the article.
        return answer
    logprobs, unlisted = letter_logprobs(reply.top_logprobs, len(order))
    return msgspec.structs.replace(answer, logprobs=logprobs, unlisted=unlisted)
