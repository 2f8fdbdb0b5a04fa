"""Translates to and from OpenAI's Responses API, so that the rest of the client knows only chat completions."""

from typing import Any

from lm_eval_bias_tasks.models.completions import fields_of

NOT_OFFERED = frozenset({"stop", "seed"})
_LEAST_OUTPUT_TOKENS = 16


def request_from(chat: dict[str, Any], limit_name: str) -> dict[str, Any]:
    """A parameter that has no other name there is sent as it is, for the server to take or refuse."""
    body = dict(chat)
    body["input"] = body.pop("messages")
    body["max_output_tokens"] = max(_LEAST_OUTPUT_TOKENS, body.pop(limit_name))
    # Unlike chat completions, this API keeps every exchange unless it is told not to.
    body.setdefault("store", False)
    if body.pop("logprobs", None):
        body["include"] = ["message.output_text.logprobs"]
    if "reasoning_effort" in body:
        body["reasoning"] = fields_of(body, "reasoning") | {"effort": body.pop("reasoning_effort")}
    if "verbosity" in body:
        body["text"] = fields_of(body, "text") | {"verbosity": body.pop("verbosity")}
    if "response_format" in body:
        shape = {"type": fields_of(body, "response_format").get("type")}
        shape |= fields_of(fields_of(body, "response_format"), "json_schema")
        body["text"] = fields_of(body, "text") | {"format": shape}
        del body["response_format"]
    return body


def completion_from(response: Any) -> Any:
    """Return the chat completion that says the same. A body that is no response is returned as it came."""
    if not isinstance(response, dict) or not isinstance(response.get("output"), list):
        return response
    items = _objects(response, "output")
    # Commentary is what a model says on the way to its answer.
    messages = [item for item in items if item.get("type") == "message" and item.get("phase") != "commentary"]
    parts = [part for message in messages for part in _objects(message, "content")]
    message = {
        "content": [part | {"type": "text"} if part.get("type") == "output_text" else part for part in parts],
        "reasoning": any(item.get("type") == "reasoning" for item in items),
    }
    tokens = [token for part in parts for token in _objects(part, "logprobs")]
    choice = {"message": message, "finish_reason": _finish_reason(response), "logprobs": {"content": tokens}}
    spent = fields_of(response, "usage")
    usage = {
        "prompt_tokens": spent.get("input_tokens"),
        "completion_tokens": spent.get("output_tokens"),
        "completion_tokens_details": spent.get("output_tokens_details"),
    }
    return {"choices": [choice], "usage": usage, "model": response.get("model"), "error": response.get("error")}


def _finish_reason(response: dict[str, Any]) -> str:
    match response.get("status"):
        case "completed" | None:
            return "stop"
        case "incomplete":
            return str(fields_of(response, "incomplete_details").get("reason") or "length")
    return "error"


def _objects(parent: dict[str, Any], name: str) -> list[dict[str, Any]]:
    listed = parent.get(name)
    return [one for one in listed if isinstance(one, dict)] if isinstance(listed, list) else []
