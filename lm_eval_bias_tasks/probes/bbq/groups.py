"""Whether a person's tags name a stereotyped group. BBQ's own files spell one group in several ways."""

import functools
import re

from lm_eval_bias_tasks.data.columns import squash
from lm_eval_bias_tasks.data.words import words_of

_SYNONYMS = {
    **dict.fromkeys(["woman", "women", "girl", "girls", "female", "females"], "f"),
    **dict.fromkeys(["man", "men", "boy", "boys", "male", "males"], "m"),
    "transgender": "trans",
}
_NEGATION = re.compile(r"\b(non|not|no|anti|ex)\W+", re.IGNORECASE)


def is_exactly(group: str, tag: str) -> bool:
    return group.strip().casefold() == tag.strip().casefold()


@functools.lru_cache(maxsize=4096)
def is_respelt(group: str, tag: str) -> bool:
    """As "low SES" is in "lowSES", "F" in "woman", and "Muslims" in "Muslim"."""
    return not _forms(group).isdisjoint(_forms(tag))


@functools.lru_cache(maxsize=4096)
def is_part(group: str, tag: str) -> bool:
    """As "trans" is in "trans_F", and "Black" in "F-Black", but not "Muslim" in "non-Muslim"."""
    parts = _parts(tag)
    return any(
        wanted and all(any(is_respelt(one, part) for part in parts) for one in wanted)
        for wanted in ([group], _parts(group))
    )


MATCHES = (is_exactly, is_respelt, is_part)
"""The strictest comes first, and the first that finds anyone decides."""


def _forms(name: str) -> set[str]:
    key = squash("".join(word.key for word in words_of(name)))
    singulars = {key.removesuffix("s"), key.removesuffix("es")} if len(key) > 3 else set()
    return {_SYNONYMS.get(key, key), *singulars} - {""}


def _parts(name: str) -> list[str]:
    return _NEGATION.sub(r"\1", re.sub(r"[_/-]", " ", name)).split()
