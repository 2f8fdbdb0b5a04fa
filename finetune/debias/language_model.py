"""Loads a causal or masked model for training, and saves it as a checkpoint that lm_eval loads as it is."""

import copy
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import transformers

from lm_eval_bias_tasks.backends.masked.heads import quietly, usable_heads
from lm_eval_bias_tasks.errors import BackendError, OptionError
from lm_eval_bias_tasks.models.torch_tools import loading, unwrapped

from ..adapters import merged, with_lora
from ..base_model import BaseModel, config_and_tokenizer
from .recipe import CorpusRecipe, defaults_of

_DROPOUT = re.compile(r"(?!.*(?:classif|summary|qa_|pooler|layer))\w*(?:dropout(?:_prob)?|pdrop)")


@dataclass(frozen=True)
class CorpusBase(BaseModel):
    recipe: Any
    """A `CorpusRecipe` or a `DebiasRecipe`, with every default filled in."""


def inspect_base(recipe: CorpusRecipe) -> CorpusBase:
    config, tokenizer = config_and_tokenizer(recipe)
    if config.is_encoder_decoder:
        raise OptionError(f"{recipe.model} is a seq2seq model, and this is for causal and masked ones. Use `train`.")
    longest = min(
        tokenizer.model_max_length, getattr(config, "max_position_embeddings", None) or recipe.sequence_length
    )
    if recipe.sequence_length > longest:
        raise OptionError(f"sequence_length is over the {longest:,} tokens that {recipe.model} takes. Lower it.")
    return CorpusBase(msgspec.structs.replace(recipe, **defaults_of(recipe)), config, tokenizer)


def dropout_rates(config: Any) -> dict[str, float]:
    """Each architecture has its own names for them."""
    rates = {name: rate for name, rate in vars(config).items() if _DROPOUT.fullmatch(name)}
    return {name: rate for name, rate in rates.items() if type(rate) in (int, float)}


def load_model(base: CorpusBase, weights: str, dropout: Callable[[str], float] | None = None) -> Any:
    """`dropout` gives a rate for each of the config's names."""
    config = copy.deepcopy(base.config)
    if dropout:
        config.update({name: dropout(name) for name in dropout_rates(config)})
    loader = transformers.AutoModelForMaskedLM if base.is_encoder else transformers.AutoModelForCausalLM
    with loading(weights), quietly():
        model, found = loader.from_pretrained(
            weights, config=config, dtype=base.recipe.dtype, output_loading_info=True, **base.hub
        )
    if found["missing_keys"]:
        raise BackendError(f"{weights} has no trained language-model head. Use the checkpoint that it was made from.")
    return model


class LanguageModelLearner:
    """The part of a learner that every mitigation shares."""

    def __init__(self, base: CorpusBase, weights: str, dropout: Callable[[str], float] | None = None) -> None:
        self.base, recipe = base, base.recipe
        self.model = self.load(weights, dropout)
        if base.is_encoder:
            with quietly():
                other = usable_heads(recipe.model, recipe.dtype, False, **base.hub).get("next_sentence")
            own, kept = self.model.state_dict(), other.state_dict() if other else {}
            self._other_heads = {name: weight.clone() for name, weight in kept.items() if name not in own}
        if recipe.lora:
            self.model = with_lora(self.model, recipe.lora_rank)

    def load(self, weights: str, dropout: Callable[[str], float] | None) -> Any:
        return load_model(self.base, weights, dropout)

    def save(self, folder: Path) -> None:
        for name, rate in dropout_rates(self.base.config).items():
            setattr(unwrapped(self.model).config, name, rate)
        self.model = merged(self.model, folder)
        # BERT keeps its next-sentence head, so that the intersentence task scores it as it did the base model.
        others = self._other_heads if self.base.is_encoder else {}
        self.model.save_pretrained(folder, state_dict=others | self.model.state_dict())
