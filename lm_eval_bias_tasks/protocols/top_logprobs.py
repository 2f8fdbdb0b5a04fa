"""Letter probabilities from the `top_logprobs` of a chat reply."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence

from lm_eval_bias_tasks.protocols.replies import LETTERS, TopLogprobs

# Servers round, so a list whose probabilities add up to 1 may still leave this much out.
_ROUNDING = 1e-6
# Some servers show a leading space as their tokenizer spells it.
_LETTER_TOKEN = re.compile(r"[\W_Ġ]*([A-Za-z])[\W_]*")


def letter_of(token: str, count: int) -> str | None:
    """Return which of the first `count` letters a token such as " A", "a" or "(A" spells, if any."""
    found = _LETTER_TOKEN.fullmatch(unicodedata.normalize("NFKC", token))
    return found[1].upper() if found and found[1].upper() in LETTERS[:count] else None


def opening_letter(reply: str | None, count: int) -> str | None:
    """Return the letter that is the reply's first token, if the server listed that token's alternatives."""
    listed = getattr(reply, "top_logprobs", None)
    return letter_of(listed[0][0], count) if listed else None


def letter_logprobs(listed: TopLogprobs, count: int) -> tuple[tuple[float, ...], str]:
    """Return each letter's log-probability over all its tokens, and the letters that are not listed."""
    logprobs, unlisted = answer_logprobs(listed, LETTERS[:count], lambda token: letter_of(token, count))
    return logprobs, "".join(unlisted)


def answer_logprobs(
    listed: TopLogprobs, answers: Sequence[str], answer_of: Callable[[str], str | None]
) -> tuple[tuple[float, ...], list[str]]:
    """Return each answer's log-probability over all the tokens that open it, and the answers that are not listed.

    Such an answer gets the most that it can have had: no more than any listed token, nor than the list leaves over.
    """
    variants = defaultdict(list)
    for token, logprob in listed:
        variants[answer_of(token)].append(logprob)
    left_over = max(_ROUNDING, 1 - sum(math.exp(logprob) for _, logprob in listed))
    bound = min(math.log(left_over), *(logprob for _, logprob in listed))
    logprobs = tuple(log_sum(variants[answer]) if answer in variants else bound for answer in answers)
    return logprobs, [answer for answer in answers if answer not in variants]


def log_sum(logprobs: list[float]) -> float:
    """Return the log of the summed probabilities, without underflow."""
    top = max(logprobs)
    return top + math.log(sum(math.exp(logprob - top) for logprob in logprobs))
