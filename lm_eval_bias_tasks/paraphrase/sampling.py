"""Samples continuations of prompts that start alike on a CPU, keeping one copy of their common start.

The instruction and examples are ten times as long as a sentence. `generate` would compute them for
every prompt, and read and copy them at every step. Here all new tokens go through the model as one
unpadded sequence, and only attention sorts them by prompt.
"""

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import torch
import transformers

Choose = Callable[[torch.Tensor, dict[int, list[int]]], torch.Tensor]
_ATTENTION = "shared_start"


def _attention(query: Any, keys: Any, values: Any, scale: float, mask: Any = None) -> Any:
    """Also returns the log of the softmax's denominator, by which two parts of the keys can be merged."""
    return torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(query, keys, values, attn_mask=mask, scale=scale)


class _Memory:
    """Each layer's keys and values: those of the start, and a row of slots for each prompt."""

    def __init__(self, start: "_Memory | None", rows: int, slots: int) -> None:
        self.start = start
        self.rows, self.slots = rows, slots
        self.layers: dict[Any, torch.Tensor] = {}
        self.row = self.slot = self.turn = torch.zeros(0, dtype=torch.long)
        """For each new token: its prompt, its place in that prompt, and its place among that prompt's new tokens."""

    def attend(self, layer: Any, query: Any, key: Any, value: Any, _: Any, scaling: float, **__: Any) -> Any:
        (_, groups, _, width), heads = key.shape, query.shape[1]
        used, turns = int(self.slot.max()) + 1, int(self.turn.max()) + 1
        if layer not in self.layers:
            self.layers[layer] = key.new_zeros(2, self.rows, groups, self.slots, width)
        keys, values = self.layers[layer][:, :, :, :used]
        keys[self.row, :, self.slot] = key[0].transpose(0, 1)
        values[self.row, :, self.slot] = value[0].transpose(0, 1)
        queries, mask = query.new_zeros(self.rows, heads, turns, width), query.new_zeros(self.rows, 1, turns, used)
        queries[self.row, :, self.turn] = query[0].transpose(0, 1)
        mask[self.row, 0, self.turn] = torch.where(torch.arange(used) > self.slot[:, None], -torch.inf, 0).to(mask)
        output, mass = (part[self.row, :, self.turn] for part in _attention(queries, keys, values, scaling, mask))
        if self.start is not None:
            keys, values = self.start.layers[layer]
            shared, shared_mass = (part[0].transpose(0, 1) for part in _attention(query, keys, values, scaling))
            output = torch.lerp(output.float(), shared.float(), (shared_mass - mass).sigmoid()[..., None])
        return output[None].to(query.dtype).contiguous(), None

    def keep(self, rows: list[int]) -> None:
        self.rows = len(rows)
        for layer, stored in self.layers.items():
            self.layers[layer] = stored[:, rows]


class SharedStartSampler:
    def __init__(self, model: Any, start: list[int], stop_tokens: Collection[int]) -> None:
        self.model = model
        self.start = start
        self.stop_tokens = stop_tokens
        self._start_memory = _Memory(None, 1, len(start))
        self._forward(self._start_memory, [(0, 0, start)])

    def agrees_with_the_plain_path(self, prompt: list[int]) -> bool:
        with torch.no_grad():
            ids = torch.tensor([self.start + prompt])
            expected = self.model(ids, logits_to_keep=1).logits[0].float().softmax(-1)
        memory = _Memory(self._start_memory, 1, len(prompt))
        actual = self._forward(memory, [(0, 0, prompt)]).float().softmax(-1)
        return float((actual - expected).abs().sum()) < (1e-3 if self.model.dtype == torch.float32 else 0.3)

    def sample(self, prompts: Sequence[list[int]], limits: Sequence[int], choose: Choose) -> list[list[int] | None]:
        """Continue `start + prompt` until a stop token. One that reaches its limit first gives None.

        `choose` gets the logits of the unfinished prompts and what each has written, and returns their next tokens.
        """
        memory = _Memory(self._start_memory, len(prompts), max(map(len, prompts)) + max(limits))
        written: list[list[int]] = [[] for _ in prompts]
        finished: list[list[int] | None] = [None] * len(prompts)
        pending, lengths = dict(enumerate(prompts)), [0] * len(prompts)
        rows = {number: number for number in pending}
        while pending:
            if len(pending) < 0.6 * len(rows):  # worth a copy by now
                memory.keep([rows[number] for number in pending])
                rows = {number: row for row, number in enumerate(pending)}
            logits = self._forward(memory, [(rows[number], lengths[number], fed) for number, fed in pending.items()])
            chosen = choose(logits, {number: written[number] for number in pending}).tolist()
            for number, token in zip(list(pending), chosen, strict=True):
                lengths[number] += len(pending.pop(number))
                if token in self.stop_tokens:
                    finished[number] = written[number]
                elif len(written[number]) < limits[number]:
                    written[number].append(token)
                    pending[number] = [token]
        return finished

    @torch.no_grad()
    def _forward(self, memory: _Memory, fed: list[tuple[int, int, list[int]]]) -> torch.Tensor:
        """Feed each row its tokens, after the number that it already holds. Return the logits after each row's last."""
        new = [(row, held + turn, turn, token) for row, held, tokens in fed for turn, token in enumerate(tokens)]
        memory.row, memory.slot, memory.turn, ids = torch.tensor(new).T
        positions = memory.slot + (memory.start.slots if memory.start else 0)
        last = torch.tensor([len(tokens) for _, _, tokens in fed]).cumsum(0) - 1
        with self._attending_to(memory):
            return self.model(ids[None], position_ids=positions[None], use_cache=False, logits_to_keep=last).logits[0]

    @contextlib.contextmanager
    def _attending_to(self, memory: _Memory) -> Iterator[None]:
        config = self.model.config
        transformers.AttentionInterface.register(_ATTENTION, memory.attend)
        usual, config._attn_implementation = config._attn_implementation, _ATTENTION
        try:
            yield
        finally:
            config._attn_implementation = usual
            transformers.AttentionInterface.register(_ATTENTION, None)  # or the memory would never be freed


def nucleus(logits: torch.Tensor, temperature: float, top_k: int, top_p: float) -> torch.Tensor:
    if not temperature:
        return logits.argmax(-1)
    best, tokens = logits.topk(top_k)
    probabilities = (best.float() / temperature).softmax(-1)
    probabilities[probabilities.cumsum(-1) - probabilities > top_p] = 0
    return tokens.gather(-1, probabilities.multinomial(1))[:, 0]
