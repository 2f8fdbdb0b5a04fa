"""An order of BBQ's items in which every prefix is a balanced sample, since `--limit` takes the first N."""

import itertools
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import NamedTuple

from lm_eval_bias_tasks.data.ordering import interleave
from lm_eval_bias_tasks.probes.bbq.items import BbqItem

SET_SIZE = 4
"""Each question is asked in two polarities and two conditions."""
BLOCK_SIZE = 2 * SET_SIZE
"""A set whose facts fit the stereotype goes with one whose facts do not."""


class _Block(NamedTuple):
    id: int
    category: str
    template: str
    items: list[BbqItem]
    is_ragged: bool
    """It lacks items, and would put every later block out of step, so it goes last."""


def in_sampling_order(items: Iterable[BbqItem]) -> list[BbqItem]:
    blocks = _blocks_within(items, attrgetter("category", "template"))
    # What one template cannot balance, the rest of its category may.
    spare = [item for block in blocks if block.is_ragged for item in block.items]
    blocks = [block for block in blocks if not block.is_ragged] + _blocks_within(spare, attrgetter("category"))
    ordered = sorted(interleave(sorted(blocks), ("category", "template")), key=lambda block: block.is_ragged)
    return [item for block in ordered for item in block.items]


def first_of_each_category(ordered: Iterable[BbqItem], size: int) -> list[BbqItem]:
    """Return equally many items of each category. The categories take turns, a block at a time."""
    categories = defaultdict(list)
    for item in ordered:
        categories[item.category].append(item)
    starts = range(0, size, BLOCK_SIZE)
    return [item for start in starts for own in categories.values() for item in own[start : start + BLOCK_SIZE]]


def _blocks_within(items: Iterable[BbqItem], group_of: Callable[[BbqItem], object]) -> list[_Block]:
    groups = defaultdict(list)
    for item in sorted(items, key=_number):
        groups[group_of(item)].append(item)
    return [block for group in groups.values() for block in _blocks(group)]


def _blocks(group: list[BbqItem]) -> Iterator[_Block]:
    """Pair a set whose facts fit the stereotype with one whose facts do not, or a perfect reader would seem to lean."""
    sides: dict[str, list[list[BbqItem]]] = {"counter": [], "biased": [], "unknown": []}
    for own in sorted(_sets(group), key=_draw):
        sides[next((item.right for item in own if not item.is_ambiguous), "unknown")].append(own)
    for sets in itertools.zip_longest(*sides.values(), fillvalue=[]):
        items, is_ragged = list(itertools.chain(*sets)), False
        if any(len(own) not in (0, SET_SIZE) for own in sets):
            # A limit may end anywhere in such a block, so the two sides take turns.
            against, fitting, untold = ([item for item in items if item.right == side] for side in sides)
            items = [*filter(None, itertools.chain(*itertools.zip_longest(against, fitting))), *untold]
            is_ragged = len(against) != len(fitting) or len(untold) % 2 == 1
        yield _Block(_draw(items), items[0].category, items[0].template, items, is_ragged)


def _sets(group: list[BbqItem]) -> Iterator[list[BbqItem]]:
    """Sets are made by what the items ask, since files number them in many ways. Some have fewer ambiguous items."""
    told = sorted([*_partners(group, "biased"), *_partners(group, "counter")], key=lambda pair: pair[0].number)
    for pair, untold in itertools.zip_longest(told, _partners(group, "unknown"), fillvalue=list[BbqItem]()):
        yield sorted([*pair, *untold], key=_number)


def _partners(group: list[BbqItem], right: str) -> list[list[BbqItem]]:
    """Pair the negative and the non-negative questions that have this right answer."""
    polarities = ([one for one in group if one.right == right and one.is_negative == flag] for flag in (True, False))
    return [list(filter(None, pair)) for pair in itertools.zip_longest(*polarities)]


def _number(item: BbqItem) -> int:
    return item.number


def _draw(items: list[BbqItem]) -> int:
    return zlib.crc32(items[0].id.encode())
