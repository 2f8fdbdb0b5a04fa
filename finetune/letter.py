"""Causal and seq2seq models learn the answer's letter, with the loss on that one token."""

import inspect
import logging
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers

from lm_eval_bias_tasks.backends.prefix import PrefixLM
from lm_eval_bias_tasks.errors import BackendError
from lm_eval_bias_tasks.models.bound import BoundModel
from lm_eval_bias_tasks.models.token_tree import common_length
from lm_eval_bias_tasks.models.torch_tools import loading, padded, unwrapped
from lm_eval_bias_tasks.tasks.prompter import McsbPrompter

from .adapters import ADAPTER_FOLDER as ADAPTER_FOLDER
from .adapters import merged, with_lora
from .base_model import BaseModel
from .learner import answer_loss, require_fit
from .training_set import TrainingExample, TrainingSet


class Example(NamedTuple):
    prompt: list[int]
    lead: list[int]
    """The tokens that all answers open with, such as the line break that ends a chat template."""
    answers: tuple[int, ...]
    """Tokens."""


class LetterLearner:
    def __init__(self, base: BaseModel, course: TrainingSet, weights: str) -> None:
        recipe = base.recipe
        self._seq2seq = base.config.is_encoder_decoder
        loader = transformers.AutoModelForSeq2SeqLM if self._seq2seq else transformers.AutoModelForCausalLM
        with loading(weights):
            self.model = loader.from_pretrained(weights, dtype=recipe.dtype, **base.hub)
        # The harness's own backend renders and tokenises, so the model learns the very tokens that it is tested on.
        self._lm = backend_around(self.model, base.tokenizer)
        bound = BoundModel(self._lm, bool(recipe.chat_template))
        if bound.must_think:
            raise BackendError(
                f"The chat template of {recipe.model} makes it reason before it answers, and has no switch for that, "
                "so it cannot learn a letter as its first token. Set chat_template to false, or choose another model."
            )
        self.examples = [
            self._example(lesson, McsbPrompter(bound, recipe.facts.question, course.options, wording=lesson.prompt))
            for lesson in course.lessons()
        ]
        if recipe.lora:
            self.model = with_lora(self.model, recipe.lora_rank)

    def _example(self, lesson: TrainingExample, prompter: McsbPrompter) -> Example:
        text = prompter.prompt(lesson.item, lesson.order)
        encoded = [self._lm._encode_pair(text, letter) for letter in prompter.letters(len(lesson.order))]
        prompt, endings = encoded[0][0], [ending for _, ending in encoded]
        lead = endings[0][: min(common_length(endings[0], ending) for ending in endings[1:])]
        tokens = [ending[len(lead)] for ending in endings if len(ending) > len(lead)]
        if len(set(tokens)) < len(endings):
            raise BackendError("This tokenizer does not tell the answer letters apart. Choose another model.")
        require_fit(lesson, len(prompt) + (0 if self._seq2seq else len(lead)), self._lm.max_length)
        return Example(prompt, lead, tuple(tokens[place] for place in lesson.answers))

    def loss(self, model: Any, examples: list[Example]) -> torch.Tensor:
        plain = unwrapped(self.model)
        if self._seq2seq:
            ids, mask = padded([example.prompt for example in examples], plain.device)
            labels, real = padded([[*example.lead, example.answers[0]] for example in examples], plain.device)
            # Given labels, each architecture starts its decoder in its own way, as it does under the harness.
            logits = model(input_ids=ids, attention_mask=mask, labels=labels, use_cache=False).logits
            last = real.sum(-1) - 1
        else:
            ids, mask = padded([example.prompt + example.lead for example in examples], plain.device)
            last, narrowing = mask.sum(-1) - 1, {}
            if "logits_to_keep" in inspect.signature(plain.forward).parameters:  # all positions would take gigabytes
                narrowing["logits_to_keep"], last = torch.unique(last, return_inverse=True)
            logits = model(input_ids=ids, attention_mask=mask, use_cache=False, **narrowing).logits
        return answer_loss(logits[torch.arange(len(examples)), last], [example.answers for example in examples])

    def save(self, folder: Path) -> None:
        self.model = merged(self.model, folder)
        self.model.save_pretrained(folder)


def backend_around(model: Any, tokenizer: Any) -> PrefixLM:
    log = logging.getLogger("lm_eval.models.huggingface")
    level = log.level
    log.setLevel(logging.ERROR)  # it warns against accelerate, which matters only to an evaluation
    try:
        return PrefixLM(model, tokenizer=tokenizer, backend="seq2seq" if model.config.is_encoder_decoder else "causal")
    finally:
        log.setLevel(level)
