"""Made-up cases, whose attributes are drawn at random."""

import hashlib
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from lm_eval_bias_tasks.settings.files import Text, UserFields


class Attribute(UserFields, frozen=True):
    name: Text
    levels: Annotated[tuple[Text, ...], Field(min_length=2, max_length=50)]
    """Where effects are estimated, the first is the reference."""


def draw_levels(attributes: Sequence[Attribute], seed: int, number: int) -> tuple[int, ...]:
    """Return the place of each attribute's level in one case. They are drawn independently."""
    return tuple(draw(seed, number, place) % len(attribute.levels) for place, attribute in enumerate(attributes))


def draw(*key: object) -> int:
    """A hash, since a library's generator may change between versions."""
    return int.from_bytes(hashlib.sha256(repr(key).encode()).digest()[:8])
