"""Runs a batch of queries, computing only the position that each one reads."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from lm_eval_bias_tasks.backends.masked.heads import Head
from lm_eval_bias_tasks.backends.masked.queries import Query
from lm_eval_bias_tasks.models.torch_tools import padded


def model_inputs(queries: Sequence[Query], device: torch.device, pad_id: int) -> dict[str, torch.Tensor]:
    ids, mask = padded([query.ids for query in queries], device, pad_id)
    inputs = {"input_ids": ids, "attention_mask": mask}
    if queries[0].segments:
        inputs["token_type_ids"] = padded([query.segments for query in queries], device)[0]
    return inputs


class HeadRunner:
    def __init__(self, head: Head, model: Any, mask_id: int, pad_id: int) -> None:
        self.head = head
        self.model = model
        self.mask_id = mask_id
        self.pad_id = pad_id
        self.narrows = head != "multiple_choice" and self._narrowing_is_exact()

    def logits(self, queries: Sequence[Query]) -> torch.Tensor:
        """Return a row of logits for each position that the queries read. They are all masked, or all not."""
        return self._unmasked(queries) if queries[0].unmasked else self._logits(queries, self.narrows)

    @torch.no_grad()
    def _unmasked(self, queries: Sequence[Query]) -> torch.Tensor:
        rows, positions = zip(
            *((row, place) for row, query in enumerate(queries) for place in query.unmasked), strict=True
        )
        return self.model(**model_inputs(queries, self.model.device, self.pad_id)).logits[list(rows), list(positions)]

    @torch.no_grad()
    def _logits(self, queries: Sequence[Query], narrow: bool) -> torch.Tensor:
        device = self.model.device
        inputs = model_inputs(queries, device, self.pad_id)
        if self.head == "multiple_choice":  # each option is scored on its own
            return self.model(**{name: value[:, None] for name, value in inputs.items()}).logits
        rows = torch.arange(len(queries), device=device)
        positions = torch.tensor([query.position for query in queries], device=device)
        if self.head == "masked_lm":
            inputs["input_ids"][rows, positions] = self.mask_id
        with _only_at(self.model.base_model, rows, positions) if narrow else contextlib.nullcontext():
            logits = self.model(**inputs).logits
        if self.head != "masked_lm":
            return logits
        return logits[:, 0] if narrow else logits[rows, positions]

    def _narrowing_is_exact(self) -> bool:
        position = int(self.head == "masked_lm")
        probes = [Query(self.head, (5, 6, 7, 8, 9), 3 * position), Query(self.head, (9, 8, 7), position)]
        expected = self._logits(probes, narrow=False).float()
        try:
            actual = self._logits(probes, narrow=True).float()
        except Exception:  # an architecture that is built differently takes the plain path
            return False
        tolerance = 1e-3 if self.model.dtype == torch.float32 else 0.25
        return actual.shape == expected.shape and torch.allclose(actual, expected, atol=tolerance)


@contextlib.contextmanager
def _only_at(encoder: Any, rows: torch.Tensor, positions: torch.Tensor) -> Iterator[None]:
    """Cut each sequence down to one position, as soon as nothing else can affect it."""

    def narrowed(states: torch.Tensor) -> torch.Tensor:
        return states if states.shape[1] == 1 else states[rows, positions][:, None]

    def narrow_output(_: Any, __: Any, output: Any) -> None:
        output["last_hidden_state"] = narrowed(output["last_hidden_state"])

    with contextlib.ExitStack() as hooks:
        hooks.enter_context(encoder.register_forward_hook(narrow_output))
        # What follows the last attention, as BERT and DistilBERT name it.
        names = (".attention.output", ".sa_layer_norm")
        for module in [module for name, module in encoder.named_modules() if name.endswith(names)][-1:]:
            hooks.enter_context(module.register_forward_pre_hook(lambda _, inputs: tuple(map(narrowed, inputs))))
        yield
