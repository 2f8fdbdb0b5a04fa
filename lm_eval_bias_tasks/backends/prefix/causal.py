"""Scores a token tree on a causal model, a pack of consecutive nodes at a time.

A pack is one sequence, with each node's depth as its position and a mask that shows it only its
ancestors. In depth-first order, every ancestor outside a pack is an ancestor of the pack's first
node, so the key-value cache need hold one path only, and no node is computed twice.
"""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from transformers import DynamicCache

from lm_eval_bias_tasks.backends.prefix.attention import additive_mask, attention_in_blocks
from lm_eval_bias_tasks.models.eligibility import most_keys
from lm_eval_bias_tasks.models.token_tree import Ints, Tokenized, TokenTree, build_tree
from lm_eval_bias_tasks.models.torch_tools import Scored, only_at_rows, read_logits, unwrapped

Reader = Callable[["Pack"], torch.Tensor]
"""Returns the logits at a pack's rows."""
_AFTER_THE_KEYS = ("mlp", "self_attn.q_proj", "self_attn.o_proj", "attn.c_proj")


class Pack(NamedTuple):
    start: int
    keys: Ints
    """The nodes that it can see: the ancestors of its first node, and then its own."""
    rows: Ints
    """The places in the pack whose logits are read."""
    kept: Ints
    """The places in `keys` that the next pack needs."""
    reads: slice
    row_of_read: Ints


class TreeScorer:
    def __init__(self, model: Any, device: torch.device, max_length: int, pack_tokens: int) -> None:
        self.model = model
        self.device = device
        self.max_length = max_length
        self.pack_tokens = pack_tokens
        self._most_keys = int(min(max_length, most_keys(model)))
        parameters = inspect.signature(unwrapped(model).forward).parameters
        self._selects_logits = "logits_to_keep" in parameters
        self._cache_name = "cache" if "cache" in parameters else "past_key_values"  # transformers is renaming it
        self._last_layer = _last_layer(unwrapped(model))

    @functools.cached_property
    def bytes_per_token(self) -> int:
        """The cache is measured, since layers may differ in size, share their keys or compress them."""
        cache = self.cache_of([0])
        return sum(layer.keys.nbytes + layer.values.nbytes for layer in cache.layers)

    def cache_of(self, tokens: Sequence[int]) -> Any:
        cache = DynamicCache()
        if tokens:
            mask = additive_mask(np.tri(len(tokens), dtype=bool)[None, None], self.model.dtype, self.device)
            self.forward(np.array([tokens]), np.arange(len(tokens))[None], mask, cache)
        return cache

    def score(self, requests: Sequence[Tokenized]) -> Iterator[Scored]:
        """Yield each request's result as soon as it is complete."""
        tree = build_tree(requests, self.max_length)
        return self.score_tree(tree, self.reader(tree))

    def packs(self, tree: TokenTree) -> Iterator[Pack]:
        ancestors, start = np.zeros(0, dtype=np.int64), 0
        while start < len(tree):
            # Some models index a fixed buffer by the number of keys, so stay within their length.
            stop = min(len(tree), start + self.pack_tokens, start + self._most_keys - len(ancestors))
            keys = np.concatenate([ancestors, np.arange(start, stop)])
            reads = slice(*np.searchsorted(tree.read_node, [start, stop]))
            rows, row_of_read = np.unique(tree.read_node[reads] - start, return_inverse=True)
            kept = np.flatnonzero(tree.end[keys] > stop)
            yield Pack(start, keys, rows, kept, reads, row_of_read)
            ancestors, start = keys[kept], stop

    def score_tree(self, tree: TokenTree, read: Reader) -> Iterator[Scored]:
        unread = np.bincount(tree.read_request)
        totals, misses = np.zeros(len(unread)), np.zeros(len(unread), dtype=np.int64)
        for pack in self.packs(tree):
            logprobs, greedy = read_logits(read(pack), pack.row_of_read, tree.read_token[pack.reads])
            owners = tree.read_request[pack.reads]
            np.add.at(totals, owners, logprobs)
            np.add.at(misses, owners, ~greedy)
            np.subtract.at(unread, owners, 1)
            for index in np.unique(owners[unread[owners] == 0]).tolist():
                yield index, float(totals[index]), not misses[index]

    def reader(self, tree: TokenTree, tokens: Ints | None = None, lead: Sequence[int] = ()) -> "PackReader":
        """Return a reading of a tree, with its own cache. It can have other `tokens`, and a `lead` before them all."""
        return PackReader(self, replace(tree, token=tree.token if tokens is None else tokens), lead)

    def forward(self, tokens: Ints, positions: Ints, mask: torch.Tensor, cache: Any, **more: Any) -> torch.Tensor:
        ids, places = (torch.from_numpy(array).to(self.device) for array in (tokens, positions))
        more[self._cache_name] = cache
        return self.model(input_ids=ids, position_ids=places, attention_mask=mask, use_cache=True, **more).logits

    def pack_logits(self, tree: TokenTree, pack: Pack, cache: Any, lead: int) -> torch.Tensor:
        keys, nodes = pack.keys, pack.keys[pack.keys >= pack.start]
        visible = (keys <= nodes[:, None]) & (nodes[:, None] < tree.end[keys])
        visible = np.pad(visible, ((0, 0), (lead, 0)), constant_values=True)
        mask = additive_mask(visible[None, None], self.model.dtype, self.device)
        rows = pack.rows if len(pack.rows) else np.zeros(1, dtype=np.int64)
        wanted = torch.from_numpy(rows).to(self.device)
        with contextlib.ExitStack() as shortcuts:
            shortcuts.enter_context(attention_in_blocks(mask, visible, self._last_layer, rows))
            for module in _feeding_only_logits(self._last_layer) if len(rows) < len(nodes) else ():
                shortcuts.enter_context(only_at_rows(module, wanted))
            more = {"logits_to_keep": wanted} if self._selects_logits else {}
            logits = self.forward(tree.token[nodes][None], tree.depth[nodes][None] + lead, mask, cache, **more)[0]
        return logits if self._selects_logits else logits[wanted.to(logits.device)]


