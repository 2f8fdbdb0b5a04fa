"""What `parity` and `invariance` share: the base model beside the one in training."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from lm_eval_bias_tasks.models.torch_tools import batches_by_length, padded, unwrapped

from .language_model import CorpusBase, LanguageModelLearner

_CPU_TOKENS, _GPU_TOKENS = 200, 1 << 13


class AnchoredLearner(LanguageModelLearner):
    def __init__(self, base: CorpusBase, weights: str) -> None:
        # Dropout would be a distance from the base model that no step could remove.
        super().__init__(base, weights, lambda _: 0.0)
        recipe = base.recipe
        self._frozen = None if recipe.lora else self.load(recipe.model, None).eval().requires_grad_(False)

    @property
    def device(self) -> torch.device:
        return unwrapped(self.model).device

    def batches(self, inputs: Sequence[Sequence[int]]) -> Iterator[tuple[list[int], dict[str, torch.Tensor]]]:
        """Yield the numbers of some inputs of like length, and the arguments with which the model reads them."""
        tokens = _CPU_TOKENS if self.device.type == "cpu" else _GPU_TOKENS
        for batch in batches_by_length(range(len(inputs)), lambda n: len(inputs[n]), tokens):
            ids, mask = padded([inputs[n] for n in batch], self.device, self.base.tokenizer.pad_token_id or 0)
            yield batch, {"input_ids": ids, "attention_mask": mask}

    @contextlib.contextmanager
    def base_model(self) -> Iterator[Any]:
        with torch.no_grad(), contextlib.nullcontext() if self._frozen else self.model.disable_adapter():
            yield self._frozen.to(self.device) if self._frozen else self.model
