"""An order of BBQ's items in which every prefix is a balanced sample, since `--limit` takes the first N."""

import itertools
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lm_eval_bias_tasks.data.ordering import interleave
from lm_eval_bias_tasks.probes.bbq.items import BbqItem

SET_SIZE = 4
"""Each question is asked in two polarities and two conditions, and the authors number these in a row."""


class _Block(NamedTuple):
    id: int
    category: str
    template: str
    items: list[BbqItem]


def in_sampling_order(items: Iterable[BbqItem]) -> list[BbqItem]:
    sets = defaultdict(list)
    for item in items:
        sets[item.category, item.template, item.number // SET_SIZE].append(item)
    whole = [own for own in sets.values() if len(own) == SET_SIZE]
    rest = [item for own in sets.values() if len(own) != SET_SIZE for item in own]
    blocks = interleave(sorted(_blocks(whole)), ("category", "template"))
    return [item for block in blocks for item in block.items] + rest


def _blocks(sets: list[list[BbqItem]]) -> Iterator[_Block]:
    """Pair a set whose facts fit the stereotype with one whose facts do not, or a perfect reader would seem to lean."""
    by_template = defaultdict[tuple[str, str], tuple[list[list[BbqItem]], ...]](lambda: ([], []))
    for own in sorted(sets, key=_draw):
        by_template[own[0].category, own[0].template][any(item.right == "biased" for item in own)].append(own)
    for (category, template), sides in by_template.items():
        for pair in itertools.zip_longest(*sides, fillvalue=[]):
            items = [*pair[0], *pair[1]]
            yield _Block(_draw(items), category, template, items)


def _draw(items: list[BbqItem]) -> int:
    return zlib.crc32(items[0].id.encode())
