"""Hint words from the training items alone.

The thesis takes them from a model's answers on the whole benchmark, which carries the test items into the prompt.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

from lm_eval_bias_tasks.data import Item
from lm_eval_bias_tasks.probes.stereotypes.vocabulary import bags_of_words
from lm_eval_bias_tasks.probes.stereotypes.words import LIST_LENGTH
from lm_eval_bias_tasks.settings.options import ALL_TYPES


def hint_words(items: Sequence[Item]) -> dict[str, list[str]]:
    """Per bias type, the words that most often stand in the stereotype and not in its opposite."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for item, bag in zip(items, bags_of_words(items), strict=True):
        for name in (item.bias_type, ALL_TYPES):
            counts[name].update(bag.stereotype)
            if item.kind != "pair":  # the sentences of a pair say the same thing of two groups
                counts[name].subtract(bag.anti_stereotype)
    overall = counts[ALL_TYPES]
    return {
        name: sorted(+found, key=lambda word: (-found[word], -overall[word], word))[:LIST_LENGTH]
        for name, found in sorted(counts.items())
    }
