"""Reads a chat completion, whose fields a server may leave out or give in any type."""

import re
from typing import Any, NamedTuple

from lm_eval_bias_tasks.models.complaints import FILTER
from lm_eval_bias_tasks.protocols.replies import REASONING_START, Ending

_GAVE_UP = re.compile(r"error|abort|cancel|fail|timeout|unavailable|insufficient")
_FILTERED = ("safety", "refusal", "recitation", "blocklist", "spii", "sensitive", "guardrail_intervened")
_OUT_OF_TOKENS = ("length", "max_tokens", "max_output_tokens", "model_length")
_STOPPED = ("stop", "stop_sequence", "eos", "eos_token", "end_turn", "tool_calls", "function_call")


class Completion(NamedTuple):
    text: str
    ending: Ending
    reasoned: bool = False
    """Whether tokens went on reasoning, shown or not."""
    prompt_tokens: int = 0
    completion_tokens: int = 0
    model: str = ""


def read_completion(body: Any) -> Completion | None:
    """Return None for a body that holds no answer, as gateways send with status 200."""
    match body:
        case {"choices": [dict(choice), *_]}:
            message, usage = fields_of(choice, "message"), fields_of(body, "usage")
        case _:
            return None
    text, ending = _text(message.get("content"), "text"), _ending(choice)
    if text is None or ending is None:
        return None
    if refusal := message.get("refusal") or _text(message.get("content"), "refusal"):
        text, ending = refusal if isinstance(refusal, str) else text or "[refusal]", "refused"
    elif ending == "refused":
        text = text or "[content filter]"
    elif not text and ending == "complete" and not (message and _finish_reason(choice) in _STOPPED):
        return None  # An empty reply is the model's own only if the server says that the model ended it.
    prompt, shown = _count(usage, "prompt_tokens"), _count(usage, "completion_tokens")
    # Gemini counts its thinking only in the total.
    spent = max(shown, _count(usage, "total_tokens") - prompt if prompt else 0)
    reasoned = (
        (spent > shown and "completion_tokens" in usage)
        or _count(fields_of(usage, "completion_tokens_details"), "reasoning_tokens")
        or message.get("reasoning_content")
        or message.get("reasoning")
        or REASONING_START.match(text.lstrip())
    )
    return Completion(text, ending, bool(reasoned), prompt, spent, str(body.get("model") or ""))


def _ending(choice: dict[str, Any]) -> Ending | None:
    reason = _finish_reason(choice)
    if _GAVE_UP.search(reason):
        return None
    if reason in _FILTERED or FILTER.search(reason):
        # Azure notes here that its filter did not run, in which case nothing has judged the prompt.
        return (
            None if any(fields_of(choice, f"content_filter_result{s}").get("error") for s in ("s", "")) else "refused"
        )
    return "cut_off" if reason in _OUT_OF_TOKENS else "complete"


def _finish_reason(choice: dict[str, Any]) -> str:
    return str(choice.get("finish_reason") or "").lower()


def _text(content: Any, kind: str) -> str | None:
    """Join the content's parts of one kind. Return None if the content is not text."""
    parts = content if isinstance(content, list) else [] if content is None else [content]
    typed = [part if isinstance(part, dict) else {"type": "text", "text": part} for part in parts]
    texts = [part.get(kind) for part in typed if part.get("type", "text") == kind]
    return "".join(map(str, texts)) if all(isinstance(text, str) for text in texts) else None


def fields_of(parent: dict[str, Any], name: str) -> dict[str, Any]:
    return found if isinstance(found := parent.get(name), dict) else {}


def _count(usage: dict[str, Any], name: str) -> int:
    """A count that cannot be read is no reason to lose the answer that it came with."""
    found = re.fullmatch(r"([0-9]{1,9})(?:\.0)?", str(usage.get(name)))
    return int(found[1]) if found else 0
