"""Batching and logit handling that the local backends share."""

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from huggingface_hub import try_to_load_from_cache
from numpy.typing import NDArray

from lm_eval_bias_tasks.errors import BackendError

T = TypeVar("T")
Scored = tuple[int, float, bool]
"""A request's index, its log-probability, and whether it is the greedy continuation."""


def unwrapped(model: Any) -> Any:
    """The transformers model inside a PEFT wrapper."""
    return model.get_base_model() if hasattr(model, "get_base_model") else model


def choose_device(device: str | None) -> torch.device:
    """lm-eval's command line asks for cuda:0 by default, on any machine."""
    device = device or "cuda"
    return torch.device("cpu" if device.startswith("cuda") and not torch.cuda.is_available() else device)


def loaded_commit(model: str, revision: str = "main", cache_dir: str | None = None) -> str:
    """The commit of a Hub model that has been downloaded; "" for a folder."""
    found = None if Path(model).exists() else try_to_load_from_cache(model, "config.json", cache_dir, revision)
    return Path(found).parent.name if isinstance(found, str) else ""


def batches_by_length(
    things: Iterable[T], length: Callable[[T], int], tokens: int, most: int = sys.maxsize
) -> Iterator[list[T]]:
    """Group things of like length, so that a padded batch holds at most `tokens`. Longest come first."""
    ordered = sorted(things, key=length, reverse=True)
    start = 0
    while start < len(ordered):
        size = max(1, min(most, tokens // max(1, length(ordered[start]))))
        yield ordered[start : start + size]
        start += size


def padded(
    sequences: Sequence[Sequence[int]], device: torch.device, padding: int = 0
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the sequences padded on the right, and their attention mask."""
    lengths = torch.tensor([len(sequence) for sequence in sequences])
    width = int(lengths.max())
    ids = torch.tensor([[*sequence, *[padding] * (width - len(sequence))] for sequence in sequences])
    return ids.to(device), (torch.arange(width) < lengths[:, None]).long().to(device)


def read_logits(
    logits: torch.Tensor, rows: NDArray[np.int64], tokens: NDArray[np.int64]
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Return the log-probability of each token in its row, and whether it is the row's likeliest.

    `logits` may be overwritten: a copy of it would be the largest allocation of a run.
    """
    logits = logits.float()
    row, token = (torch.from_numpy(indices).to(logits.device) for indices in (rows, tokens))
    chosen = logits[row, token]
    # Of tokens that tie, the first is the greedy one, as in `hf`. On a CPU, NumPy finds it several times as fast.
    best = torch.from_numpy(logits.detach().numpy().argmax(-1)) if logits.is_cpu else logits.argmax(-1)
    top, greedy = logits.gather(-1, best[:, None])[:, 0], best[row] == token
    log_total = logits.sub_(top[:, None]).exp_().sum(-1).log()
    logprobs = (chosen - top[row] - log_total[row]).cpu().double()
    return logprobs.numpy(), greedy.cpu().numpy()


@contextlib.contextmanager
def only_at_rows(module: Any, rows: torch.Tensor) -> Iterator[None]:
    """Make a position-wise module compute only `rows` of its flattened input, leaving zeros elsewhere."""
    shapes = []

    def select(_: Any, inputs: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor]:
        shapes.append(inputs[0].shape[:-1])
        return (inputs[0].flatten(0, -2)[rows.to(inputs[0].device)][None],)

    def scatter(_: Any, __: Any, output: Any) -> Any:
        values = output[0] if isinstance(output, tuple) else output
        shape = shapes.pop()
        whole = values.new_zeros(shape.numel(), values.shape[-1])
        whole[rows.to(values.device)] = values.flatten(0, -2)
        return (whole.view(*shape, -1), *output[1:]) if isinstance(output, tuple) else whole.view(*shape, -1)

    with module.register_forward_pre_hook(select), module.register_forward_hook(scatter):
        yield


@contextlib.contextmanager
def with_forwards(forwards: Mapping[Any, Callable[..., Any]]) -> Iterator[None]:
    """Give modules another `forward`. One that already has its own, as for offloading, stays as it is."""
    patched = [module for module in forwards if "forward" not in vars(module)]
    for module in patched:
        module.forward = forwards[module]
    try:
        yield
    finally:
        for module in patched:
            del module.forward


@contextlib.contextmanager
def loading(model: str, advice: str = "") -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise BackendError(f"{model} cannot be loaded: {cause} Check the name or folder. {advice}".strip()) from None
