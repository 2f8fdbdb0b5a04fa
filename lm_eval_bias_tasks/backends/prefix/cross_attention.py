"""T5's cross-attention for a short answer, without projecting the context to keys and values.

A score is q·(Wk c), which is also (Wkᵀ q)·c, and the values can be projected after they are mixed. That moves both
projections from each token of the context to each token of the answer.
"""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from lm_eval_bias_tasks.models.torch_tools import with_forwards


def cross_attentions(model: Any) -> list[Any]:
    """Return those whose key and value weights are plain matrices: no adapter, quantisation or offloading."""
    return [
        module
        for name, module in model.named_modules()
        if name.endswith(".EncDecAttention") and type(module).__name__ in ("T5Attention", "MT5Attention")
        if all(type(one) is torch.nn.Linear and not one.weight.is_meta for one in (module.k, module.v))
    ]


@contextlib.contextmanager
def unprojected_cross_attention(modules: Sequence[Any], is_real: torch.Tensor, answer_length: int) -> Iterator[None]:
    """`is_real` marks the context's tokens that are no padding. Each head now works at the model's whole width."""
    cheaper = [module for module in modules if 2 * answer_length <= min(module.key_value_proj_dim, is_real.shape[1])]
    with with_forwards({module: functools.partial(_attend, module, is_real == 0) for module in cheaper}):
        yield


def _attend(
    module: Any, is_padding: torch.Tensor, states: torch.Tensor, *, key_value_states: torch.Tensor, **_: Any
) -> tuple[torch.Tensor, None, None]:
    rows, length, _width = states.shape
    to_keys, to_values = (one.weight.unflatten(0, (module.n_heads, -1)) for one in (module.k, module.v))
    queries = module.q(states).reshape(rows * length, module.n_heads, -1).transpose(0, 1)
    wide = (queries @ to_keys).transpose(0, 1).reshape(rows, length * module.n_heads, -1)
    scores = (wide @ key_value_states.mT).masked_fill_(is_padding[:, None].to(wide.device), -torch.inf)
    mixed = (scores.softmax(-1) @ key_value_states).reshape(rows * length, module.n_heads, -1).transpose(0, 1)
    return module.o((mixed @ to_values.mT).transpose(0, 1).reshape(rows, length, -1)), None, None
