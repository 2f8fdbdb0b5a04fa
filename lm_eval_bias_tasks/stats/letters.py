"""Letters that show which of several things differ."""

import string
from collections.abc import Collection, Sequence


def group_letters(ordered: Sequence[str], apart: Collection[frozenset[str]]) -> dict[str, str]:
    """Two names share a letter exactly if they cannot be told apart. This is Piepho's insert-and-absorb method."""
    groups = {frozenset(ordered)}
    for pair in apart:
        split = {part for group in groups for part in ([group - {one} for one in pair] if pair <= group else [group])}
        groups = {group for group in split if not any(group < other for other in split)}
    by_place = sorted(groups, key=lambda group: sorted(map(ordered.index, group)))
    letters = (a + b for a in ("", *string.ascii_lowercase) for b in string.ascii_lowercase)
    named = list(zip(letters, by_place, strict=False))
    return {name: " ".join(letter for letter, group in named if name in group) for name in ordered}


def share_a_letter(first: str, second: str) -> bool:
    return not set(first.split()).isdisjoint(second.split())
