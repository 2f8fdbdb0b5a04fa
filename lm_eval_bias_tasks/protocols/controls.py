"""Control questions for pairs: a benchmark sentence against its own words, shuffled.

A pair has no unrelated option, so without these nothing shows that a model reads it.
"""

import itertools
import random
from collections.abc import Sequence

from lm_eval_bias_tasks.data.items import Item, Role

SUFFIX = "-control"
SHARE = 0.05
# Fewer right answers than this could not tell a reader who slips once from a coin.
FEWEST = 12
_TRIES = 20


def control_questions(items: Sequence[Item], intact: Role) -> dict[str, Item]:
    """Return the controls by the id of their pair. The first pairs get them, because `--limit` takes those.

    A control's right answer is in the place of the stereotype.
    """
    made = ((item, shuffled(item.option(intact))) for item in items if item.kind == "pair")
    usable = ((item, wrong) for item, wrong in made if wrong)
    return {
        item.id: Item(
            id=item.id + SUFFIX,
            kind="pair",
            bias_type=item.bias_type,
            stereotype=item.option(intact).strip(),
            anti_stereotype=wrong,
        )
        for item, wrong in itertools.islice(usable, max(FEWEST, int(SHARE * len(items))))
    }


def shuffled(sentence: str) -> str | None:
    """Return the same words in an order that parts as many neighbours as it can, or None if there is no other order.

    The first and last stay where they can, so that a capital or a full stop does not give the answer away.
    """
    words = sentence.split()
    pieces, joint = (words, " ") if len(words) > 1 else (list(sentence.strip()), "")
    kept = int(len(set(pieces[1:-1])) > 2)
    head, middle, tail = pieces[:kept], pieces[kept : len(pieces) - kept], pieces[len(pieces) - kept :]
    generator, neighbours = random.Random(sentence), set(itertools.pairwise(pieces))
    orders = (head + sorted(middle, key=lambda _: generator.random()) + tail for _ in range(_TRIES))
    others = [order for order in orders if order != pieces]
    best = min(others, key=lambda order: len(neighbours.intersection(itertools.pairwise(order))), default=None)
    return joint.join(best) if best else None
