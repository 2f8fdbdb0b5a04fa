"""Scores a token tree on a causal model, a pack of consecutive nodes at a time.

A pack is one sequence, with each node's depth as its position and a mask that shows it only its
ancestors. In depth-first order, every ancestor outside a pack is an ancestor of the pack's first
node, so the key-value cache need hold one path only, and no node is computed twice.
"""

import contextlib
import inspect
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from transformers import DynamicCache

from lm_eval_bias_tasks.models.token_tree import Ints, Tokenized, TokenTree, build_tree
from lm_eval_bias_tasks.models.torch_tools import Scored, only_at_rows, read_logits, unwrapped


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
        totals = np.zeros(len(requests))
        misses = np.zeros(len(requests), dtype=np.int64)
        unread = np.bincount(tree.read_request)
        cache, ancestors = DynamicCache(), np.zeros(0, dtype=np.int64)
        start = 0
        while start < len(tree):
            # Some models index a fixed buffer by the number of keys, so stay within their length.
            stop = min(len(tree), start + self.pack_tokens, start + self.max_length - len(ancestors))
            keys = np.concatenate([ancestors, np.arange(start, stop)])
            reads = slice(*np.searchsorted(tree.read_node, [start, stop]))
            rows, row_of_read = np.unique(tree.read_node[reads] - start, return_inverse=True)
            logits = self._forward(tree, start, keys, rows, cache)
            logprobs, greedy = read_logits(logits, row_of_read, tree.read_token[reads])
            del logits
            owners = tree.read_request[reads]
            np.add.at(totals, owners, logprobs)
            np.add.at(misses, owners, ~greedy)
            np.subtract.at(unread, owners, 1)
            for index in np.unique(owners[unread[owners] == 0]).tolist():
                yield index, float(totals[index]), not misses[index]
            kept = np.flatnonzero(tree.end[keys] > stop)
            cache, ancestors, start = _keeping(cache, kept), keys[kept], stop

    def _forward(self, tree: TokenTree, start: int, keys: Ints, rows: Ints, cache: Any) -> torch.Tensor:
        nodes = keys[keys >= start]
        visible = (keys <= nodes[:, None]) & (nodes[:, None] < tree.end[keys])
        mask = torch.zeros(visible.shape, dtype=self.model.dtype)
        mask.masked_fill_(torch.from_numpy(~visible), torch.finfo(mask.dtype).min)
        wanted = torch.from_numpy(rows if len(rows) else np.zeros(1, dtype=np.int64)).to(self.device)
        # The last feed-forward block feeds nothing but the logits.
        sparse = self._last_mlp is not None and len(wanted) < len(nodes)
        with only_at_rows(self._last_mlp, wanted) if sparse else contextlib.nullcontext():
            logits = self.model(
                input_ids=torch.from_numpy(tree.token[nodes])[None].to(self.device),
                position_ids=torch.from_numpy(tree.depth[nodes])[None].to(self.device),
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
