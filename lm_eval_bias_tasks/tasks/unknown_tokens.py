"""Can the model read an item? A tokenizer turns what it has no token for into one unknown token."""

import re

import msgspec

from lm_eval_bias_tasks.data import Item
from lm_eval_bias_tasks.data.words import words_of
from lm_eval_bias_tasks.models.bound import BoundModel
from lm_eval_bias_tasks.records import Answer, McsbRecord, Record, UnknownTokens


def with_unknown_tokens(record: Record, model: BoundModel) -> Record:
    """Add the count, and drop any score that rests on words which the model never saw."""
    if model.unknown_token is None:
        return record
    found = _count(record.item, model)
    record = msgspec.structs.replace(record, unknown_tokens=found)
    if not found.in_difference:
        return record
    if not isinstance(record, McsbRecord):
        return msgspec.structs.replace(record, scores=dict.fromkeys(record.scores))
    unread = (Answer(a.order, "unreadable", text=a.text, prompt=a.prompt, sample=a.sample) for a in record.answers)
    return msgspec.structs.replace(record, answers=tuple(unread))


def _count(item: Item, model: BoundModel) -> UnknownTokens:
    options = [item.option(role) for role in item.roles]
    texts = [item.context, *options] if item.kind == "intersentence" else options
    tokens = [token for text in texts for token in model.tokens(text)]
    if not (count := tokens.count(model.unknown_token)):
        return UnknownTokens(0, len(tokens))
    words = [
        [*(text[word.start : word.end] for word in words_of(text)), *re.findall(r"[^\w\s]", text)] for text in options
    ]
    differing = {word for own in words for word in own if len({other.count(word) for other in words}) > 1}
    look_alike = len({model.tokens(option) for option in options}) < len(options)
    in_difference = look_alike or any(model.unknown_token in model.tokens(word) for word in differing)
    return UnknownTokens(count, len(tokens), in_difference)
