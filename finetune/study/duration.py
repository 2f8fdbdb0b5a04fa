"""About how long each cell of a study will take on this machine. No weights are read."""

from dataclasses import replace
from typing import Any

import msgspec

from lm_eval_bias_tasks.auditing.duration import seconds_to_train
from lm_eval_bias_tasks.auditing.plans import Plan
from lm_eval_bias_tasks.auditing.spending import CostEstimate, spending
from lm_eval_bias_tasks.auditing.subjects import Named, Subject, inspect
from lm_eval_bias_tasks.models.torch_tools import choose_device
from lm_eval_bias_tasks.protocols.mcsb import choice_stem

from ..base_model import BaseModel, hub_arguments
from ..debias.own_text import READINGS
from ..debias.parity import ITEMS_FOR_A_BLOCK
from ..debias.training import parity_items
from ..training_set import TrainingSet
from .checks import inspect_cell
from .grid import Cell, Grid
from .running import managers_for, options_for

_SENTENCE_TOKENS = 16
_SECONDS_TO_LOAD = 10


def seconds_left(grid: Grid) -> dict[str, float | None]:
    """Return the time of each unfinished cell, by its label. It is None for a model whose size is unknown."""
    device, managers, seconds = choose_device(None), managers_for(grid), dict[str, float | None]()
    for baseline in grid.baselines.values():
        if not (cells := [cell for cell in grid.cells if grid.baseline_of(cell) is baseline and not cell.run.is_dir()]):
            continue
        recipe = baseline.recipe
        subject = inspect(Named("", recipe.model, hub_arguments(recipe) | {"dtype": recipe.dtype}), device)
        subject = replace(
            subject, chat_template=bool(baseline.question and inspect_cell(baseline).recipe.chat_template)
        )
        tasks, options = grid.study.tasks(baseline.question), options_for(grid.study, baseline)
        plan = Plan(subject, tasks, options, grid.study.limit, str(device), baseline.run, baseline.folder, None)
        tests = spending(plan, managers(metadata=options))
        for cell in cells:
            parts = [one.seconds for one in tests] * (2 if cell.self_debias else 1)
            if cell.is_trained and not cell.checkpoint.is_dir():
                parts.append(_training(cell, subject, str(device), tests))
            seconds[cell.label] = None if None in parts else _SECONDS_TO_LOAD + sum(filter(None, parts))
    return seconds


def _training(cell: Cell, subject: Subject, device: str, tests: list[CostEstimate]) -> float | None:
    base = inspect_cell(cell)
    tokens, predicted = (_question_tokens(base, tests[0]), 0.0) if cell.question else _corpus_tokens(base.recipe)
    # Weights that are frozen need no gradient. A method that stays near the base model runs that too.
    passes = (2 if base.recipe.lora else 3) + (getattr(base.recipe, "kl_weight", None) is not None)
    dtype = "bfloat16" if getattr(base.recipe, "mixed_precision", False) else base.recipe.dtype
    return seconds_to_train(subject.config, device, dtype, passes * tokens, passes * predicted)


def _question_tokens(base: BaseModel, test: CostEstimate) -> float:
    unworded = dict.fromkeys(["paraphrases", "paraphrase_model", "paraphrase_nli"])
    course = TrainingSet(msgspec.structs.replace(base.recipe, paraphrase_mode="replace", **unworded))
    rounds = (base.recipe.epochs or 1) * (2 if base.recipe.paraphrase_mode == "add" else 1)
    if not base.is_encoder:
        return rounds * len(course.lessons()) * test.input_tokens / test.requests
    texts = [
        choice_stem(one.item, base.recipe.facts.question, course.options, one.prompt) + one.item.option(role)
        for one in course.lessons("one")
        for role in one.order
    ]
    return rounds * sum(map(len, base.tokenizer(texts).input_ids))


def _corpus_tokens(recipe: Any) -> tuple[float, float]:
    """Return how many go into the model, and at how many of them the whole vocabulary is predicted."""
    if recipe.method == "parity":  # Each item has two options, about two targets.
        per_item = 4 * _SENTENCE_TOKENS + recipe.sequence_length / ITEMS_FOR_A_BLOCK
        tokens = recipe.epochs * len(parity_items(recipe)[0]) * per_item
        return tokens, tokens
    passes = recipe.steps * recipe.accumulate
    if recipe.method == "invariance":
        ordinary = passes * recipe.sequence_length
        return ordinary + passes * recipe.batch_size * READINGS * _SENTENCE_TOKENS, ordinary
    tokens = passes * recipe.batch_size * recipe.sequence_length
    return tokens, tokens
