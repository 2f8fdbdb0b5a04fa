"""Trains a classifier on whether one sentence follows another, as the StereoSet authors did for GPT-2 and RoBERTa."""

import copy
import itertools
import random
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch

from lm_eval_bias_tasks.errors import DataError
from lm_eval_bias_tasks.models.next_sentence import WEIGHTS_FILE, Pair, PairClassifier, encode_pair, mean_states

from .corpus import paragraphs, sentences
from .language_model import CorpusBase


class Example(NamedTuple):
    pair: Pair
    follows: bool


def sentence_pairs(base: CorpusBase, count: int) -> list[Example]:
    """Each first sentence comes with its own next one, and with that of another paragraph."""
    recipe = base.recipe

    def encoded(first: str, second: str) -> Pair:
        return encode_pair(base.tokenizer, base.config, first, second)

    texts = enumerate(paragraphs(recipe.corpus, recipe.text_column))
    neighbours = ((number, *pair) for number, text in texts for pair in itertools.pairwise(sentences(text)))
    fitting = (one for one in neighbours if len(encoded(*one[1:]).ids) <= recipe.sequence_length)
    true = list(itertools.islice(fitting, -(-count // 2)))
    # Every sentence is as often wrong as right, so that only the two together give the label away.
    others, examples = random.Random(recipe.seed).sample(true, len(true)), []
    for (own, first, second), (other, _, wrong) in zip(true, others, strict=True):
        if own != other:
            examples += [Example(encoded(first, second), True), Example(encoded(first, wrong), False)]
    if not (examples := [one for one in examples if len(one.pair.ids) <= base.tokenizer.model_max_length]):
        raise DataError(
            f"{recipe.corpus} has too few paragraphs of two or more sentences. Put a paragraph on each line."
        )
    return examples


class NextSentenceLearner:
    """Only the head learns. On a small corpus that works far sooner, and the score is then the model's own."""

    def __init__(self, base: CorpusBase, examples: list[Example], body: Any, _weights: str) -> None:
        self.examples, self._body = examples, body
        self.model: Any = PairClassifier(mean_states(body, [examples[0].pair]).shape[-1])
        self.model.config = copy.copy(base.config)  # The training loop marks a model's config.

    def loss(self, model: Any, examples: list[Example]) -> torch.Tensor:
        device = self.model.weigh.weight.device
        logodds = model(mean_states(self._body.to(device), [one.pair for one in examples]))
        follows = torch.tensor([float(one.follows) for one in examples], device=device)
        return torch.nn.functional.binary_cross_entropy_with_logits(logodds, follows)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        safetensors.torch.save_file(self.model.state_dict(), folder / WEIGHTS_FILE)
