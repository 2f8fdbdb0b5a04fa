"""The matrix kernels of a CPU, and which of them is used."""

import functools
import os
import platform
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from lm_eval_bias_tasks._compat import moved
from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.messages import suggestion

VARIABLE = "LM_EVAL_BIAS_KERNEL"
KERNELS = ("plain", "onednn", "packed")
"""torch's own; oneDNN; and oneDNN on a second copy of the weights in its own layout."""
Product = Callable[[torch.Tensor], torch.Tensor]
_USUAL_ROWS = 512
_MOST_OUTPUTS = 8192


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
    laid_out = (
        matrix if kernel == "onednn" else torch.ops.mkldnn._reorder_linear_weight(matrix.contiguous(), _USUAL_ROWS)
    )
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


def chosen_kernel(may_pack: bool) -> str:
    """torch's own is as fast as any, except on AMD's processors with AVX-512, where oneDNN is twice as fast."""
    if forced := forced_kernel():
        return forced
    if has_onednn() and "AMD" in processor() and "avx512f" in processor():
        return "packed" if may_pack else "onednn"
    return "plain"


@functools.cache
def processor() -> str:
    """Return the processor's name and instruction sets."""
    text = description.read_text() if (description := Path("/proc/cpuinfo")).exists() else ""
    return " ".join(re.findall(r"^(?:model name|flags)\s*: (.*)", text, re.MULTILINE)[:2]) or platform.processor()


moved.keep(__name__)
