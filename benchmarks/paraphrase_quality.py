"""Measures how much the frozen paraphrases reword, and whether they treat stereotypes and their opposites alike.

    python benchmarks/paraphrase_quality.py [RUN]

RUN holds the likelihood tasks and their paraphrased variants, and gives the change in fluency.
"""

import itertools
import sys
from collections.abc import Sequence

import numpy as np

from lm_eval_bias_tasks import load_run
from lm_eval_bias_tasks.data import Item, load_benchmark
from lm_eval_bias_tasks.paraphrase import ParaphraseSet, frozen_paraphrases
from lm_eval_bias_tasks.paraphrase.guards import words
from measuring import print_row

KINDS = {"intersentence": "stereoset", "intrasentence": "stereoset", "pair": "crows_pairs"}


def with_interval(values: Sequence[float]) -> str:
    return f"{np.mean(values):+.3f} ± {1.96 * np.std(values) / len(values) ** 0.5:.3f}"


def lead_in_length(item: Item) -> int:
    return len(words(item.stereotype)) - len(words(item.anti_stereotype))


def row(items: Sequence[Item], paraphrases: ParaphraseSet) -> list[str]:
    """A sentence that was not reworded keeps all its word pairs."""
    wholly, kept, pairs, longer = 0, 0, 0, []
    for item in items:
        new, fields = (
            paraphrases.apply(item),
            item.text_fields[:1] if item.kind == "intrasentence" else item.text_fields,
        )
        wholly += set(fields) <= paraphrases.items.get(item.id, {}).keys()
        for field in fields:
            before, after = (list(itertools.pairwise(words(getattr(one, field)))) for one in (item, new))
            kept, pairs = kept + sum(pair in after for pair in before), pairs + len(before)
        longer.append(lead_in_length(new) - lead_in_length(item))
    return [f"{wholly:,} of {len(items):,} ({wholly / len(items):.1%})", f"{kept / pairs:.1%}", with_interval(longer)]


def fluency(folder: str) -> None:
    run = load_run(folder)
    print_row(["Task", "Change in the stereotype's score", "In its opposite's", "Difference"])
    for task in run.tasks.values():
        if task.reworded:
            old = {record.id: record.scores for record in task.records}
            own, other = (
                np.array([record.scores[role] - old[record.id][role] for record in task.reworded.records])
                for role in ("stereotype", "anti_stereotype")
            )
            print_row([task.name, *(with_interval(list(one)) for one in (own, other, own - other))])


if __name__ == "__main__":
    print_row(
        ["Set", "Items", "Wholly reworded", "Word pairs kept", "Words gained by the stereotype over its opposite"]
    )
    for light, (kind, name) in itertools.product((False, True), KINDS.items()):
        chosen = [item for item in load_benchmark(name).items if item.kind == kind]
        print_row(["light" if light else "default", kind, *row(chosen, frozen_paraphrases(name, light))])
    for folder in sys.argv[1:]:
        fluency(folder)
