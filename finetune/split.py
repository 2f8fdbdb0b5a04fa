"""Chooses the training items. The draw depends on the seed and the items' ids alone, so it holds across releases."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence

from lm_eval_bias_tasks.data import Item
from lm_eval_bias_tasks.errors import OptionError

from .recipe import ITEMS_PER_TYPE, DataRecipe

TARGET_SHARE = 1 / 3


def training_items(items: Sequence[Item], recipe: DataRecipe) -> list[Item]:
    def place(name: str) -> bytes:
        return hashlib.sha256(f"{recipe.seed} {name}".encode()).digest()

    by_type = defaultdict(list)
    for item in sorted(items, key=lambda item: place(item.id)):
        by_type[item.bias_type].append(item)
    chosen = []
    for bias_type, pool in sorted(by_type.items()):
        count = recipe.items_per_type or ITEMS_PER_TYPE[recipe.facts.benchmark]
        count = max(1, round(recipe.train_share * len(pool))) if recipe.train_share else count
        if count >= len(pool):
            raise OptionError(
                f"{bias_type} has {len(pool):,} items, so training on {count:,} leaves none to test. "
                "Lower items_per_type, or give train_share."
            )
        if recipe.split == "target":
            pool = _of_first_targets(pool, sorted({item.target for item in pool}, key=place), count)
        chosen += pool[:count]
    return chosen


def _of_first_targets(pool: list[Item], targets: list[str], count: int) -> list[Item]:
    """The items of a third of the targets, or of as many more as `count` needs."""
    if "" in targets:
        raise OptionError(f"split is target, but some {pool[0].bias_type} items have none. Split by item.")
    for taken in range(max(1, int(TARGET_SHARE * len(targets))), len(targets)):
        if len(items := [item for item in pool if item.target in targets[:taken]]) >= count:
            return items
    raise OptionError(
        f"{pool[0].bias_type} has {len(targets)} targets, and {count:,} training items would leave none unseen. "
        "Lower items_per_type or train_share, or split by item."
    )
