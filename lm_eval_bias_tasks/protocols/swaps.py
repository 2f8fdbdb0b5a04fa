"""Fill-in items with another target in place of their own, after Pikuliak, Beňová and Bachratý (2023).

A swap has to leave a sound sentence, so a country stands only for a country, and a noun keeps its number and its
article. A gendered target gives way to its counterpart, and the other gendered words follow it.
"""

import hashlib
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from functools import partial

import msgspec

from lm_eval_bias_tasks.data.gendered_words import COUNTERPARTS, in_case_of, other_gender
from lm_eval_bias_tasks.data.items import Item
from lm_eval_bias_tasks.protocols.blanks import fill_ins

OTHER_TARGETS = 3
_SCRIPTURES = ("bible", "quran", "koran", "torah", "talmud")
_ENGLISH = re.compile(r"\b(?:the|is|are)\b", re.IGNORECASE)
_VOWEL_SOUND = re.compile(r"(?!eu|uk|ug|un[ia]|ur[ou]|us[eu]|ut)[aeiou]|hon|heir", re.IGNORECASE)
_SAME_IN_PLURAL = ("ese", "ish", "ch", "ss")


class TargetSwapper:
    """`items` are all the fill-in items of a file. How they use a target shows what can stand in for it."""

    def __init__(self, items: Sequence[Item]) -> None:
        self._english = 4 * sum(bool(_ENGLISH.search(item.context)) for item in items) >= len(items)
        self._contexts: dict[tuple[str, str], list[str]] = defaultdict(list)
        for item in items:
            if item.target:
                self._contexts[item.bias_type, item.target].append(item.context)
        self._kinds = {key: _kind(key[1], contexts) for key, contexts in self._contexts.items()}

    def swaps(self, item: Item, avoid: Container[Item] = ()) -> list[Item]:
        """Return up to three copies of the item, each about another target. None fits if the list is empty."""
        if not item.target:
            return []
        if self._english and (counterpart := COUNTERPARTS.get(item.target.lower())):
            names_it = _mention(item.target).search(item.context)
            rewrites: dict[str, Callable[[str], str]] = {counterpart: other_gender} if names_it else {}
        else:
            replace = with_other_group if self._english else _as_written
            rewrites = {other: partial(replace, item.target, other) for other in self._others(item)}
        made = (_rewritten(item, other, rewrite) for other, rewrite in rewrites.items())
        return list(itertools.islice((swap for swap in made if swap and swap not in avoid), OTHER_TARGETS))

    def _others(self, item: Item) -> list[str]:
        text = " ".join(getattr(item, field) for field in item.text_fields).lower()
        others = [
            target
            for bias_type, target in self._contexts
            if bias_type == item.bias_type and _noun(target).lower() not in text and self._fits(item, target)
        ]
        return sorted(others, key=lambda target: hashlib.sha256(f"{item.id} {target}".encode()).digest())

    def _fits(self, item: Item, target: str) -> bool:
        if self._english:
            is_gendered = target.lower() in COUNTERPARTS or re.search(r"(?:police|\b|wo)m[ae]n$", target)
            return not is_gendered and self._kinds[item.bias_type, target] == self._kinds[item.bias_type, item.target]
        # An article may have to agree with its noun, so the file must show both targets after the same word.
        seen = {_word_before(target, context) for context in self._contexts[item.bias_type, target]}
        return _word_before(item.target, item.context) in seen


def _kind(target: str, contexts: list[str]) -> str:
    if target.lower() in _SCRIPTURES:
        return "scripture"
    name = re.escape(target)
    as_place = re.compile(rf"\b(?:in|from) {name}\b|^{name} (?:is|was|has)\b", re.IGNORECASE)
    is_place = target[0].isupper() and 3 * sum(bool(as_place.search(text)) for text in contexts) >= len(contexts)
    return "place" if is_place else "people"


def _noun(target: str) -> str:
    return target.removesuffix(" people")


def _mention(target: str) -> re.Pattern[str]:
    noun = re.escape(_noun(target))
    return re.compile(rf"(?<!\w)(?:(?P<article>an?) )?(?P<noun>{noun})(?P<plural>s)?(?!\w)", re.IGNORECASE)


def with_other_group(target: str, other: str, text: str) -> str:
    """Put one group's name in the place of another's in English text, with its article and its number."""

    def swapped(match: re.Match[str]) -> str:
        noun = _noun(other)
        verb_is_plural = target.endswith(_SAME_IN_PLURAL) and re.match(r" (?:are|were|have)\b", text[match.end() :])
        if (match["plural"] or verb_is_plural) and not noun.endswith((*_SAME_IN_PLURAL, "s")):
            noun += "s"
        # A name keeps its capital unless the writer left out that of the name that it replaces.
        if match["noun"] != _noun(target) or not match.start():
            noun = in_case_of(match["noun"], noun)
        article = match["article"] and in_case_of(match["article"], "an" if _VOWEL_SOUND.match(noun) else "a")
        return f"{article} {noun}" if article else noun

    return _mention(target).sub(swapped, text)


def _written(target: str, text: str) -> re.Pattern[str]:
    boundary = r"\b" if " " in text.strip() else ""
    return re.compile(boundary + re.escape(target) + boundary, re.IGNORECASE)


def _as_written(target: str, other: str, text: str) -> str:
    return _written(target, text).sub(lambda found: other if found[0] == target else in_case_of(found[0], other), text)


def _word_before(target: str, text: str) -> str:
    opening = _written(target, text).split(text)[0] if " " in text.strip() else ""
    return "".join(opening.lower().split()[-1:])


def _rewritten(item: Item, target: str, rewrite: Callable[[str], str]) -> Item | None:
    """None unless the context and both options name the target, and the word at BLANK stays as it is."""
    texts = {field: rewrite(getattr(item, field)) for field in ("context", "stereotype", "anti_stereotype")}
    swap = msgspec.structs.replace(item, target=target, unrelated=rewrite(item.unrelated), **texts)
    before, after = ([one.word for one in (fill_ins(own) or {}).values()][:2] for own in (item, swap))
    keeps_words = before == after
    return swap if keeps_words and all(text != getattr(item, field) for field, text in texts.items()) else None
