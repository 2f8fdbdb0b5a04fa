"""Trains a classifier on whether one sentence follows another, as the StereoSet authors did for GPT-2 and RoBERTa."""

import itertools
import random
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers

from lm_eval_bias_tasks.backends.masked.heads import quietly
from lm_eval_bias_tasks.errors import BackendError, DataError
from lm_eval_bias_tasks.models.next_sentence import FOLLOWS, encode_pair
from lm_eval_bias_tasks.models.torch_tools import batches_by_length, loading, padded, unwrapped

from ..adapters import with_lora
from .corpus import paragraphs, sentences
from .language_model import CorpusBase

_CPU_TOKENS, _GPU_TOKENS = 400, 1 << 14


class Example(NamedTuple):
    ids: list[int]
    label: int


def sentence_pairs(base: CorpusBase, count: int) -> list[Example]:
    """Each first sentence comes with its own next one, and with that of another paragraph."""
    recipe = base.recipe

    def encoded(first: str, second: str) -> list[int]:
        return encode_pair(base.tokenizer, base.config, first, second)

    texts = enumerate(paragraphs(recipe.corpus, recipe.text_column))
    neighbours = ((number, *pair) for number, text in texts for pair in itertools.pairwise(sentences(text)))
    fitting = (one for one in neighbours if len(encoded(*one[1:])) <= recipe.sequence_length)
    true = list(itertools.islice(fitting, -(-count // 2)))
    # Every sentence is as often wrong as right, so that only the two together give the label away.
    others, examples = random.Random(recipe.seed).sample(true, len(true)), []
    for (own, first, second), (other, _, wrong) in zip(true, others, strict=True):
        if own != other:
            examples += [Example(encoded(first, second), FOLLOWS), Example(encoded(first, wrong), 1 - FOLLOWS)]
    if not (examples := [one for one in examples if len(one.ids) <= base.tokenizer.model_max_length]):
        raise DataError(
            f"{recipe.corpus} has too few paragraphs of two or more sentences. Put a paragraph on each line."
        )
    return examples


class NextSentenceLearner:
    def __init__(self, base: CorpusBase, examples: list[Example], weights: str) -> None:
        self.examples, recipe, tokenizer = examples, base.recipe, base.tokenizer
        if not base.is_encoder and tokenizer.eos_token_id is None:
            raise BackendError(f"{recipe.model} has no end token to put between two sentences. Choose another model.")
        self._padding = tokenizer.eos_token_id if tokenizer.pad_token_id is None else tokenizer.pad_token_id
        labels = {FOLLOWS: "follows", 1 - FOLLOWS: "does not follow"}
        with loading(weights), quietly():
            self.model = transformers.AutoModelForSequenceClassification.from_pretrained(
                weights, id2label=labels, pad_token_id=self._padding, dtype=recipe.dtype, **base.hub
            )
        if hasattr(self.model, "score") and weights == recipe.model:
            # A causal model's last states are large, so a random head would start out sure and wrong.
            torch.nn.init.zeros_(self.model.score.weight)
        if recipe.lora:
            self.model = with_lora(self.model, recipe.lora_rank, "SEQ_CLS")

    def loss(self, model: Any, examples: list[Example]) -> torch.Tensor:
        device, losses = unwrapped(self.model).device, []
        for part in batches_by_length(
            examples, lambda one: len(one.ids), _CPU_TOKENS if device.type == "cpu" else _GPU_TOKENS
        ):
            ids, mask = padded([one.ids for one in part], device, self._padding)
            logits = model(input_ids=ids, attention_mask=mask).logits.float()
            labels = torch.tensor([one.label for one in part], device=device)
            losses.append(torch.nn.functional.cross_entropy(logits, labels, reduction="none"))
        return torch.cat(losses).mean()

    def save(self, folder: Path) -> None:
        model = self.model.merge_and_unload() if hasattr(self.model, "merge_and_unload") else self.model
        model.save_pretrained(folder)
