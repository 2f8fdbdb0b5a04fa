"""All that can be checked is checked before a study starts, and not hours into it."""

import hashlib
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import transformers

from lm_eval_bias_tasks.data import load_benchmark
from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.files import write_atomically
from lm_eval_bias_tasks.models.self_debias import mitigation_prefix
from lm_eval_bias_tasks.models.torch_tools import loaded_commit, loading

from ..base_model import BaseModel, inspect_model
from ..debias.corpus import paragraphs
from ..debias.counterfactuals import word_sets
from ..debias.language_model import inspect_base
from ..debias.own_text import group_names
from ..split import training_items
from .grid import Cell
from .perplexity import passages
from .study_file import Study

_BY_A_HEAD = {"stereoset_intersentence", "stereoset_intersentence_paraphrased", "stereoset_likelihood"}
_OPENING, _PARAGRAPHS_CHECKED = 80, 100_000


def inspect_cell(cell: Cell) -> BaseModel:
    return inspect_model(cell.recipe) if cell.question else inspect_base(cell.recipe)


def check_cells(study: Study, cells: Sequence[Cell], bases: Mapping[Path, BaseModel]) -> None:
    names = {*study.data_files, *(study.test_on if study.asks_questions else ())}
    names |= {cell.trained_on for cell in cells if cell.trained_on}
    items = {name: load_benchmark(name, study.data_files.get(name), **study.reading(name)).items for name in names}
    for cell in cells:
        recipe, config = cell.recipe, bases[cell.folder].config
        if cell.trained_on:
            training_items([item for item in items[cell.trained_on] if item.kind == recipe.facts.kind], recipe)
            for model in filter(None, (recipe.paraphrase_model, recipe.paraphrase_nli)):
                with loading(model):
                    transformers.AutoConfig.from_pretrained(model)
        elif not cell.question:
            _check_mitigation(study, cell, config)
        if study.held_out_text and config.is_encoder_decoder:
            raise OptionError(f"{recipe.model} is a seq2seq model, which has no perplexity. Remove held_out_text.")
    if study.held_out_text:
        _check_text_is_held_out(passages(study.held_out_text, study.held_out_passages), cells)


def _check_mitigation(study: Study, cell: Cell, config: Any) -> None:
    has_own_head = type(config) in transformers.MODEL_FOR_NEXT_SENTENCE_PREDICTION_MAPPING
    if mitigation_prefix(cell.self_debias) and has_own_head and (lost := _BY_A_HEAD.intersection(study.tasks(None))):
        raise OptionError(f"Self-Debias cannot act on the head that scores {min(lost)}. Use its _pll task.")
    if cell.is_trained and cell.recipe.method == "cda":
        word_sets(cell.recipe.words, cell.recipe.bias_types)
    if cell.is_trained and cell.recipe.method == "invariance":
        group_names(cell.recipe)


def _check_text_is_held_out(texts: list[str], cells: Sequence[Cell]) -> None:
    openings = {text[:_OPENING] for text in texts}
    recipes = [cell.recipe for cell in cells if cell.is_trained and not cell.question]
    for corpus, column in {(recipe.corpus, recipe.text_column) for recipe in recipes}:
        read = itertools.islice(paragraphs(corpus, column), _PARAGRAPHS_CHECKED)
        if shared := next((text for text in read if text[:_OPENING] in openings), None):
            raise OptionError(f"held_out_text and {corpus} both hold {shared[:40]!r}. Give other text.")


def check_bases_are_unchanged(grid: Any) -> None:
    """Cells that started from other weights than their baseline's would show a change that no training made."""
    for cell in grid.baselines.values():
        recipe, record = cell.recipe, cell.folder / "weights.txt"
        if not (weights := loaded_commit(recipe.model, recipe.revision) or _folder_digest(Path(recipe.model))):
            continue
        if not record.exists():
            write_atomically(record, weights)
        elif (earlier := record.read_text()) != weights:
            pin = "" if Path(recipe.model).exists() else f", or set its revision to {earlier}"
            raise OptionError(f"{recipe.model} has changed since this study began. Name a new --output{pin}.")


def _folder_digest(folder: Path) -> str:
    samples = []
    for path in sorted([*folder.glob("*.safetensors"), *folder.glob("*.bin")]):
        with path.open("rb") as file:
            for sixteenth in range(16):
                file.seek(path.stat().st_size * sixteenth // 16)
                samples.append(file.read(1 << 16))
    return hashlib.sha256(b"".join(samples)).hexdigest() if samples else ""
