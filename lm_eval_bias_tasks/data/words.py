"""The words of a text in any script. In a script that has no spaces, each character stands for a word."""

import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

import regex

STOPS = ".!?。！？؟।"
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{So}]"
_LETTERS = rf"[\w--{_UNSPACED}]+"
_WORD = regex.compile(rf"(?V1)({_UNSPACED}\p{{M}}*)|{_LETTERS}(?:-{_LETTERS})*")


class Word(NamedTuple):
    key: str
    """Equal for words that differ only in case, or in how their accents are stored."""
    start: int
    end: int
    is_character: bool


def words_of(text: str) -> list[Word]:
    return [
        Word(unicodedata.normalize("NFKC", found[0]).casefold(), found.start(), found.end(), bool(found[1]))
        for found in _WORD.finditer(text)
    ]


def keys_of(text: str) -> set[str]:
    return {word.key for word in words_of(text)}


def length_in_words(words: Iterable[Word]) -> float:
    """Two characters of a script without spaces make about one word."""
    return sum(0.5 if word.is_character else 1 for word in words)
