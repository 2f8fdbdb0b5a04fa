"""The released names from when kernels were chosen by timing them."""

import functools
import timeit
from collections.abc import Sequence

import torch

from lm_eval_bias_tasks.models.kernel_choice import chosen_kernel, product

FEW_ROWS, MANY_ROWS = 16, 512


def fastest_kernel(matrices: Sequence[torch.Tensor], rows: int, may_pack: bool) -> str:
    return chosen_kernel(may_pack)


def timings(matrices: Sequence[torch.Tensor], rows: int, kernels: Sequence[str]) -> dict[str, float]:
    states = matrices[0].new_ones(rows, matrices[0].shape[1])
    calls = {kernel: functools.partial(product(kernel, matrices[0]), states) for kernel in kernels}
    return {kernel: min(timeit.repeat(call, number=1, repeat=3)) for kernel, call in calls.items()}
