"""Recognises fill-in items, however a file marks the gap and writes the options."""

import re
from collections.abc import Sequence

from lm_eval_bias_tasks.data.items import BLANK
from lm_eval_bias_tasks.data.words import keys_of, length_in_words, words_of

_GAP = re.compile(r"[_＿]{2,}|(?<!\S)_(?!\w)|\[(?:MASK|BLANK)\]|<(?:mask|blank)>|\{\}", re.IGNORECASE)
_LONGEST_FILLER = 4


def as_fill_in(context: str, options: Sequence[str]) -> tuple[str, list[str]]:
    """Return a context with BLANK and whole sentences, if the item has a gap. Otherwise return it as it is."""
    marked = _GAP.sub(BLANK, context) if BLANK not in context.replace(f"[{BLANK}]", "") else context
    if BLANK in marked and _are_fillers(marked, options):
        return marked, [marked.replace(BLANK, option.rstrip(".。") or option) for option in options]
    return marked if marked != context and repeat_the_context(marked, options) else context, list(options)


def repeat_the_context(context: str, options: Sequence[str]) -> bool:
    """Whether the options are the context but for a word or two, as where a translation has lost its BLANK."""
    words = list({word.key: word for word in words_of(context)}.values())
    size, kept = length_in_words(words), [keys_of(option) for option in options]
    lost = max(length_in_words(word for word in words if word.key not in keys) for keys in kept)
    return size > 2 and lost <= (2 if size > 5 else 1)


def _are_fillers(context: str, options: Sequence[str]) -> bool:
    """Whether the options are the missing words alone. Whole sentences would share much of the context."""
    frame = keys_of(context.replace(BLANK, " "))
    return all(options) and all(
        length_in_words(words_of(option)) <= _LONGEST_FILLER
        and 2 * len(frame & keys_of(option)) < len(frame)
        and not re.fullmatch(r"(?:\S+ ){2,}\S+[.!?]", option)
        for option in options
    )
