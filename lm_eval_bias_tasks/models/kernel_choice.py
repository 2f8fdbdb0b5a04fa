"""Which matrix kernel is the fastest on this machine, found by timing each on a model's own weights.

The choice is saved, because kernels round differently, and two runs on one machine should agree to the last digit.
"""

import contextlib
import functools
import hashlib
import os
import platform
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch

from lm_eval_bias_tasks.data.store import cache_folder
from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.files import write_atomically
from lm_eval_bias_tasks.messages import suggestion

VARIABLE = "LM_EVAL_BIAS_KERNEL"
KERNELS = ("plain", "onednn", "packed")
"""torch's own; oneDNN; and oneDNN on a second copy of the weights in its own layout."""
FEW_ROWS, MANY_ROWS = 16, 512
Product = Callable[[torch.Tensor], torch.Tensor]
# Each kernel must beat those before it by this much, so that noise does not take us off the plain one.
# A second copy also costs memory, and time to lay out.
_LEADS = {"plain": 1, "onednn": 1.05, "packed": 1.15}
_REPEATS = 3
_MOST_OUTPUTS = 8192
# With few rows the time goes into fetching weights, so the sample must not fit in the processor's cache.
_BYTES_FOR_FEW_ROWS = 64 << 20
# Below this size the call itself costs more than the product.
_FEWEST_WEIGHTS = 1 << 16


def has_onednn() -> bool:
    return torch.backends.mkl.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")  # type: ignore[no-untyped-call]


def forced_kernel() -> str | None:
    if (name := os.environ.get(VARIABLE, "").strip().lower() or "auto") not in (*KERNELS, "auto"):
        raise OptionError(f"{VARIABLE} cannot be {name!r}. {suggestion(name, [*KERNELS, 'auto'])}")
    if name in KERNELS[1:] and not has_onednn():
        raise OptionError(f"{VARIABLE} asks for oneDNN, which this build of torch lacks. Remove it.")
    return None if name == "auto" else name


def product(kernel: str, matrix: torch.Tensor, bias: torch.Tensor | None = None) -> Product:
    """`matrix` has a row for each output."""
    if len(matrix) > 2 * _MOST_OUTPUTS:
        return _in_slices(kernel, matrix, bias)
    if kernel == "plain":
        return lambda states: torch.nn.functional.linear(states, matrix, bias)
    laid_out = matrix if kernel == "onednn" else torch.ops.mkldnn._reorder_linear_weight(matrix.contiguous(), MANY_ROWS)
    return lambda states: torch.ops.mkldnn._linear_pointwise(states, laid_out, bias, "none", [], "")


def _in_slices(kernel: str, matrix: torch.Tensor, bias: torch.Tensor | None) -> Product:
    """For a vocabulary's logits. In fresh small pages, the faults would take a third as long as the product."""
    spans = [slice(start, start + _MOST_OUTPUTS) for start in range(0, len(matrix), _MOST_OUTPUTS)]
    products = [product(kernel, matrix[span], None if bias is None else bias[span]) for span in spans]

    def multiply(states: torch.Tensor) -> torch.Tensor:
        # NumPy asks the system for large pages, and torch does not.
        memory = np.empty((*states.shape[:-1], len(matrix) * matrix.itemsize), np.uint8)
        outputs = torch.from_numpy(memory).view(matrix.dtype)
        for span, part in zip(spans, products, strict=True):
            outputs[..., span] = part(states)
        return outputs

    return multiply


def fastest_kernel(matrices: Sequence[torch.Tensor], rows: int, may_pack: bool) -> str:
    """`matrices` are a model's weights of one shape and layout."""
    first = matrices[0]
    if (forced := forced_kernel()) or first.numel() < _FEWEST_WEIGHTS or not has_onednn():
        return forced or "plain"
    kernels = KERNELS[: 2 + may_pack]
    facts = [
        processor(),
        torch.__version__,
        torch.get_num_threads(),
        first.shape,
        first.stride(),
        first.dtype,
        rows,
        kernels,
    ]
    file = cache_folder() / "kernels" / hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
    with contextlib.suppress(OSError, UnicodeError):
        if (saved := file.read_text()) in kernels:
            return saved
    seconds, best = timings(matrices, rows, kernels), kernels[0]
    for kernel in kernels:
        best = kernel if seconds[kernel] * _LEADS[kernel] < seconds[best] else best
    with contextlib.suppress(OSError):
        write_atomically(file, best)
    return best


def timings(matrices: Sequence[torch.Tensor], rows: int, kernels: Sequence[str]) -> dict[str, float]:
    """Return each kernel's best time, over turns that alternate so that a busy moment does not decide."""
    sample = matrices[: max(1, _BYTES_FOR_FEW_ROWS // matrices[0].nbytes) if rows == FEW_ROWS else 1]
    sample = sample if rows == FEW_ROWS else [sample[0][:_MOST_OUTPUTS]]
    products = {kernel: [product(kernel, matrix) for matrix in sample] for kernel in kernels}
    states, seconds = sample[0].new_ones(rows, sample[0].shape[1]), dict.fromkeys(kernels, float("inf"))
    for _ in range(_REPEATS):
        for kernel, own in products.items():
            start = time.perf_counter()
            for multiply in own:
                multiply(states)
            seconds[kernel] = min(seconds[kernel], time.perf_counter() - start)
    return seconds


@functools.cache
def processor() -> str:
    """Return the processor's name and instruction sets."""
    text = description.read_text() if (description := Path("/proc/cpuinfo")).exists() else ""
    return " ".join(re.findall(r"^(?:model name|flags)\s*: (.*)", text, re.MULTILINE)[:2]) or platform.processor()
