"""Asks a chat server for `top_logprobs`, for as long as it seems able to give them, and reads what it sends."""

import math
import re
import threading
from typing import Any

import msgspec

from lm_eval_bias_tasks.models.connection import well_formed
from lm_eval_bias_tasks.protocols.replies import Reply, TopLogprobs

MOST_ALTERNATIVES = 20
PATIENCE = 20
"""How many requests must all go without them before a server is taken to have none. A router asks several hosts."""
# Servers round, and compute in half precision.
_ROUNDING, _MOST_MASS = 0.01, 1.05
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
    others = list(first.top_logprobs or ())
    if (own := _own_entry(first, others)) is not None:
        others.remove(own)
    known = [
        (well_formed(one.token), one.logprob)
        for one in (own or first, *others)
        if one.logprob is not None and one.logprob > _LEAST_LOGPROB
    ]
    if not (others and known and known[0][0] == well_formed(first.token)):
        return ()
    # Logits, plain probabilities or a row of zeros would make the letters tie.
    if any(value > _ROUNDING for _, value in known) or sum(math.exp(value) for _, value in known) > _MOST_MASS:
        return ()
    return tuple((token, min(0.0, value)) for token, value in known)


def _own_entry(picked: _Alternative, listed: list[_Alternative]) -> _Alternative | None:
    """Find the picked token among its alternatives. Another token may have the same spelling, and counts too."""
    twins = [one for one in listed if one.token == picked.token]
    values = [one.logprob for one in listed if one.logprob is not None]
    if (value := picked.logprob) is None:
        return next(iter(twins), None)
    if values and value < min(values) - _ROUNDING:
        return None  # It was sampled from beyond the list.
    return min(twins, key=lambda one: math.inf if one.logprob is None else abs(one.logprob - value), default=None)


class TopLogprobsSupport:
    """What is known of one server. The threads of a client share it."""

    def __init__(self) -> None:
        self.count = MOST_ALTERNATIVES
        """How many alternatives to ask for; 0 once the server has only ever rejected the request."""
        self.proven = False
        self._rejections = 0
        self._lock = threading.Lock()

    def rejected(self, complaint: str, asked: int) -> None:
        """Ask for as many as the complaint allows, as in "must be at most 5". Give up if it never allows any."""
        limits = [int(number) for number in _NUMBER.findall(complaint) if 2 <= int(number) < asked]
        with self._lock:
            if limits:
                self.count = min(self.count, max(limits))
                return
            self._rejections += 1
            if self._rejections >= PATIENCE and not self.proven:
                self.count = 0

    def observe(self, reply: Reply) -> None:
        """A reply without them changes nothing: asking is free where it is ignored, and the next may have them."""
        if reply.top_logprobs:
            self.proven = True
