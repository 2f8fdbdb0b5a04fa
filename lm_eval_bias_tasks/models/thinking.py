"""Finds out from a chat template whether a model reasons before it answers, and whether it can be told not to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jinja2

from lm_eval_bias_tasks.errors import BackendError
from lm_eval_bias_tasks.protocols.mcsb import Message
from lm_eval_bias_tasks.protocols.reasoning import REASONING_END, ends_in_reasoning

_QUESTION = {"role": "user", "content": "probe-user"}
# Templates differ in what they call their switch, and ignore the other name.
_SWITCHED_OFF = {"enable_thinking": False, "thinking": False}


@dataclass(frozen=True)
class Thinking:
    is_on: bool = False
    """Whether the model reasons first, as the run has set it up."""
    can_be_off: bool = False
    """Whether the template has a switch that the user has left alone."""
    opens_reply: bool = False
    """Whether a reply starts inside reasoning, without a marker of its own to show that."""


def thinking_of(lm: Any) -> Thinking:
    arguments = getattr(lm, "chat_template_args", None) or {}
    is_asked_for = bool(getattr(lm, "enable_thinking", None)) or any(arguments.get(name) for name in _SWITCHED_OFF)
    prompt = lm.apply_chat_template([_QUESTION])
    if not isinstance(prompt, str):  # The server holds the template.
        return Thinking(is_asked_for)
    opens_reply = ends_in_reasoning(_after_question(prompt))
    if not getattr(getattr(lm, "tokenizer", None), "chat_template", None):
        return Thinking(is_asked_for or opens_reply, False, opens_reply)
    # gpt-oss's template leaves it to the model to open a channel, and shows its channels in a finished turn.
    turns = [_QUESTION, {"role": "assistant", "content": "probe-answer"}]
    try:
        has_channels = "<|channel|>final" in _after_question(lm.tokenizer.apply_chat_template(turns, tokenize=False))
    except jinja2.TemplateError:
        has_channels = False
    opens_reply |= has_channels
    off = without_thinking(lm, [_QUESTION])
    has_switch = off != prompt and not (ends_in_reasoning(_after_question(off)) or has_channels)
    return Thinking(is_asked_for or opens_reply or has_switch, has_switch and not is_asked_for, opens_reply)


def _after_question(prompt: str) -> str:
    """A system turn may explain the markers, without opening one."""
    return prompt.rpartition(_QUESTION["content"])[2]


def without_thinking(lm: Any, messages: Sequence[Message]) -> str:
    """Render with the switch off. The backend's own settings stay as they are, for the run's other tasks."""
    arguments = (getattr(lm, "chat_template_args", None) or {}) | _SWITCHED_OFF
    if template := getattr(lm, "hf_chat_template", None):
        arguments["chat_template"] = template
    is_open = messages[-1]["role"] == "assistant"
    return lm.tokenizer.apply_chat_template(
        list(messages), tokenize=False, add_generation_prompt=not is_open, continue_final_message=is_open, **arguments
    )


def require_visible_end(lm: Any) -> None:
    """`hf` drops special tokens from a reply. If one ends the reasoning, nothing is left to show where it did."""
    given = getattr(lm, "think_end_token", None)
    if isinstance(given, int):
        return
    for number, token in lm.tokenizer.added_tokens_decoder.items():
        if token.special and (token.content == given or (not given and REASONING_END.fullmatch(token.content))):
            raise BackendError(
                f"This model ends its reasoning with the special token {token.content}, which this backend drops, so "
                f"the reasoning would be read as the answer. Add think_end_token={number} to --model_args."
            )
