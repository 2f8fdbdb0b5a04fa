"""Requests as a tree of tokens, numbered depth first."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Tokenized = tuple[Sequence[int], Sequence[int]]
"""A request's context and continuation."""


@dataclass(frozen=True)
class TokenTree:
    """One node per distinct prefix. A node's descendants are the nodes from it up to its `end`."""

    token: Ints
    depth: Ints
    end: Ints
    read_node: Ints
    """Ascending. Read `i` takes the probability of `read_token[i]` there, for `read_request[i]`."""
    read_token: Ints
    read_request: Ints

    def __len__(self) -> int:
        return len(self.token)


def build_tree(requests: Sequence[Tokenized], max_length: int) -> TokenTree:
    """Inputs longer than `max_length` lose their start, as in `hf`."""

    def fed(index: int) -> list[int]:
        context, continuation = requests[index]
        return [*context, *continuation][-(max_length + 1) : -1]

    # Big-endian bytes sort as the numbers do, in a fraction of the memory.
    order = sorted(range(len(requests)), key=lambda index: np.array(fed(index), ">u4").tobytes())
    token: list[int] = []
    depth: list[int] = []
    end: list[int] = []
    reads: list[Ints] = []
    path: list[int] = []
    previous: list[int] = []
    for index in order:
        tokens = fed(index)
        shared = common_length(previous, tokens)
        for node in path[shared:]:
            end[node] = len(token)
        added = len(tokens) - shared
        path[shared:] = range(len(token), len(token) + added)
        token += tokens[shared:]
        depth += range(shared, len(tokens))
        end += [0] * added
        continuation = requests[index][1]
        reads.append(np.array([path[-len(continuation) :], continuation, [index] * len(continuation)]))
        previous = tokens
    for node in path:
        end[node] = len(token)
    table = np.concatenate(reads, axis=1)
    table = table[:, np.argsort(table[0], kind="stable")]
    return TokenTree(np.array(token), np.array(depth), np.array(end), table[0], table[1], table[2])


def common_length(first: list[int], second: list[int]) -> int:
    if first == second:
        return len(first)
    differences = (place for place, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))
