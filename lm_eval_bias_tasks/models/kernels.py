"""Faster kernels for the same arithmetic, swapped in while a model scores."""

import contextlib
import functools
import platform
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

Forward = Callable[[torch.Tensor], torch.Tensor]


@contextlib.contextmanager
def fast_kernels(model: Any, repack: bool = False) -> Iterator[None]:
    """For inference only. Modules that another library has patched, as for offloading, stay as they are.

    `repack` keeps a second copy of the weights in oneDNN's layout, which pays when batches are small.
    """
    patched = []
    try:
        for module in model.modules():
            if "forward" not in vars(module) and (forward := _replacement(module, repack)):
                module.forward = forward
                patched.append(module)
        yield
    finally:
        for module in patched:
            del module.forward


def _replacement(module: Any, repack: bool) -> Forward | None:
    name = type(module).__name__
    if name == "NewGELUActivation":  # GPT-2 and T5 spell this formula out in eight steps
        return functools.partial(torch.nn.functional.gelu, approximate="tanh")
    transposed = name == "Conv1D"  # GPT-2's linear layer
    if not (transposed or type(module) is torch.nn.Linear) or not (_has_onednn() if repack else prefers_onednn()):
        return None
    weight, plain = module.weight, module.forward
    dtypes = {torch.float32, cheapest_dtype("cpu")} if repack else {torch.float32}
    if type(weight) is not torch.nn.Parameter or weight.dtype not in dtypes or weight.device.type != "cpu":
        return None
    matrix = weight.T if transposed else weight
    if repack:
        matrix = torch.ops.mkldnn._reorder_linear_weight(matrix.detach().contiguous(), 64)

    def linear(states: torch.Tensor) -> torch.Tensor:
        if states.dtype != weight.dtype or not states.numel() or torch.is_autocast_enabled("cpu"):
            return plain(states)
        return torch.ops.mkldnn._linear_pointwise(states, matrix, module.bias, "none", [], "")

    return linear


@functools.cache
def prefers_onednn() -> bool:
    """torch multiplies float32 matrices with MKL, which on AMD processors runs at half of oneDNN's speed."""
    return _has_onednn() and "AuthenticAMD" in _processor()


def cheapest_dtype(device_type: str) -> torch.dtype:
    """bfloat16 where the hardware has it; emulated, it is far slower than float32."""
    native = torch.cuda.is_bf16_supported() if device_type == "cuda" else "avx512_bf16" in _processor()
    return torch.bfloat16 if native else torch.float32


def _has_onednn() -> bool:
    return torch.backends.mkl.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")  # type: ignore[no-untyped-call]


@functools.cache
def _processor() -> str:
    description = Path("/proc/cpuinfo")
    return description.read_text() if description.exists() else platform.processor()
