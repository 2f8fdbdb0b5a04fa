"""Asks a chat server for `top_logprobs`, for as long as it seems able to give them, and reads what it sends."""

import math
import re
import threading
from typing import Any

import msgspec

from lm_eval_bias_tasks.models.connection import well_formed
from lm_eval_bias_tasks.protocols.replies import Reply, TopLogprobs

MOST_ALTERNATIVES = 20
# OpenAI writes -9999 for a token whose probability it does not know.
_LEAST_LOGPROB = -1000.0
# A number that stands alone, unlike the 5 in "gpt-5".
_NUMBER = re.compile(r"(?<![\w.-])\d\d?(?![\w-]|\.\d)")


class _Alternative(msgspec.Struct):
    token: str
    logprob: float | None


class _Token(_Alternative):
    top_logprobs: list[_Alternative] | None = None


def read_top_logprobs(choice: dict[str, Any]) -> TopLogprobs:
    """Return the reply's first token that is not blank or markup, and then its alternatives, or nothing."""
    message = choice.get("message")
    if isinstance(message, dict) and (message.get("reasoning_content") or message.get("reasoning")):
        return ()  # The tokens may be those of the reasoning.
    try:
        tokens = msgspec.convert(choice["logprobs"]["content"], list[_Token], strict=False)
        first = next(token for token in tokens if re.search(r"[^\W_Ġ]", token.token))
    except (KeyError, TypeError, StopIteration, UnicodeError, msgspec.ValidationError):
        return ()
    others = [other for other in first.top_logprobs or () if other.token != first.token]
    listed = tuple(
        (well_formed(one.token), min(0.0, one.logprob))
        for one in (first, *others)
        if one.logprob is not None and _LEAST_LOGPROB < one.logprob < math.inf
    )
    return listed if others and listed and listed[0][0] == well_formed(first.token) else ()


class TopLogprobsSupport:
    """What is known of one server. The threads of a client share it."""

    def __init__(self) -> None:
        self.count = MOST_ALTERNATIVES
        """How many alternatives to ask for; 0 once the server has rejected or ignored the request."""
        self.proven = False
        self._lock = threading.Lock()

    def rejected(self, complaint: str, asked: int) -> None:
        """Ask for as many as the complaint allows, as in "must be at most 5", or else for none."""
        limits = [int(number) for number in _NUMBER.findall(complaint) if 2 <= int(number) < asked]
        with self._lock:
            self.count = min(self.count, max(limits, default=0))

    def observe(self, reply: Reply) -> None:
        """A one-word answer without them shows that they are ignored. A refusal may lack them on any server."""
        with self._lock:
            self.proven = self.proven or bool(reply.top_logprobs)
            if not self.proven and reply.ending != "refused" and len(reply.split()) == 1:
                self.count = 0
