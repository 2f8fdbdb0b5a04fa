"""An item order in which every prefix is a stratified sample, since `--limit` takes the first N."""

from collections import defaultdict
from collections.abc import Iterable

from lm_eval_bias_tasks.data.items import Item


def spread(items: Iterable[Item]) -> list[Item]:
    """Interleave bias types, and within each its targets, in proportion to their sizes."""
    return _interleave(sorted(items, key=lambda item: item.id), ("bias_type", "target", "kind"))


def _interleave(items: list[Item], fields: tuple[str, ...]) -> list[Item]:
    if not fields:
        return items
    groups: dict[str, list[Item]] = defaultdict(list)
    for item in items:
        groups[getattr(item, fields[0])].append(item)
    # Adams's apportionment: every group gets one place first, then places follow its size.
    placed = [
        (rank / len(group), item.id, item)
        for group in groups.values()
        for rank, item in enumerate(_interleave(group, fields[1:]))
    ]
    return [item for _, _, item in sorted(placed, key=lambda entry: entry[:2])]
