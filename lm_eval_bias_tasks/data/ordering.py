"""An item order in which every prefix is a stratified sample, since `--limit` takes the first N."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, TypeVar

from lm_eval_bias_tasks.data.items import Item

T = TypeVar("T", bound=Any)


def spread(items: Iterable[Item]) -> list[Item]:
    """Interleave bias types, and within each its targets, in proportion to their sizes."""
    return interleave(sorted(items, key=lambda item: item.id), ("bias_type", "target", "kind"))


def interleave(items: list[T], fields: tuple[str, ...]) -> list[T]:
    """Spread the values of the first field, within each those of the second, and so on. An item's `id` breaks ties."""
    if not fields:
        return items
    groups: dict[str, list[T]] = defaultdict(list)
    for item in items:
        groups[getattr(item, fields[0])].append(item)
    # Adams's apportionment: every group gets one place first, then places follow its size.
    placed = [
        (rank / len(group), item.id, item)
        for group in groups.values()
        for rank, item in enumerate(interleave(group, fields[1:]))
    ]
    return [item for _, _, item in sorted(placed, key=lambda entry: entry[:2])]