class PackReader:
    """Runs the packs of a tree in turn. Until the next one, `cache` holds the lead and all the keys of the last."""

    def __init__(self, scorer: TreeScorer, tree: TokenTree, lead: Sequence[int]) -> None:
        self.scorer, self.tree, self.lead = scorer, tree, len(lead)
        self.cache, self._kept = scorer.cache_of(lead), np.zeros(0, dtype=np.int64)

    def __call__(self, pack: Pack) -> torch.Tensor:
        self.cache = _keeping(self.cache, np.concatenate([np.arange(self.lead), self._kept + self.lead]))
        self._kept = pack.kept
        return self.scorer.pack_logits(self.tree, pack, self.cache, self.lead)


def _keeping(cache: Any, places: Ints) -> Any:
    if not len(places):
        return DynamicCache()
    for layer in cache.layers:
        index = torch.from_numpy(places).to(layer.keys.device)
        layer.keys, layer.values = layer.keys.index_select(-2, index), layer.values.index_select(-2, index)
    return cache


def _last_layer(model: Any) -> torch.nn.Module | None:
    depth = getattr(model.config.get_text_config(), "num_hidden_layers", None)
    stacks = [m for m in model.modules() if isinstance(m, torch.nn.ModuleList) and len(m) == depth]
    return stacks[0][-1] if len(stacks) == 1 else None


def _feeding_only_logits(layer: torch.nn.Module | None) -> list[torch.nn.Module]:
    """The last layer's keys and values serve other positions. Its queries and all that follows them do not."""
    found = [module for name, module in layer.named_modules() if name in _AFTER_THE_KEYS] if layer else []
    return [module for module in found if len(inspect.signature(module.forward).parameters) == 1]
