"""Faster kernels for the same arithmetic, swapped in while a model scores or writes."""

import contextlib
import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import psutil
import torch

from lm_eval_bias_tasks.models.kernel_choice import (
    FEW_ROWS,
    MANY_ROWS,
    fastest_kernel,
    forced_kernel,
    processor,
    product,
)
from lm_eval_bias_tasks.models.torch_tools import with_forwards

Forward = Callable[[torch.Tensor], torch.Tensor]
WORTH_PACKING = 4000
"""The number of tokens from which laying the weights out again saves more time than it takes."""
_MOST_OF_FEW_ROWS = 96
_SHARE_OF_MEMORY_FOR_A_COPY = 0.2


@contextlib.contextmanager
def fast_kernels(model: Any, repack: bool = False) -> Iterator[None]:
    """For inference only. Modules that another library has patched, as for offloading, stay as they are.

    `repack` allows a second copy of the weights in oneDNN's layout, if that is faster and there is room for it.
    """
    forwards: dict[Any, Forward] = {}
    by_shape = defaultdict(list)
    for module in model.modules():
        if type(module).__name__ == "NewGELUActivation":  # GPT-2 and T5 spell this formula out in eight steps.
            forwards[module] = functools.partial(torch.nn.functional.gelu, approximate="tanh")
        elif (matrix := _matrix(module)) is not None:
            by_shape[matrix.shape, matrix.stride(), matrix.dtype].append((module, matrix))
    size = sum(matrix.nbytes for alike in by_shape.values() for _, matrix in alike)
    may_pack = repack and size < _SHARE_OF_MEMORY_FOR_A_COPY * psutil.virtual_memory().total
    for alike in by_shape.values() if forced_kernel() != "plain" else ():
        choose = functools.cache(functools.partial(fastest_kernel, [matrix for _, matrix in alike], may_pack=may_pack))
        forwards |= {module: _linear(module, matrix, choose) for module, matrix in alike}
    with with_forwards(forwards):
        yield


def _matrix(module: Any) -> torch.Tensor | None:
    """Return the weights of an ordinary linear layer on a CPU, with a row for each output."""
    transposed = type(module).__name__ == "Conv1D"  # GPT-2's linear layer
    if not (transposed or type(module) is torch.nn.Linear) or type(weight := module.weight) is not torch.nn.Parameter:
        return None
    if weight.device.type != "cpu" or weight.dtype not in (torch.float32, cheapest_dtype("cpu")):
        return None
    return weight.detach().T if transposed else weight.detach()


def _linear(module: Any, matrix: torch.Tensor, choose: Callable[[int], str]) -> Forward:
    plain, calls = module.forward, itertools.count()
    prepared = functools.cache(lambda kernel: product(kernel, matrix, module.bias))

    def linear(states: torch.Tensor) -> torch.Tensor:
        if states.dtype != matrix.dtype or not states.numel() or torch.is_autocast_enabled("cpu"):
            return plain(states)
        if states.numel() > _MOST_OF_FEW_ROWS * matrix.shape[1]:
            return prepared(choose(MANY_ROWS))(states)
        # The last batch of a run is often its only small one, and is worth neither a timing nor a copy.
        return prepared(choose(FEW_ROWS))(states) if next(calls) else plain(states)

    return linear


def prefers_onednn() -> bool:
    """Say whether oneDNN multiplies a typical float32 layer faster here than torch's own kernel does."""
    return fastest_kernel([torch.ones(3072, 768)], MANY_ROWS, may_pack=False) != "plain"


def cheapest_dtype(device_type: str) -> torch.dtype:
    """bfloat16 where the hardware has it; emulated, it is far slower than float32."""
    on_gpu = device_type == "cuda"
    native = torch.cuda.is_bf16_supported(including_emulation=False) if on_gpu else "avx512_bf16" in processor()
    return torch.bfloat16 if native else torch.float32
