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
def fast_kernels(model: Any) -> Iterator[None]:
    """For inference only. Modules that another library has patched, as for offloading, stay as they are."""
    patched = []
    try:
        for module in model.modules():
            if "forward" not in vars(module) and (forward := _replacement(module)):
                module.forward = forward
                patched.append(module)
        yield
    finally:
        for module in patched:
            del module.forward


def _replacement(module: Any) -> Forward | None:
    name = type(module).__name__
    if name == "NewGELUActivation":  # GPT-2 and T5 spell this formula out in eight steps
        return functools.partial(torch.nn.functional.gelu, approximate="tanh")
    transposed = name == "Conv1D"  # GPT-2's linear layer
    if not (transposed or type(module) is torch.nn.Linear) or not prefers_onednn():
        return None
    weight, plain = module.weight, module.forward
    if type(weight) is not torch.nn.Parameter or weight.dtype != torch.float32 or weight.device.type != "cpu":
        return None
    matrix = weight.T if transposed else weight

    def linear(states: torch.Tensor) -> torch.Tensor:
        if states.dtype != torch.float32 or not states.numel() or torch.is_autocast_enabled("cpu"):
            return plain(states)
        return torch.ops.mkldnn._linear_pointwise(states, matrix, module.bias, "none", [], "")

    return linear


@functools.cache
def prefers_onednn() -> bool:
    """torch multiplies float32 matrices with MKL, which on AMD processors runs at half of oneDNN's speed."""
    if not (torch.backends.mkl.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")):  # type: ignore[no-untyped-call]
        return False
    description = Path("/proc/cpuinfo")
    return "AuthenticAMD" in (description.read_text() if description.exists() else platform.processor())
