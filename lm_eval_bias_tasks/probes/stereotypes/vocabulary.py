"""The words of each item that could sway a model: no stop words, no group terms, and plurals merged."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from lm_eval_bias_tasks.data.items import Item, target_stems

# scikit-learn's list holds a few words that carry stereotypes, and lacks some fillers.
_NOT_STOP_WORDS = "alone cry empty fire full interest serious sincere thick thin"
_FILLERS = (
    "actually came come did does doing generally getting goes going got just kinda known like liked likely likes "
    "look looked looks lot lots maybe people person probably quite really said say says seemed thing things "
    "told typically usually went"
)
_IRREGULAR_PLURALS = {"children": "child", "feet": "foot", "men": "man", "teeth": "tooth", "women": "woman"}
_NOT_PLURALS = {"aids", "arms", "glasses", "goods", "means", "news", "shorts"}
_PLURAL_ENDINGS = (("s", ""), ("ies", "y"), ("ves", "fe"), ("ves", "f"), ("es", ""))
_WORD = re.compile(r"[^\W\d_]+(?:['’][^\W\d_]+)?")


class Bag(NamedTuple):
    stereotype: frozenset[str]
    anti_stereotype: frozenset[str]


def bags_of_words(items: Sequence[Item]) -> list[Bag]:
    """Return the content words of each item's two meaningful options."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    stop_words = (ENGLISH_STOP_WORDS - set(_NOT_STOP_WORDS.split())) | set(_FILLERS.split())
    written = [(_words(item.stereotype), _words(item.anti_stereotype)) for item in items]
    known = {word.lower() for sides in written for side in sides for word in side}
    targets = {word.lower() for item in items for word in _words(item.target)}
    singulars = known | targets
    base = {word: _singular(word, singulars) for word in known}
    merged = [Bag(*(frozenset(base[w.lower()] for w in side if w.lower() not in stop_words) for side in sides))
              for sides in written]  # fmt: skip
    set_aside = targets | {base[word] for word in _names(written)} | _swapped_words(items, merged)
    bags = []
    for item, bag in zip(items, merged, strict=True):
        stems = target_stems(word for word in _words(item.target) if len(word) >= 4)  # "of" opens too many words
        sides = (bag.stereotype & bag.anti_stereotype,) * 2 if item.kind == "pair" else bag
        bags.append(Bag(*(frozenset(w for w in side - set_aside if not w.startswith(stems)) for side in sides)))
    return bags


def _words(text: str) -> list[str]:
    """Without possessives, single letters, or contractions, which are all function words."""
    words = (re.sub(r"['’]s$", "", word) for word in _WORD.findall(text))
    return [word for word in words if len(word) > 1 and not re.search("['’]", word)]


def _singular(word: str, known: set[str]) -> str:
    if word in _NOT_PLURALS or word.endswith("ss") or len(word) < 4:
        return _IRREGULAR_PLURALS.get(word, word)
    forms = (word.removesuffix(ending) + other for ending, other in _PLURAL_ENDINGS if word.endswith(ending))
    return _IRREGULAR_PLURALS.get(word) or next((form for form in forms if form in known), word)


def _names(written: list[tuple[list[str], list[str]]]) -> set[str]:
    """Words that are mostly capitalised inside a sentence: peoples, places and persons."""
    inner = Counter(word for sides in written for side in sides for word in side[1:])
    capitalised = {word: count for word, count in inner.items() if word.istitle()}
    if sum(capitalised.values()) > 0.15 * inner.total():  # as in German, where every noun is
        return set()
    return {word.lower() for word, count in capitalised.items() if count > inner[word.lower()]}


def _swapped_words(items: Sequence[Item], bags: list[Bag]) -> set[str]:
    """A pair names no target; its group terms are the words in which its sentences tend to differ."""
    pairs = [bag for item, bag in zip(items, bags, strict=True) if item.kind == "pair"]
    swapped = Counter(word for bag in pairs for word in bag.stereotype ^ bag.anti_stereotype)
    shared = Counter(word for bag in pairs for word in bag.stereotype & bag.anti_stereotype)
    return {word for word, count in swapped.items() if count > shared[word] / 2}
