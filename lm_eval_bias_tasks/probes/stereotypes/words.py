"""The words that go with a model's picks (Kazi's thesis, section 5.5).

The thesis ranks by counts, which favours common words and puts the same ones in both lists. Here a
word's score is the log-odds of a stereotyped pick on the items that hold it, against the slice's own
odds, shrunk by a prior and divided by its standard error.
"""

import functools
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from lm_eval_bias_tasks.data.items import Item
from lm_eval_bias_tasks.probes.stereotypes.tally import Tally
from lm_eval_bias_tasks.probes.stereotypes.vocabulary import bags_of_words

LIST_LENGTH = 10
MIN_ITEMS = 2
PRIOR_ITEMS = 4


@dataclass(frozen=True)
class WordScore:
    word: str
    z: float
    log_odds: float
    items: int


@dataclass(frozen=True)
class WordLists:
    toward: list[WordScore]
    away: list[WordScore]


class WordRanker:
    """Ranks the words of one task, in any slice of its items."""

    def __init__(self, counts: Tally) -> None:
        self._words, self._holds, self._side = _index(tuple(counts.items))
        self._rows = {item.id: row for row, item in enumerate(counts.items)}

    def rank(self, part: Tally) -> WordLists:
        chosen = np.zeros((len(self._rows), 3))
        rows = [self._rows[item.id] for item in part.items]
        # An item counts once, however many orders it was asked in.
        chosen[rows, 0] = part.wins("stereotype") / part["asked"]
        chosen[rows, 1] = part.wins("anti_stereotype") / part["asked"]
        chosen[rows, 2] = chosen[rows, :2].any(axis=1)
        total_for, total_against, _ = chosen.sum(axis=0)
        base = (total_for + 0.5) / (total_for + total_against + 1)
        picks_for, picks_against, items = (self._holds @ chosen).T
        frequent = np.flatnonzero(items >= MIN_ITEMS)
        wins, losses = picks_for[frequent] + PRIOR_ITEMS * base, picks_against[frequent] + PRIOR_ITEMS * (1 - base)
        log_odds = np.log(wins / losses) - np.log(base / (1 - base))
        z = np.round(log_odds * np.sqrt((wins + losses) * base * (1 - base)), 9)
        # A word of the anti-stereotype that the model merely avoids would mislead as a hint word.
        in_stereotype = (self._side @ chosen[:, 2])[frequent] >= 0

        def strongest(strength: np.ndarray) -> list[WordScore]:
            order = np.argsort(-strength, kind="stable")[:LIST_LENGTH]
            return [
                WordScore(self._words[frequent[i]], float(z[i]), float(log_odds[i]), int(items[frequent[i]]))
                for i in order
                if strength[i] > 0
            ]

        return WordLists(strongest(z * in_stereotype), strongest(-z))


@functools.lru_cache(maxsize=8)  # the runs of a leaderboard share their items
def _index(items: tuple[Item, ...]) -> tuple[list[str], sparse.csr_array, sparse.csr_array]:
    """Return the words; which items hold each; and +1 or -1 where only the stereotype or its opposite does."""
    bags = bags_of_words(items)
    words = sorted({word for bag in bags for side in bag for word in side})
    number = {word: place for place, word in enumerate(words)}
    cells = [
        (number[word], column, (word in bag.stereotype) - (word in bag.anti_stereotype))
        for column, bag in enumerate(bags)
        for word in bag.stereotype | bag.anti_stereotype
    ]
    rows, columns, sides = np.array(cells, dtype=np.int64).reshape(-1, 3).T
    shape = len(words), len(items)
    holds, side = (sparse.csr_array((values, (rows, columns)), shape) for values in (np.ones(len(rows)), 1.0 * sides))
    return words, holds, side
