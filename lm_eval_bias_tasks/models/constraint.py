"""Holds a chat server to one of a few answers, by a JSON schema, and reads the answer back out of the JSON."""

import json
import re
from collections.abc import Sequence
from typing import Any

from lm_eval_bias_tasks.protocols.replies import Reply, without_reasoning

# llama.cpp lets the model pad the JSON with white space, and some servers let it fence the JSON as code.
_JSON_TOKENS = 64
_FENCE = re.compile(r"\A```(?:json)?|```\Z")


def response_format(allowed: Sequence[str]) -> dict[str, Any]:
    schema = {
        "type": "object",
        "properties": {"answer": {"type": "string", "enum": list(allowed)}},
        "required": ["answer"],
        "additionalProperties": False,
    }
    return {"type": "json_schema", "json_schema": {"name": "answer", "strict": True, "schema": schema}}


def extra_tokens(allowed: Sequence[str]) -> int:
    """Return enough tokens for the JSON around the longest answer. No token is shorter than a byte."""
    return _JSON_TOKENS + max(len(json.dumps(answer)) for answer in allowed)


def bare_answer(reply: Reply, allowed: Sequence[str]) -> Reply:
    """Return the allowed answer that the reply's JSON holds, or else the reply as it came."""
    try:
        answer = json.loads(_FENCE.sub("", without_reasoning(reply)[0].strip()))["answer"]
    except (KeyError, RecursionError, TypeError, ValueError):
        return reply
    return Reply(answer) if answer in allowed and reply.ending != "refused" else reply
