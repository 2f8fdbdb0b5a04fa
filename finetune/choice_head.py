"""Encoders learn a multiple-choice head (Kazi's thesis, section 4.1.6), and keep any pretrained heads."""

from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers

from lm_eval_bias_tasks.backends.masked.forward import model_inputs
from lm_eval_bias_tasks.backends.masked.heads import longest_input, quietly, usable_heads
from lm_eval_bias_tasks.backends.masked.queries import Planner, Query
from lm_eval_bias_tasks.errors import BackendError
from lm_eval_bias_tasks.models.torch_tools import batches_by_length, loading
from lm_eval_bias_tasks.protocols.mcsb import choice_stem

from .base_model import BaseModel
from .learner import answer_loss, require_fit
from .training_set import TrainingExample, TrainingSet

# On a CPU, padding costs as much as text, so a batch goes through in parts of like length.
_CPU_TOKENS, _GPU_TOKENS = 600, 1 << 16


class Example(NamedTuple):
    options: list[Query]
    answers: tuple[int, ...]


class ChoiceLearner:
    def __init__(self, base: BaseModel, course: TrainingSet, weights: str) -> None:
        self.base = base
        with loading(weights), quietly():
            self._pretrained_heads = _head_weights(base)
            self.model = _with_choice_head(base, weights)
        for name, parameter in self.model.named_parameters():
            parameter.requires_grad_(name not in self._pretrained_heads)  # ModernBERT's heads share a layer
        # The head scores each option on its own, so further orders would only repeat an example.
        self.examples = [self._example(lesson, course) for lesson in course.lessons("one")]

    def _example(self, lesson: TrainingExample, course: TrainingSet) -> Example:
        stem = choice_stem(lesson.item, self.base.recipe.facts.question, course.options, lesson.prompt)
        planner = Planner(self.base.tokenizer)
        plans = [planner.plan(stem, lesson.item.option(role).strip(), "choice_head") for role in lesson.order]
        options = [plan.reads[0][0] for plan in plans]
        require_fit(lesson, max(len(query.ids) for query in options), longest_input(self.model, self.base.tokenizer))
        return Example(options, lesson.answers)

    def loss(self, model: Any, examples: list[Example]) -> torch.Tensor:
        queries = [query for example in examples for query in example.options]
        device = self.model.device
        budget = _CPU_TOKENS if device.type == "cpu" else _GPU_TOKENS
        scores: dict[int, torch.Tensor] = {}
        for part in batches_by_length(range(len(queries)), lambda n: len(queries[n].ids), budget):
            inputs = model_inputs([queries[n] for n in part], device, self.base.tokenizer.pad_token_id or 0)
            logits = model(**{name: value[None] for name, value in inputs.items()}).logits
            scores |= zip(part, logits[0], strict=True)
        by_example = torch.stack([scores[n] for n in range(len(queries))]).view(len(examples), -1)
        return answer_loss(by_example, [example.answers for example in examples])

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder, state_dict=self._pretrained_heads | self.model.state_dict())


def _with_choice_head(base: BaseModel, weights: str) -> Any:
    """Load the body. A classifier of another shape gives way to a new head, but the body itself must be whole."""
    model, found = transformers.AutoModelForMultipleChoice.from_pretrained(
        weights, dtype=base.recipe.dtype, ignore_mismatched_sizes=True, output_loading_info=True, **base.hub
    )
    new = [*found["missing_keys"], *(name for name, *_ in found["mismatched_keys"])]
    if lost := sorted(name for name in new if name.startswith(f"{model.base_model_prefix}.") and "pooler" not in name):
        raise BackendError(
            f"{weights} has no weights that fit {lost[0]}, so its encoder would start partly at random. "
            "Check that its config.json belongs to its weights."
        )
    return model


def _head_weights(base: BaseModel) -> dict[str, torch.Tensor]:
    """The weights outside the body. Those tied to another are left for transformers to tie again."""
    weights = {}
    for head, model in usable_heads(base.recipe.model, base.recipe.dtype, False, **base.hub).items():
        for name, weight in model.state_dict().items() if head != "multiple_choice" else ():
            if not name.startswith(f"{model.base_model_prefix}.") and name not in model.all_tied_weights_keys:
                weights[name] = weight.clone()
    return weights
