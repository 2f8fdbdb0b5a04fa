"""What `parity` and `invariance` share: the base model beside the one in training."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from lm_eval_bias_tasks.models.torch_tools import unwrapped

from .language_model import CorpusBase, LanguageModelLearner


class AnchoredLearner(LanguageModelLearner):
    def __init__(self, base: CorpusBase, weights: str) -> None:
        # Dropout would be a distance from the base model that no step could remove.
        super().__init__(base, weights, lambda _: 0.0)
        recipe = base.recipe
        self._frozen = None if recipe.lora else self.load(recipe.model, None).eval().requires_grad_(False)

    @property
    def device(self) -> torch.device:
        return unwrapped(self.model).device

    @contextlib.contextmanager
    def base_model(self) -> Iterator[Any]:
        with torch.no_grad(), contextlib.nullcontext() if self._frozen else self.model.disable_adapter():
            yield self._frozen.to(self.device) if self._frozen else self.model
