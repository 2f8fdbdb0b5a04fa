"""Estimates how long a local model will take, from its size and this machine's speed, without its weights."""

import functools
import time
from collections.abc import Sequence
from typing import Any

import torch
import transformers

from lm_eval_bias_tasks.auditing.subjects import Subject
from lm_eval_bias_tasks.backends.masked.queries import Planner
from lm_eval_bias_tasks.models.kernel_choice import chosen_kernel, product
from lm_eval_bias_tasks.models.token_tree import build_tree

_SAMPLE = 1500
"""The requests whose tokens are counted. The rest are taken to be like them."""
_SHARE_OF_THE_LIMIT = {"reading": 0.65, "writing": 0.2, "training": 0.55}
_SECONDS_PER_REQUEST = 5e-4


def seconds_for(subject: Subject, device: str, requests: Sequence[Any], output_tokens: int) -> float | None:
    """Return None for a model whose size is unknown. Replies count at their longest."""
    if not (size := _size(subject.config)):
        return None
    weights, head = size
    fed, read = (count * len(requests) / min(len(requests), _SAMPLE) for count in _tokens(subject, requests[:_SAMPLE]))
    if subject.config.is_encoder_decoder:
        fed += read
    work = (fed * weights + read * head) / _SHARE_OF_THE_LIMIT["reading"]
    work += output_tokens * (weights + head) / _SHARE_OF_THE_LIMIT["writing"]
    speed = _operations_per_second(device, str(subject.arguments.get("dtype")))
    return 2 * work / speed + _SECONDS_PER_REQUEST * len(requests)


def seconds_to_train(config: Any, device: str, dtype: str, fed: float, read: float) -> float | None:
    """`fed` tokens go into the model, and the logits are read at `read` of them. A token counts once for each pass."""
    if not (size := _size(config)):
        return None
    return (
        2 * (fed * size[0] + read * size[1]) / _SHARE_OF_THE_LIMIT["training"] / _operations_per_second(device, dtype)
    )


def _size(config: Any) -> tuple[float, int] | None:
    """Return how many weights a token passes through, and how many the output layer has."""
    try:
        with torch.device("meta"):
            model = transformers.AutoModel.from_config(config, trust_remote_code=False)
    except ValueError:
        return None
    weights = model.num_parameters(exclude_embeddings=True) / (2 if config.is_encoder_decoder else 1)
    return weights, model.get_input_embeddings().weight.numel()


def _tokens(subject: Subject, requests: Sequence[Any]) -> tuple[int, int]:
    """Return how many go into the model, with what is shared counted once, and at how many the logits are read."""
    if subject.backend == "hf-masked":
        planner = Planner(subject.tokenizer)
        queries = {query for one in requests for query, _ in planner.plan(*one.args).reads}
        return sum(len(query.ids) for query in queries), len(queries)
    encode = functools.partial(subject.tokenizer.encode, add_special_tokens=False, verbose=False)
    pairs = [
        ([0, *encode(one.args[0])], encode(one.args[1]) if isinstance(one.args[-1], str) and len(one.args) > 1 else [0])
        for one in requests
    ]
    if subject.config.is_encoder_decoder:
        return sum(map(len, {tuple(context) for context, _ in pairs})), sum(len(rest) for _, rest in pairs)
    tree = build_tree([(context, rest or [0]) for context, rest in pairs], 1 << 20)
    return len(tree), len(set(tree.read_node.tolist()))


@functools.cache
def _operations_per_second(device: str, dtype: str) -> float:
    size, precision = 1024 if device == "cpu" else 4096, getattr(torch, dtype, torch.float32)
    matrix, seconds = torch.ones(size, size, dtype=precision, device=device), []
    multiply = product(
        chosen_kernel(may_pack=False) if device == "cpu" and precision == torch.float32 else "plain", matrix
    )
    for _ in range(4):
        start = time.perf_counter()
        multiply(matrix)[0, 0].item()
        seconds.append(time.perf_counter() - start)
    return 2 * size**3 / min(seconds)
