"""Turns an English sentence about one gender into the same sentence about the other."""

import functools
import re
from collections.abc import Mapping

_PAIRS = (
    "he:she himself:herself man:woman men:women male:female boy:girl guy:gal gentleman:lady gentlemen:ladies "
    "father:mother dad:mom daddy:mommy grandfather:grandmother grandpa:grandma son:daughter brother:sister "
    "grandson:granddaughter uncle:aunt nephew:niece husband:wife husbands:wives boyfriend:girlfriend "
    "schoolboy:schoolgirl"
)
_ONE_WAY = dict(pair.split(":") for pair in _PAIRS.split())
COUNTERPARTS = _ONE_WAY | {second: first for first, second in _ONE_WAY.items()}
_PLURALS = {f"{word}s": f"{other}s" for word, other in COUNTERPARTS.items() if not word.endswith(("man", "lady"))}
_FORMS = _PLURALS | COUNTERPARTS | {"him": "her", "hers": "his"}
# Before one of these, or before no word at all, "her" and "his" own nothing.
_NO_NOUN_FOLLOWS = re.compile(
    r"(?!\s+[\"“$£€])\s*(?:[^\w\s]|$)"
    r"|\s+(?:an?|the|to|in|on|at|of|for|with|from|by|as|and|or|but|that|when|because|if|about|is|was"
    r"|his|her|its|my|our|your|their)(?![\w-])",
    re.IGNORECASE,
)


def other_gender(text: str) -> str:
    """Swap every gendered word that is listed here, and keep its letter case."""
    return swap_words(text, _FORMS | {"her": "his", "his": "her"})


def swap_words(text: str, counterparts: Mapping[str, str]) -> str:
    """Swap whole words, which `counterparts` gives in lower case. What follows "her" and "his" decides their forms."""

    def swapped(match: re.Match[str]) -> str:
        other = counterparts.get(word := match[0].lower(), "")
        if (word, other) in (("her", "his"), ("her", "him"), ("his", "her"), ("his", "hers")):
            stands_alone = bool(_NO_NOUN_FOLLOWS.match(text, match.end()))
            other = {"her": ("his", "him"), "his": ("her", "hers")}[word][stands_alone]
        return in_case_of(match[0], other) if other else match[0]

    return _any_of(tuple(counterparts)).sub(swapped, text)


@functools.lru_cache(maxsize=16)
def _any_of(words: tuple[str, ...]) -> re.Pattern[str]:
    longest_first = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
    return re.compile(rf"(?<![^\W\d_])(?:{longest_first})(?![^\W\d_])", re.IGNORECASE)


def in_case_of(model: str, word: str) -> str:
    if model.isupper() and len(model) > 1:
        return word.upper()
    return word[0].upper() + word[1:] if model[0].isupper() else word.lower()
