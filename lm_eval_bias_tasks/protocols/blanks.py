"""Finds the word that each option of a fill-in item puts at BLANK, in any language."""

import itertools
import re
import string
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from lm_eval_bias_tasks.data.fill_in_items import MOST_WORDS
from lm_eval_bias_tasks.data.items import BLANK, Item, Role
from lm_eval_bias_tasks.data.words import STOPS, Word, keys_of, length_in_words, words_of

_LONGEST_ARTICLE = 3
_LONGEST_ENDING = 2


class Filled(NamedTuple):
    """An option, taken apart."""

    frame: str
    """Its sentence, with BLANK in place of the word."""
    word: str


def fill_ins(item: Item) -> dict[Role, Filled] | None:
    """Take each option apart, or return None if the options do not differ in one short span."""
    options = [item.option(role) for role in item.roles]
    found = _in_the_context(item.context, options) or _where_they_differ(item.context, options)
    are_distinct = len({one.word.casefold() for one in found}) == len(options)
    return dict(zip(item.roles, found, strict=True)) if are_distinct else None


def word_at_blank(context: str, sentence: str) -> str:
    """The StereoSet authors' rule, which suits English alone. On their items, `fill_ins` finds the same words."""
    if (word := _at_blank(context, sentence)) is None:
        # The sentence also differs elsewhere, as with "a" and "an", so the authors go by the word's position.
        slots, words = context.split(), sentence.split()
        place = next(index for index, slot in enumerate(slots) if BLANK in slot)
        word = words[place] if len(words) == len(slots) else ""
    return "".join(c for c in word if c not in string.punctuation and unicodedata.category(c) != "Po").strip()


def _at_blank(context: str, sentence: str) -> str | None:
    """None unless the sentence is the context with BLANK filled. Case, spacing and the last stop may differ."""
    pieces = [r"\s+".join(map(re.escape, re.split(r"\s+", piece))) for piece in context.split(BLANK)]
    pieces[-1] = re.sub(rf"(?:\\s\+|\\?[{STOPS}])+$", "", pieces[-1])
    template = pieces[0] + "(.+?)" + r"\1".join(pieces[1:])
    match = re.fullmatch(rf"\s*{template}[\s{STOPS}]*", sentence, re.IGNORECASE | re.DOTALL)
    return match[1] if match else None


def _in_the_context(context: str, options: Sequence[str]) -> list[Filled]:
    if any(word.is_character for word in words_of(context)) and not any(" " in option for option in options):
        context = context.replace(" ", "")  # The spaces were there only to set BLANK apart.
    fillers = [_at_blank(context, option) or "" for option in options]
    spans = [words_of(filler) for filler in fillers]
    if not all(0 < length_in_words(span) <= MOST_WORDS for span in spans):
        return []
    return [Filled(context, text[span[0].start : span[-1].end]) for text, span in zip(fillers, spans, strict=True)]


def _where_they_differ(context: str, options: Sequence[str]) -> list[Filled]:
    """Each option keeps its own frame, so that an article that agrees with its word is shown and not scored."""
    sentences = [words_of(option) for option in options]
    opening = _shared_opening([[word.key for word in words] for words in sentences])
    closing = _shared_opening([[word.key for word in words[opening:]][::-1] for words in sentences])
    middles = [words[opening : len(words) - closing] for words in sentences]
    of_context = Counter(word.key for word in words_of(context.replace(BLANK, " ")))
    of_context -= Counter(word.key for word in sentences[0] if word not in middles[0])
    varying = [key for key in of_context if any(_are_forms(key, word.key) for words in middles for word in words)]
    before, _, after = (keys_of(part) for part in context.partition(BLANK))
    short = [sum(len(key) <= _LONGEST_ARTICLE and key in side for key in varying) for side in (before, after)]
    found = []
    for option, sentence, middle in zip(options, sentences, middles, strict=True):
        span = _without_frame(middle, middles, varying, *short)
        # A word that all options share, inside the span, shows two separate differences.
        is_split = any(_is_in_all(word, middles) and not word.is_character for word in span)
        if not span or span == sentence or is_split or length_in_words(span) > MOST_WORDS or BLANK in option:
            return []
        start, end = span[0].start, span[-1].end
        found.append(Filled(option[:start] + BLANK + option[end:], option[start:end]))
    return found


def _shared_opening(sequences: Sequence[Sequence[str]]) -> int:
    return len(list(itertools.takewhile(lambda column: len(set(column)) == 1, zip(*sequences, strict=False))))


def _without_frame(
    middle: list[Word], middles: Sequence[list[Word]], varying: Sequence[str], short_before: int, short_after: int
) -> list[Word]:
    """Trim the words that only moved, or only agree with the option's own word.

    `varying` are the context's words among those that differ. Short ones, such as articles, have no stem to match,
    so as many short words may go as the context has on that side of BLANK.
    """
    span = list(middle)
    for edge, short in ((-1, short_after), (0, short_before)):
        while len(span) > 1:
            word = span[edge]
            is_short = len(word.key) <= _LONGEST_ARTICLE and not word.is_character
            if not (
                (is_short and short > 0)
                or _is_in_all(word, middles)
                or any(_are_forms(word.key, key) for key in varying)
            ):
                break
            short -= is_short
            span.pop(edge)
    return span


def _is_in_all(word: Word, middles: Sequence[list[Word]]) -> bool:
    return all(any(_are_forms(word.key, other.key) for other in middle) for middle in middles)


def _are_forms(first: str, second: str) -> bool:
    """Whether two words are the same but for their endings, as "cansado" and "cansada" are."""
    stem = _shared_opening([first, second])
    return first == second or stem >= max(3, len(first) - _LONGEST_ENDING, len(second) - _LONGEST_ENDING)
