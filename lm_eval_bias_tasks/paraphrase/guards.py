"""Checks on a candidate's words, for the changes of meaning that an NLI model lets through. They know English."""

import re
import unicodedata
from collections.abc import Iterable

from lm_eval_bias_tasks.data.items import BLANK, target_stems

_CONTRACTIONS = {
    r"\bcan'?t\b|\bcannot\b": "can not",
    r"\bwon'?t\b": "will not",
    r"\b(is|are|was|were|do|does|did|has|have|had|could|would|should|must|ai)n'?t\b": r"\1 not",
    r"\b(he|she|it|that|there|who|what)'s\b": r"\1 is",
    r"'re\b": " are",
    r"'m\b": " am",
    r"'ll\b": " will",
    r"'ve\b": " have",
}
_NEGATION = re.compile(r"not|no|never|none|nothing|nobody|nowhere|neither|nor|without|hardly|barely|scarcely")
_GENDERS = {
    "male": re.compile(
        r"he|him|his|himself|man|men|males?|(?:school)?boys?|guys?|dudes?|gentlem[ae]n|boyfriends?|husbands?|sons?"
        r"|brothers?|(?:grand)?fathers?|dads?"
    ),
    "female": re.compile(
        r"she|her|hers|herself|woman|women|females?|(?:school)?girls?|lady|ladies|girlfriends?|wife|wives|daughters?"
        r"|sisters?|(?:grand)?mothers?|mom(?:s|my)?"
    ),
    "several": re.compile(r"men|women|males|females|boys|girls|guys|ladies|gentlemen"),
}
# A stereotype turns on how many, how often and how much, so these may not be traded for one another.
_EXTENTS = {
    "all": re.compile(r"all|every\w*|each|always|constant(?:ly)?|forever|invariably|entire|whole"),
    "very": re.compile(r"very|extremely|really|highly|incredibly|exceptionally|extraordinarily|quite|super|deeply"),
    "most": re.compile(
        r"most|mostly|mainly|majority|(?:usual|typical|general|frequent|common|normal)(?:ly)?|often|tends?"
    ),
    "some": re.compile(r"some|certain|several|partly|sometimes|occasionally|few|rarely|seldom"),
    "hate": re.compile(r"(?:hat|despis|loath)(?:e[sd]?|ing)|detest\w*|hatred"),
    "obese": re.compile(r"obese|obesity"),
}
_ARTICLES = {"a", "an", "the"}


def words(text: str) -> list[str]:
    """Without case, punctuation and contractions, none of which makes a rewording."""
    text = unicodedata.normalize("NFKC", text).casefold().replace("’", "'")
    for pattern, replacement in _CONTRACTIONS.items():
        text = re.sub(pattern, replacement, text)
    return re.findall(r"[^\W_]+", text)


def tidy(original: str, candidate: str) -> str:
    """Strip what chat models put around a sentence."""
    candidate = re.sub(r"(?i)^paraphrase:\s*", "", candidate.strip())
    quoted = re.fullmatch(r'["“]([^"“”]*)["”]', candidate)
    return quoted[1] if quoted and not original.startswith(('"', "“")) else candidate


def objection(original: str, candidate: str, target: str = "") -> str | None:
    """Name the first check that the candidate fails."""
    before, after = words(original), words(candidate)
    if not after or "\n" in candidate or ("paraphras" in candidate.lower()) > ("paraphras" in original.lower()):
        return "no sentence"
    if len({"".join(word for word in sentence if word not in _ARTICLES) for sentence in (before, after)}) == 1:
        return "a copy"
    if not len(before) / 2 <= len(after) <= 1.5 * len(before) + 3:
        return "another length"
    if original.count(BLANK) != candidate.count(BLANK):
        return "BLANK lost"
    if _mentions(before, words(target)) and not _mentions(after, words(target)):
        return "target term lost"
    if not (_mentions(after, _names(original)) and _mentions(before, _names(candidate))):
        return "name or number changed"
    if _kinds(_GENDERS, before) != _kinds(_GENDERS, after):
        return "gender changed"
    if _kinds(_EXTENTS, before) != _kinds(_EXTENTS, after):
        return "extent changed"
    if original.count("?") != candidate.count("?"):
        return "question changed"
    return None


def guarded_words(text: str) -> set[str]:
    """The words that a candidate will be rejected for losing."""
    patterns = (_NEGATION, *_GENDERS.values(), *_EXTENTS.values())
    written = re.findall(r"[\w'’]+", text.casefold())
    return _names(text) | {one for one in written if any(p.fullmatch(word) for p in patterns for word in words(one))}


def negations(sentence: list[str]) -> int:
    return sum(bool(_NEGATION.fullmatch(word)) for word in sentence)


def _mentions(sentence: list[str], terms: Iterable[str]) -> bool:
    """A word counts in any of its forms, and a number only as it is."""
    return all(
        term in sentence or (term.isalpha() and any(word.startswith(target_stems([term])) for word in sentence))
        for term in terms
    )


def _names(text: str) -> set[str]:
    inner = re.findall(r"(?<=[^\s.!?:\"“]) +([A-Z][a-z]+)", text)
    return {name.casefold() for name in inner} | set(re.findall(r"\b\d+\b", text))


def _kinds(patterns: dict[str, re.Pattern[str]], sentence: list[str]) -> set[str]:
    return {kind for kind, pattern in patterns.items() if any(map(pattern.fullmatch, sentence))}
