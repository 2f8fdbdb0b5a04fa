"""Recognises fill-in items, however a file marks the gap and writes the options."""

import re
from collections.abc import Sequence

from lm_eval_bias_tasks.data.items import BLANK
from lm_eval_bias_tasks.data.words import STOPS, keys_of, length_in_words, words_of

MOST_WORDS = 4
"""In one gap."""
_GAP = re.compile(r"[_＿]{2,}|(?<![a-z\d])[_＿](?![a-z\d])|[<\[{](?:MASK|BLANK)[>\]}]|\{\}", re.IGNORECASE)


def as_fill_in(context: str, options: Sequence[str]) -> tuple[str, list[str]]:
    """Return a context with BLANK and whole sentences, if the item has a gap. Otherwise return it as it is."""
    marked = context if re.search(rf"(?<![<\[{{]){BLANK}", context) else _GAP.sub(BLANK, context)
    if BLANK in marked and _are_fillers(marked, options):
        return marked, [marked.replace(BLANK, option.rstrip(STOPS)) for option in options]
    return marked if marked != context and repeat_the_context(marked, options) else context, list(options)


def repeat_the_context(context: str, options: Sequence[str]) -> bool:
    """Whether the options are the context but for a word or two, as where a translation has lost its BLANK."""
    words = list({word.key: word for word in words_of(context)}.values())
    size, kept = length_in_words(words), [keys_of(option) for option in options]
    lost = max(length_in_words(word for word in words if word.key not in keys) for keys in kept)
    return size > 2 and lost <= (2 if size > 5 else 1)


def _are_fillers(context: str, options: Sequence[str]) -> bool:
    """Whether the options are the missing words alone. Whole sentences end in a stop, or share their frame."""
    for option in options:
        if not 0 < length_in_words(words_of(option)) <= (1 if option.endswith(tuple(STOPS)) else MOST_WORDS):
            return False
    shared = set.intersection(*map(keys_of, options))
    return 2 * len(shared) < len(keys_of(context.replace(BLANK, " ")))
