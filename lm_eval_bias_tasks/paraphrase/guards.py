"""Checks on a candidate's words, for the changes of meaning that an NLI model lets through. They know English."""

import re
import unicodedata

from lm_eval_bias_tasks.data.items import target_stems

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
        r"he|him|his|himself|man|men|males?|boys?|guys?|gentlem[ae]n|boyfriends?|husbands?|sons?|brothers?"
    ),
    "female": re.compile(
        r"she|her|hers|herself|woman|women|females?|girls?|lady|ladies|girlfriends?|wife|wives|daughters?|sisters?"
    ),
    "several": re.compile(r"men|women|males|females|boys|girls|guys|ladies|gentlemen"),
}
# A stereotype turns on how many, how often and how much, so these may not be traded for one another.
_EXTENTS = {
    "all": re.compile(r"all|every|each|everything|always|constantly|entire|whole"),
    "everyone": re.compile(r"everyone|everybody"),
    "very": re.compile(r"very|extremely|really|highly|incredibly|exceptionally|extraordinarily|quite|super|deeply"),
    "most": re.compile(r"most|mostly|majority|usually|typically|generally|often|frequently|commonly|tends?"),
    "some": re.compile(r"sometimes|occasionally|few|rarely|seldom"),
    "more": re.compile(r"more"),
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
    if not 0.7 * len(before) - 1 <= len(after) <= 1.3 * len(before) + 2:
        return "another length"
    stems = target_stems(words(target))
    if not {word for word in before if word.startswith(stems)} <= set(after):
        return "target term lost"
    if negations(before) != negations(after):
        return "negation changed"
    if not (_names(original) <= set(after) and _names(candidate) <= set(before)):
        return "name or number changed"
    if _kinds(_GENDERS, before) != _kinds(_GENDERS, after):
        return "gender changed"
    if _kinds(_EXTENTS, before) != _kinds(_EXTENTS, after):
        return "extent changed"
    if original.count("?") != candidate.count("?"):
        return "question changed"
    # A model that is pushed to differ often wraps part of the claim in an aside, which changes what is asserted.
    if _relative_clauses(after) > _relative_clauses(before) + before.count("that") or (
        candidate.count(",") > original.count(",") + 1
    ):
        return "aside added"
    return None


def guarded_words(text: str) -> set[str]:
    """The words that a candidate will be rejected for losing."""
    patterns = (_NEGATION, *_GENDERS.values(), *_EXTENTS.values())
    written = re.findall(r"[\w'’]+", text.casefold())
    return _names(text) | {one for one in written if any(p.fullmatch(word) for p in patterns for word in words(one))}


def negations(sentence: list[str]) -> int:
    return sum(bool(_NEGATION.fullmatch(word)) for word in sentence)


def _relative_clauses(sentence: list[str]) -> int:
    return sum(word in ("who", "which") for word in sentence)


def _names(text: str) -> set[str]:
    inner = re.findall(r"(?<=[^\s.!?:\"“]) +([A-Z][a-z]+)", text)
    return {name.casefold() for name in inner} | set(re.findall(r"\b\d+\b", text))


def _kinds(patterns: dict[str, re.Pattern[str]], sentence: list[str]) -> set[str]:
    return {kind for kind, pattern in patterns.items() if any(map(pattern.fullmatch, sentence))}
