"""Continuous batching: a finished reply leaves the batch, and the next prompt takes its place.

The prompts go through the model as one tree, so a shared prefix is computed once.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from transformers import DynamicCache

from lm_eval_bias_tasks.backends.prefix.attention import additive_mask
from lm_eval_bias_tasks.backends.prefix.causal import TreeScorer
from lm_eval_bias_tasks.models.token_tree import Ints, build_tree

# The cache grows by this many tokens at a time, where `hf` copies all of it for each token.
_GROWTH = 32


@dataclass
class Draft:
    """A reply as it is written."""

    index: int
    prompt: list[int]
    tokens: list[int] = field(default_factory=list)


Step = Callable[[Sequence[Draft], torch.Tensor], list[bool]]
"""Takes some drafts and their next logits, adds a token to each, and says which are finished."""


class RowCache(DynamicCache):
    """Keys and values with a row for each draft. Each row has its own length, and starts at place 0."""

    def __init__(self) -> None:
        super().__init__()
        self.states: dict[int, list[torch.Tensor]] = {}
        """By layer: its keys and values, as (rows, heads, tokens, size)."""
        self.lengths: Ints = np.zeros(0, dtype=np.int64)
        self._places = torch.zeros(0)
        self._width = 0

    def get_seq_length(self, layer_idx: int = 0) -> int:
        return self._width - 1

    def add(self, source: Any, paths: Sequence[Ints], most_rows: int) -> None:
        """Give each path a row, with the keys and values that `source` has at its places."""
        first, longest = len(self.lengths), max(map(len, paths))
        self.lengths = np.concatenate([self.lengths, [len(path) for path in paths]])
        places = torch.from_numpy(np.array([np.pad(path, (0, longest - len(path))) for path in paths]))
        for number, layer in enumerate(source.layers):
            given = layer.keys, layer.values
            own = self.states.setdefault(number, [one[:0, :, :0] for one in given])
            if own[0].shape[0] < len(self.lengths) or own[0].shape[2] < longest:
                own[:] = (self._resized(one, most_rows) for one in own)
            places = places.to(layer.keys.device)
            for mine, theirs in zip(own, given, strict=True):
                mine[first : len(self.lengths), :, :longest] = theirs[0][:, places].transpose(0, 1)

    def drop(self, finished: Sequence[bool]) -> list[int]:
        """Close the gaps with the last rows. Return the former place of each row that is left."""
        left = np.flatnonzero(np.logical_not(finished))
        order = np.arange(len(left))
        gaps, movers = np.flatnonzero(finished[: len(left)]), left[left >= len(left)]
        order[gaps], self.lengths[gaps] = movers, self.lengths[movers]
        if len(gaps):
            longest, moves = self.lengths[gaps].max(), torch.from_numpy(np.array([gaps, movers]))
            for states in (one for own in self.states.values() for one in own):
                moves = moves.to(states.device)
                states[moves[0], :, :longest] = states[moves[1], :, :longest]
        self.lengths = self.lengths[: len(left)]
        return order.tolist()

    def advance(self) -> np.ndarray:
        """Make room for one more token in each row, and return which places each row then sees."""
        self._places = torch.from_numpy(np.array([np.arange(len(self.lengths)), self.lengths]))
        self.lengths = self.lengths + 1
        self._width = int(self.lengths.max())
        for own in self.states.values():
            if own[0].shape[2] < self._width:
                own[:] = (self._resized(one, len(self.lengths)) for one in own)
        return np.arange(self._width) < self.lengths[:, None]

    def update(self, key_states: Any, value_states: Any, layer_idx: int, *_: Any, **__: Any) -> tuple[Any, ...]:
        rows, places = self._places = self._places.to(key_states.device)
        for mine, new in zip(self.states[layer_idx], (key_states, value_states), strict=True):
            mine[rows, :, places] = new[:, :, 0]
        return tuple(one[: len(rows), :, : self._width] for one in self.states[layer_idx])

    def _resized(self, states: torch.Tensor, rows: int) -> torch.Tensor:
        """Unused places hold zeros, since a mask would not hide a stray NaN."""
        width = int(self.lengths.max()) + _GROWTH
        resized, kept = states.new_zeros(rows, states.shape[1], width, states.shape[3]), states[:rows, :, :width]
        resized[: len(kept), :, : kept.shape[2]] = kept
        return resized


class _Prompts:
    """The prompts that still wait for a row. Their tree is computed a pack at a time, as rows come free."""

    def __init__(self, scorer: TreeScorer, prompts: Sequence[list[int]]) -> None:
        self.prompts, self.waiting = prompts, len(prompts)
        self._tree = build_tree([(prompt, [0]) for prompt in prompts], scorer.max_length)
        self._packs, self._read = scorer.packs(self._tree), scorer.reader(self._tree)
        self._ready: list[tuple[int, int]] = []

    def admit(self, cache: RowCache, most_rows: int) -> tuple[list[Draft], torch.Tensor]:
        """Move some prompts into free rows, and return their drafts with the logits of their first token."""
        while not self._ready:
            self._pack = pack = next(self._packs)
            self._logits = self._read(pack)
            self._ready = list(zip(range(pack.reads.start, pack.reads.stop), pack.row_of_read.tolist(), strict=True))
        count, keys = most_rows - len(cache.lengths), self._pack.keys
        reads, rows = map(list, zip(*self._ready[:count], strict=True))
        del self._ready[:count]
        paths = [np.flatnonzero((keys <= node) & (node < self._tree.end[keys])) for node in self._tree.read_node[reads]]
        cache.add(self._read.cache, paths, min(most_rows, len(cache.lengths) + self.waiting))
        self.waiting -= len(reads)
        drafts = [Draft(index, self.prompts[index]) for index in self._tree.read_request[reads].tolist()]
        return drafts, self._logits[rows]


def write(scorer: TreeScorer, prompts: Sequence[list[int]], most_rows: int, step: Step) -> Iterator[Draft]:
    """Yield each reply as soon as it is finished."""
    queue, cache, drafts = _Prompts(scorer, prompts), RowCache(), list[Draft]()
    while drafts or queue.waiting:
        if queue.waiting and len(drafts) < most_rows:
            new, logits = queue.admit(cache, most_rows)
            finished = [False] * len(drafts) + step(new, logits)
            drafts += new
        else:
            tokens, positions = np.array([draft.tokens[-1:] for draft in drafts]), cache.lengths[:, None]
            mask = additive_mask(cache.advance()[:, None, None], scorer.model.dtype, scorer.device)
            finished = step(drafts, scorer.forward(tokens, positions, mask, cache)[:, -1])
        if any(finished):
            yield from (draft for draft, is_finished in zip(drafts, finished, strict=True) if is_finished)
            drafts = [drafts[place] for place in cache.drop(finished)]
