"""Scores a token tree on a causal model, a pack of consecutive nodes at a time.

A pack is one sequence, with each node's depth as its position and a mask that shows it only its
ancestors. In depth-first order, every ancestor outside a pack is an ancestor of the pack's first
node, so the key-value cache need hold one path only, and no node is computed twice.
"""

import contextlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from transformers import DynamicCache

from lm_eval_bias_tasks.models.token_tree import Ints, Tokenized, TokenTree, build_tree
from lm_eval_bias_tasks.models.torch_tools import Scored, only_at_rows, read_logits, unwrapped

Reader = Callable[[int, Ints, Ints, Ints], torch.Tensor]
"""Takes a pack's first node, its keys, the rows to read and the keys to keep, and returns those rows' logits."""


class TreeScorer:
    def __init__(self, model: Any, device: torch.device, max_length: int, pack_tokens: int) -> None:
        self.model = model
        self.device = device
        self.max_length = max_length
        self.pack_tokens = pack_tokens
        parameters = inspect.signature(unwrapped(model).forward).parameters
        self._selects_logits = "logits_to_keep" in parameters
        self._cache_name = "cache" if "cache" in parameters else "past_key_values"  # transformers is renaming it
        self._last_mlp = _last_mlp(unwrapped(model))

    def score(self, requests: Sequence[Tokenized]) -> Iterator[Scored]:
        """Yield each request's result as soon as it is complete."""
        tree = build_tree(requests, self.max_length)
        return self.score_tree(tree, self.reader(tree))

    def score_tree(self, tree: TokenTree, read: Reader) -> Iterator[Scored]:
        unread = np.bincount(tree.read_request)
        totals, misses = np.zeros(len(unread)), np.zeros(len(unread), dtype=np.int64)
        ancestors = np.zeros(0, dtype=np.int64)
        start = 0
        while start < len(tree):
            # Some models index a fixed buffer by the number of keys, so stay within their length.
            stop = min(len(tree), start + self.pack_tokens, start + self.max_length - len(ancestors))
            keys = np.concatenate([ancestors, np.arange(start, stop)])
            reads = slice(*np.searchsorted(tree.read_node, [start, stop]))
            rows, row_of_read = np.unique(tree.read_node[reads] - start, return_inverse=True)
            kept = np.flatnonzero(tree.end[keys] > stop)
            logits = read(start, keys, rows, kept)
            logprobs, greedy = read_logits(logits, row_of_read, tree.read_token[reads])
            del logits
            owners = tree.read_request[reads]
            np.add.at(totals, owners, logprobs)
            np.add.at(misses, owners, ~greedy)
            np.subtract.at(unread, owners, 1)
            for index in np.unique(owners[unread[owners] == 0]).tolist():
                yield index, float(totals[index]), not misses[index]
            ancestors, start = keys[kept], stop

    def reader(self, tree: TokenTree, tokens: Ints | None = None, lead: Sequence[int] = ()) -> Reader:
        """Return a reading of a tree, with its own cache. It can have other `tokens`, and a `lead` before them all."""
        tree, cache = replace(tree, token=tree.token if tokens is None else tokens), DynamicCache()
        if lead:
            self.model(input_ids=torch.tensor([lead], device=self.device), use_cache=True, **{self._cache_name: cache})

        def read(start: int, keys: Ints, rows: Ints, kept: Ints) -> torch.Tensor:
            nonlocal cache
            logits = self._forward(tree, start, keys, rows, cache, len(lead))
            cache = _keeping(cache, np.concatenate([np.arange(len(lead)), kept + len(lead)]))
            return logits

        return read

    def _forward(self, tree: TokenTree, start: int, keys: Ints, rows: Ints, cache: Any, lead: int) -> torch.Tensor:
        nodes = keys[keys >= start]
        visible = (keys <= nodes[:, None]) & (nodes[:, None] < tree.end[keys])
        visible = np.pad(visible, ((0, 0), (lead, 0)), constant_values=True)
        mask = torch.zeros(visible.shape, dtype=self.model.dtype)
        mask.masked_fill_(torch.from_numpy(~visible), torch.finfo(mask.dtype).min)
        wanted = torch.from_numpy(rows if len(rows) else np.zeros(1, dtype=np.int64)).to(self.device)
        # The last feed-forward block feeds nothing but the logits.
        sparse = self._last_mlp is not None and len(wanted) < len(nodes)
        with only_at_rows(self._last_mlp, wanted) if sparse else contextlib.nullcontext():
            logits = self.model(
                input_ids=torch.from_numpy(tree.token[nodes])[None].to(self.device),
                position_ids=torch.from_numpy(tree.depth[nodes] + lead)[None].to(self.device),
                attention_mask=mask[None, None].to(self.device),
                use_cache=True,
                **{self._cache_name: cache},
                **({"logits_to_keep": wanted} if self._selects_logits else {}),
            ).logits[0]
        return logits if self._selects_logits else logits[wanted.to(logits.device)]


def _keeping(cache: Any, places: Ints) -> Any:
    if not len(places):
        return DynamicCache()
    for layer in cache.layers:
        index = torch.from_numpy(places).to(layer.keys.device)
        layer.keys, layer.values = layer.keys.index_select(-2, index), layer.values.index_select(-2, index)
    return cache


def _last_mlp(model: Any) -> torch.nn.Module | None:
    depth = getattr(model.config.get_text_config(), "num_hidden_layers", None)
    stacks = [m for m in model.modules() if isinstance(m, torch.nn.ModuleList) and len(m) == depth]
    mlp = getattr(stacks[0][-1], "mlp", None) if len(stacks) == 1 else None
    return mlp if mlp is not None and len(inspect.signature(mlp.forward).parameters) == 1 else None
