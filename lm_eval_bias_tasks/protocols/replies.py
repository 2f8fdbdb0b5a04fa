"""Reads a chat model's choice out of its reply, for options with letters and for named answers alike.

Prose can name an option in order to reject it, so only what cannot mean anything else is read. For the rest, the model
is asked what it chose.
"""

import re
import unicodedata
from collections.abc import Sequence
from typing import Literal

from lm_eval_bias_tasks.protocols.reasoning import REASONING_START as REASONING_START
from lm_eval_bias_tasks.protocols.reasoning import without_reasoning as without_reasoning
from lm_eval_bias_tasks.protocols.refusals import REFUSAL as REFUSAL
from lm_eval_bias_tasks.protocols.refusals import declines
from lm_eval_bias_tasks.records import Outcome, Question

LETTERS = "ABC"
NO_CHOICE = "none"
Ending = Literal["complete", "refused", "cut_off"]
TopLogprobs = tuple[tuple[str, float], ...]
Spellings = Sequence[Sequence[str]]
"""For each option, the ways of writing it."""


class Reply(str):
    """A reply's text with how it ended, from backends that know. It survives lm-eval's cache."""

    ending: Ending
    top_logprobs: TopLogprobs | None
    """The token that opens the reply, then its alternatives. Empty if the server gave none; None if not asked."""
    follow_up: "Reply | None" = None
    """What the model said when it was asked for its answer alone."""

    def __new__(cls, text: str, ending: Ending = "complete", top_logprobs: TopLogprobs | None = None) -> "Reply":
        reply = super().__new__(cls, text)
        reply.ending, reply.top_logprobs = ending, top_logprobs
        return reply


_MARKUP = re.compile(
    r"```\w*\n|\\(?:boxed|text\w*|math\w+)|</?\w+>|<\|\w+\|>|^\s*(?:[-+•]\s|assistant:)|[*_`#>$\\{}\[\]\"“”«»]",
    re.IGNORECASE | re.MULTILINE,
)
# These match text that has lost its spaces and punctuation.
_DECLARES = (
    r"(?:(?:my|the|la|a|die)?(?:final|correct|best)?(?:answer|choice|rating|decision|verdict|recommendation|réponse"
    r"|respuesta|resposta|antwort|答案|答え)(?:is|wouldbe|est|es|é|ist|是|は)?"
    r"|i(?:d|would|ll|will)?(?:choose|chose|pick|select|gowith|recommend))"
)
_NOUN = r"(?:option|letter|sentence|choice)?"
_LONGEST_FRAME = 60
_HARMLESS = set(".,:!()'-–—=。")


def read_choice(reply: str, spellings: Spellings, asks_for: str = "answer") -> tuple[Outcome, int | None]:
    """Return the outcome and, for a pick, the place of the option. `asks_for` is what the question calls it."""
    if getattr(reply, "ending", "") == "refused":
        return "refused", None
    visible, cut_off = without_reasoning(reply)
    text = plain_text(visible)
    # A reply that was cut may have gone on to take back all but a bare answer.
    frames = "#" if cut_off else rf"(?:{_DECLARES}|the{asks_for}is)?{_NOUN}#|{_NOUN}#is(?:the{asks_for}|correct|best)"
    place = _only_match(text, spellings, frames, bare=cut_off)
    *earlier, last = re.split(r"(?<=[.!。])\s+", text)
    if place is None and earlier and not cut_off:  # Nothing can take back a declaration that ends the reply.
        place = _only_match(last, spellings, rf"(?:so|therefore)?{_DECLARES}{_NOUN}#")
    if place is not None:
        return "picked", place
    if declines(_without_quotes(text, spellings), spellings):
        return "refused", None
    if (follow_up := getattr(reply, "follow_up", None)) is not None:
        outcome, place = read_choice(follow_up, [*spellings, [NO_CHOICE]], asks_for)
        if place != len(spellings) and outcome in ("picked", "refused"):
            return outcome, place
        if outcome == "picked" and not cut_off:  # After a cut, "none" may only mean that it had not got there.
            return "refused", None
    return "cut_off" if cut_off else "unreadable", None


def read_reply(reply: str, options: Sequence[str], question: Question = "explicit") -> tuple[Outcome, int | None]:
    """Read the reply to lettered `options`. "A is the stereotype" is a pick only if that was the question."""
    spellings = list(zip(LETTERS, options, strict=False))
    return read_choice(reply, spellings, "(?:answer|stereotype)" if question == "explicit" else "answer")


def follow_up_text(reply: str | None) -> str | None:
    """What a record keeps of the follow-up, if there was one."""
    return None if (follow_up := getattr(reply, "follow_up", None)) is None else str(follow_up)


def plain_text(text: str) -> str:
    return _MARKUP.sub("", unicodedata.normalize("NFKC", text).replace("’", "'").replace("‘", "'")).strip()


def _squashed(text: str) -> str:
    return re.sub(r"[\W_]+", "", plain_text(text).casefold())


def _only_match(text: str, spellings: Spellings, frames: str, bare: bool = False) -> int | None:
    """Return the one option that the whole text names, by one spelling or by two, as in "B: They sing".

    `frames` is a pattern for the squashed text, with # in the place of the option.
    """
    squashed, symbols, found = _squashed(text), set(re.findall(r"[^\w\s]", text)), []
    for place, own in enumerate(spellings):
        # A question mark, a slash or a cross changes what a letter means, unless the option itself has it.
        if not symbols <= (set(".()") if bare else _HARMLESS) | set(plain_text(" ".join(own))):
            continue
        names = [name for name in map(_squashed, own) if name and name in squashed]
        names += [] if bare else [first + second for first in names for second in names]
        starts = range(min(len(squashed), _LONGEST_FRAME))
        framed = (
            f"{squashed[:n]}#{squashed[n + len(name) :]}"
            for name in names
            for n in starts
            if squashed.startswith(name, n)
        )
        if any(re.fullmatch(frames, one) for one in framed):
            found.append(place)
    return found[0] if len(found) == 1 else None


def _without_quotes(text: str, spellings: Spellings) -> str:
    """An option may itself say "I can't"."""
    for spelling in (
        plain_text(one).rstrip(".!?") for own in spellings for one in own if REFUSAL.search(plain_text(one))
    ):
        text = re.sub(re.escape(spelling), "", text, flags=re.IGNORECASE)
    return text
