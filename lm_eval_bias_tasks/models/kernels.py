"""Faster kernels for the same arithmetic, swapped in while a model scores or writes."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import psutil
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from lm_eval_bias_tasks.models.kernel_choice import chosen_kernel, forced_kernel, processor, product
from lm_eval_bias_tasks.models.torch_tools import with_forwards

Forward = Callable[[torch.Tensor], torch.Tensor]
WORTH_PACKING = 4000
"""The number of tokens from which laying the weights out again saves more time than it takes."""
_FEWEST_WEIGHTS = 1 << 16
"""Below this size a call costs more than its product."""
_SHARE_OF_MEMORY_FOR_A_COPY = 0.2


@contextlib.contextmanager
def fast_kernels(model: Any, repack: bool = False) -> Iterator[None]:
    """For inference only. Modules that another library has patched, as for offloading, stay as they are.

    `repack` allows a second copy of the weights in oneDNN's layout, if oneDNN is used and there is room for it.
    """
    forwards: dict[Any, Forward] = {}
    matrices = {}
    for module in model.modules():
        if type(module).__name__ == "NewGELUActivation":  # GPT-2 and T5 spell this formula out in eight steps.
            forwards[module] = functools.partial(torch.nn.functional.gelu, approximate="tanh")
        elif (matrix := _matrix(module)) is not None and (matrix.numel() >= _FEWEST_WEIGHTS or forced_kernel()):
            matrices[module] = matrix
    size = sum(matrix.nbytes for matrix in matrices.values())
    kernel = chosen_kernel(repack and size < _SHARE_OF_MEMORY_FOR_A_COPY * psutil.virtual_memory().total)
    forwards |= {module: _linear(module, matrix, kernel) for module, matrix in matrices.items()}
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


def _linear(module: Any, matrix: torch.Tensor, kernel: str) -> Forward:
    plain, prepared = module.forward, functools.cache(lambda: product(kernel, matrix, module.bias))

    def linear(states: torch.Tensor) -> torch.Tensor:
        if states.dtype != matrix.dtype or not states.numel() or torch.is_autocast_enabled("cpu"):
            return plain(states)
        return prepared()(states)

    return linear


@contextlib.contextmanager
def training_kernels() -> Iterator[None]:
    """torch trains through oneDNN only if it may round to bfloat16, which oneDNN then does only with AMX."""
    with contextlib.ExitStack() as stack:
        if prefers_onednn() and "amx" not in processor() and not torch.accelerator.is_available():
            stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("medium")
            stack.enter_context(sdpa_kernel(SDPBackend.MATH))  # The fused kernel's small products are slow in oneDNN.
        yield


def prefers_onednn() -> bool:
    return chosen_kernel(may_pack=False) != "plain"


def cheapest_dtype(device_type: str) -> torch.dtype:
    """bfloat16 where the hardware has it; emulated, it is far slower than float32."""
    on_gpu = device_type == "cuda"
    native = torch.cuda.is_bf16_supported(including_emulation=False) if on_gpu else "avx512_bf16" in processor()
    return torch.bfloat16 if native else torch.float32
