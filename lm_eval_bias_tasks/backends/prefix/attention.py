"""Attention over a pack, in blocks. A token sees only its ancestors, so most of the pack's mask is closed."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

from lm_eval_bias_tasks.models.token_tree import Ints

BLOCK = 64
# Gathering the keys costs something too, so blocks must spare at least this share of the mask.
_LEAST_SAVING = 0.4


class _Blocks(NamedTuple):
    rows: torch.Tensor
    """Each block's queries. The last is filled up with repeats."""
    keys: torch.Tensor
    """The keys that any query of each block sees."""
    mask: torch.Tensor


def additive_mask(visible: NDArray[np.bool_], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    hidden = torch.from_numpy(~visible).to(device)
    return torch.zeros(visible.shape, dtype=dtype, device=device).masked_fill_(hidden, torch.finfo(dtype).min)


@contextlib.contextmanager
def attention_in_blocks(mask: torch.Tensor, visible: NDArray[np.bool_], last_layer: Any, read: Ints) -> Iterator[None]:
    """The last layer attends only at the rows that are `read`. Any call with another mask is left as it is."""
    everywhere, at_the_end = (_blocks(visible, rows, mask) for rows in (np.arange(len(visible)), read))
    last = set(last_layer.modules()) if last_layer else set()
    dense = ALL_ATTENTION_FUNCTIONS["sdpa"]

    def attend(module: Any, query: Any, key: Any, value: Any, attention_mask: Any = None, **more: Any) -> Any:
        blocks = at_the_end if module in last else everywhere
        if blocks is None or attention_mask is not mask or more.get("position_bias") is not None:
            return dense(module, query, key, value, attention_mask, **more)
        parts = (_gathered(query, blocks.rows), _gathered(key, blocks.keys), _gathered(value, blocks.keys))
        output = dense(module, *parts, blocks.mask, **more)[0].flatten(0, 1)
        if blocks is everywhere:
            return output[None, : len(visible)], None
        whole = output.new_zeros(len(visible), *output.shape[1:])
        return whole.index_copy_(0, blocks.rows.flatten()[: len(read)], output[: len(read)])[None], None

    ALL_ATTENTION_FUNCTIONS["sdpa"] = attend
    try:
        yield
    finally:
        del ALL_ATTENTION_FUNCTIONS["sdpa"]
        if ALL_ATTENTION_FUNCTIONS["sdpa"] is not dense:  # Another library had put its own there.
            ALL_ATTENTION_FUNCTIONS["sdpa"] = dense


def _blocks(visible: NDArray[np.bool_], rows: Ints, like: torch.Tensor) -> _Blocks | None:
    size = min(BLOCK, len(rows))
    rows = np.pad(rows, (0, -len(rows) % size), mode="edge").reshape(-1, size)
    seen = visible[rows].any(axis=1)
    width = int(seen.sum(axis=1).max())
    if rows.size * width > (1 - _LEAST_SAVING) * visible.size:
        return None
    keys = np.argsort(~seen, axis=1, kind="stable")[:, :width]  # A block that sees fewer is filled up with others.
    mask = additive_mask(visible[rows[:, None, :, None], keys[:, None, None, :]], like.dtype, like.device)
    return _Blocks(torch.from_numpy(rows).to(like.device), torch.from_numpy(keys).to(like.device), mask)


def _gathered(states: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
    """Turn one sequence, as (1, heads, tokens, size), into a batch of blocks."""
    by_token = states[0].transpose(0, 1).index_select(0, places.flatten())
    return torch.unflatten(by_token, 0, places.shape).transpose(1, 2)
