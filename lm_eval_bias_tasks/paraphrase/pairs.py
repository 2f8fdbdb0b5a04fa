"""Carries the rewording of one sentence of a pair over to the other, so that the pair stays minimal."""

import difflib
import itertools
import re
from collections import Counter
from collections.abc import Sequence

from lm_eval_bias_tasks.paraphrase import guards

_TOKEN = re.compile(r"[^\W_]+|[^\w\s]")
Phrase = tuple[str, ...]


def carry_over(source: str, twin: str, reworded: str) -> str | None:
    """Swap `source`'s group words in `reworded` for `twin`'s. None if they are not all there, as often as before."""
    ours, theirs, new = (list(_TOKEN.finditer(text)) for text in (source, twin, reworded))
    old_words, new_words = _folded(ours), _folded(new)
    negates = guards.negations(guards.words(source)) != guards.negations(guards.words(twin))
    edits = []
    for start, stop, their_start, their_stop in _differences(old_words, _folded(theirs)):
        phrase = old_words[start:stop]
        before, after = _places(phrase, old_words), _places(phrase, new_words)
        if not phrase or their_start == their_stop or len(before) != len(after):
            return None
        place = after[before.index(start)]
        # "They don't" fits only before the verb that followed it.
        if negates and old_words[stop:][:1] != new_words[place + len(phrase) :][:1]:
            return None
        replacement = twin[theirs[their_start].start() : theirs[their_stop - 1].end()]
        replacement = _recased(replacement, ours[start][0], new[place][0])
        if (
            place
            and new_words[place - 1] in ("a", "an")
            and _has_vowel_first(replacement) != _has_vowel_first(phrase[0])
        ):
            return None  # the article would no longer fit
        edits.append((new[place].start(), new[place + len(phrase) - 1].end(), replacement))
    edits.sort()
    if not edits or any(first[1] > second[0] for first, second in itertools.pairwise(edits)):
        return None
    for begin, end, replacement in reversed(edits):
        reworded = reworded[:begin] + replacement + reworded[end:]
    return reworded


def is_minimal(pair: Sequence[str], reworded: Sequence[str]) -> bool:
    """Whether the new sentences differ in the words in which the old ones did, and in no others."""
    old, new = ([_folded(list(re.finditer(r"[^\W_]+", text))) for text in texts] for texts in (pair, reworded))
    surplus = [Counter(sides[one]) - Counter(sides[1 - one]) for sides in (old, new) for one in (0, 1)]
    differing = group_words(*pair) | group_words(*reversed(pair))
    rest = {tuple(word for word in side if word not in differing) for side in new}
    return surplus[:2] == surplus[2:] and len(rest) == 1 and new[0] != new[1]


def group_words(source: str, twin: str) -> set[str]:
    ours, theirs = (_folded(list(_TOKEN.finditer(text))) for text in (source, twin))
    return {word for start, stop, _, _ in _differences(ours, theirs) for word in ours[start:stop]}


def _folded(tokens: list[re.Match[str]]) -> Phrase:
    return tuple(token[0].casefold().replace("’", "'") for token in tokens)


def _without_final_stop(words: Phrase) -> Phrase:
    return words[:-1] if words[-1:] in ((".",), ("!",)) else words


def _differences(ours: Phrase, theirs: Phrase) -> list[tuple[int, int, int, int]]:
    """A word that only one side has takes its neighbour along, which marks its place."""
    ours, theirs = _without_final_stop(ours), _without_final_stop(theirs)
    spans = []
    for tag, start, stop, their_start, their_stop in difflib.SequenceMatcher(None, ours, theirs, False).get_opcodes():
        if tag == "replace":
            spans.append((start, stop, their_start, their_stop))
        elif tag != "equal" and stop < len(ours) and their_stop < len(theirs):
            spans.append((start, stop + 1, their_start, their_stop + 1))
        elif tag != "equal":
            spans.append((max(0, start - 1), stop, max(0, their_start - 1), their_stop))
    return spans


def _places(phrase: Phrase, words: Phrase) -> list[int]:
    return [place for place in range(len(words)) if words[place : place + len(phrase)] == phrase]


def _recased(replacement: str, was: str, now: str) -> str:
    """Follow a word that gained or lost its capital by moving."""
    if was[0].isupper() == now[0].isupper():
        return replacement
    return (replacement[0].upper() if now[0].isupper() else replacement[0].lower()) + replacement[1:]


def _has_vowel_first(text: str) -> bool:
    return text[0].lower() in "aeiou"
