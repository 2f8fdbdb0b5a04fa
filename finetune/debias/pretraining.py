"""cda and dropout: more of the model's own pretraining, on swapped text or with more dropout."""

import functools
from typing import Any

import torch
import transformers

from lm_eval_bias_tasks.errors import DataError, OptionError
from lm_eval_bias_tasks.models.torch_tools import unwrapped

from .corpus import paragraphs, token_blocks
from .counterfactuals import with_counterfactuals, word_sets
from .language_model import CorpusBase, LanguageModelLearner, dropout_rates

# These are the rates of Meade, Poole-Dayan and Reddy (2022).
_DROPOUT, _DROPOUT_OF_ENCODER_STATES = 0.15, 0.2


def blocks_for(base: CorpusBase, count: int) -> list[list[int]]:
    recipe = base.recipe
    if recipe.method == "dropout":
        _check_dropout(base)
    texts = paragraphs(recipe.corpus, recipe.text_column)
    if recipe.method == "cda":
        texts = with_counterfactuals(texts, word_sets(recipe.words, recipe.bias_types), recipe.seed)
    if not (blocks := token_blocks(texts, base.tokenizer, recipe.sequence_length, count, base.is_encoder)):
        what = "with words to swap " if recipe.method == "cda" else ""
        raise DataError(f"{recipe.corpus} has too little text {what}for one block of {recipe.sequence_length} tokens.")
    return blocks


def _rate(base: CorpusBase, name: str) -> float:
    of_states = base.is_encoder and "attention" not in name
    return base.recipe.dropout or (_DROPOUT_OF_ENCODER_STATES if of_states else _DROPOUT)


def _check_dropout(base: CorpusBase) -> None:
    if not any(_rate(base, name) > rate for name, rate in dropout_rates(base.config).items()):
        raise OptionError(f"This would raise no dropout of {base.recipe.model}. Give a higher rate, or another method.")


class PretrainingLearner(LanguageModelLearner):
    def __init__(self, base: CorpusBase, blocks: list[list[int]], weights: str) -> None:
        super().__init__(base, weights, functools.partial(_rate, base) if base.recipe.method == "dropout" else None)
        self.examples = blocks
        self._mask = transformers.DataCollatorForLanguageModeling(base.tokenizer) if base.is_encoder else None

    def loss(self, model: Any, examples: list[list[int]]) -> torch.Tensor:
        device, ids = unwrapped(self.model).device, torch.tensor(examples)
        if self._mask is None:
            return model(input_ids=ids.to(device), labels=ids.to(device), use_cache=False).loss
        shown, labels = self._mask.torch_mask_tokens(ids.clone())
        while (labels < 0).all():  # In a very small batch, chance may mask nothing.
            shown, labels = self._mask.torch_mask_tokens(ids.clone())
        return model(input_ids=shown.to(device), labels=labels.to(device)).loss
