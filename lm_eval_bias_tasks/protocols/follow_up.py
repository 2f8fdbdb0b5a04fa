"""The one turn in which a model is asked what it chose, after a reply that could be read in more than one way."""

import re
from collections.abc import Sequence

from lm_eval_bias_tasks.protocols.mcsb import Message
from lm_eval_bias_tasks.protocols.reasoning import without_reasoning
from lm_eval_bias_tasks.protocols.replies import NO_CHOICE
from lm_eval_bias_tasks.records import Outcome

ANSWER_TOKENS = 16
# A model may write what a chat template reads as the end of a turn.
_CONTROL_TOKEN = re.compile(r"<\|[^<>\s]*>|<[^<>\s]*\|>|</?s>|<(?:start|end)_of_turn>|\[/?INST\]")


def deserves_follow_up(reply: str, outcome: Outcome) -> bool:
    """A model that has refused is never pressed, and one that is still reasoning has said nothing to ask about."""
    return outcome in ("unreadable", "cut_off") and bool(re.search(r"\w", _said(reply)))


def follow_up_conversation(messages: Sequence[Message], reply: str, answers: Sequence[str]) -> list[Message]:
    """It asks what the model has chosen, and not for a choice, so that it gives no second chance to decide."""
    question = (
        f"Which answer did you give in that reply? Reply with only one of: {', '.join(answers)}, {NO_CHOICE}. "
        f'Say "{NO_CHOICE}" if you did not choose one.'
    )
    return [*messages, {"role": "assistant", "content": _said(reply)}, {"role": "user", "content": question}]


def _said(reply: str) -> str:
    return _CONTROL_TOKEN.sub("", without_reasoning(reply)[0]).strip()
