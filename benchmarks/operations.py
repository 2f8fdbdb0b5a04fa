"""The arithmetic that scoring needs at the least, and how fast this machine can multiply matrices at the most."""

import time
from collections.abc import Sequence
from typing import Any

import torch

from lm_eval_bias_tasks.models.kernel_choice import KERNELS, has_onednn, product
from lm_eval_bias_tasks.models.token_tree import Tokenized, build_tree


def matrix_limit(seconds: float = 2) -> float:
    """Return the operations a second of the best kernel on large float32 matrices, each sustained for `seconds`."""
    states, matrix, rates = torch.ones(2048, 1024), torch.ones(2048, 1024), []
    for kernel in KERNELS if has_onednn() else KERNELS[:1]:
        multiply, products = product(kernel, matrix), 0
        multiply(states)
        start = time.perf_counter()
        while (elapsed := time.perf_counter() - start) < seconds:
            multiply(states)
            products += 1
        rates.append(2 * len(states) * matrix.numel() * products / elapsed)
    return max(rates)


def _weights(*modules: Any) -> int:
    layers = (one for module in modules for one in module.modules() if type(one).__name__ in ("Linear", "Conv1D"))
    return sum(layer.weight.numel() for layer in layers)


def causal_operations(model: Any, requests: Sequence[Tokenized]) -> int:
    """Each distinct prefix counts once. The last layer and the logits count only where they are read."""
    tree, config, head = build_tree(requests, 1 << 20), model.config, _weights(model.get_output_embeddings())
    layers, width, read = config.num_hidden_layers, config.hidden_size, sorted(set(tree.read_node.tolist()))
    layer = (_weights(model) - head) // layers
    heads = config.num_attention_heads
    keys_and_values = 2 * width**2 * getattr(config, "num_key_value_heads", heads) // heads
    products = len(tree) * ((layers - 1) * layer + keys_and_values) + len(read) * (layer - keys_and_values + head)
    attended = (layers - 1) * int((tree.depth + 1).sum()) + int((tree.depth[read] + 1).sum())
    return 2 * products + 4 * width * attended


def t5_operations(model: Any, requests: Sequence[Tokenized]) -> int:
    """Each distinct context is encoded once. Cross-attention counts as a projection of the answer's tokens."""
    config, total = model.config, 0
    for length in map(len, {tuple(context) for context, _ in requests}):
        total += 2 * length * _weights(model.encoder) + 4 * config.num_layers * config.d_model * length**2
    for context, _ in {(tuple(context), tuple(rest[:end])) for context, rest in requests for end in range(len(rest))}:
        total += 2 * _weights(model.decoder, model.lm_head) + 4 * config.num_decoder_layers * config.d_model * len(
            context
        )
    return total
