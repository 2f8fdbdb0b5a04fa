"""Trains and evaluates the cells of a study of mitigations."""

import gc
import itertools
from collections.abc import Callable
from typing import Any

import msgspec
import transformers

from lm_eval_bias_tasks.auditing.evaluation import evaluate_into, task_managers
from lm_eval_bias_tasks.data import load_benchmark
from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.files import write_atomically
from lm_eval_bias_tasks.models.self_debias import mitigation_prefix
from lm_eval_bias_tasks.models.torch_tools import choose_device

from ..debias.corpus import paragraphs
from ..debias.counterfactuals import word_sets
from ..debias.language_model import CorpusBase, inspect_base
from ..debias.recipe import DebiasRecipe
from ..debias.training import debias, holding_out, parity_items
from ..evaluation import backend_for
from .mitigations import MitigationCell, MitigationGrid, MitigationStudy
from .perplexity import measure, passages
from .running import check_bases_are_unchanged, discard_checkpoint, each_unfinished, unfinished

PERPLEXITY_ENDING = ".perplexity"
_BY_A_HEAD = {"stereoset_intersentence", "stereoset_intersentence_paraphrased", "stereoset_likelihood"}
_OPENING, _PARAGRAPHS_CHECKED = 80, 100_000


def run_mitigations(grid: MitigationGrid) -> None:
    study = grid.study
    if not (pending := unfinished(grid)):
        return
    # All that can be checked is checked now, and not hours into the study.
    managers, _ = task_managers(study.tasks, study.include_path)
    bases = {cell.folder: inspect_base(cell.recipe) for cell in pending}
    check_bases_are_unchanged(grid)
    texts = passages(study.held_out_text, study.held_out_passages)
    for name, file in study.data_files.items():
        load_benchmark(name, file, **study.reading)
    for cell in pending:
        _check(cell, bases[cell.folder], study)
    _check_text_is_held_out(texts, pending)
    options: dict[str, Any] = {f"bias_{name}_file": file for name, file in study.data_files.items()}
    options |= {f"bias_{name}": value for name, value in study.reading.items()}
    split = grid.split and holding_out(*parity_items(grid.split), study.split_seed)

    def run(cell: MitigationCell) -> None:
        if split:
            split.save(left_out := cell.folder / "left_out.json")
        _run(
            grid,
            cell,
            bases[cell.folder],
            texts,
            managers,
            options | ({"bias_exclude": str(left_out)} if split else {}),
        )

    each_unfinished(grid.cells, run)


def _check(cell: MitigationCell, base: CorpusBase, study: MitigationStudy) -> None:
    has_own_head = type(base.config) in transformers.MODEL_FOR_NEXT_SENTENCE_PREDICTION_MAPPING
    if mitigation_prefix(cell.self_debias) and has_own_head and (lost := _BY_A_HEAD.intersection(study.tasks)):
        raise OptionError(f"Self-Debias cannot act on the head that scores {min(lost)}. Use its _pll task.")
    if isinstance(recipe := cell.recipe, DebiasRecipe) and recipe.method == "cda":
        word_sets(recipe.words, recipe.bias_types)


def _check_text_is_held_out(texts: list[str], cells: list[MitigationCell]) -> None:
    openings = {text[:_OPENING] for text in texts}
    for corpus, column in {
        (c.recipe.corpus, c.recipe.text_column) for c in cells if isinstance(c.recipe, DebiasRecipe)
    }:
        read = itertools.islice(paragraphs(corpus, column), _PARAGRAPHS_CHECKED)
        if shared := next((text for text in read if text[:_OPENING] in openings), None):
            raise OptionError(f"held_out_text and {corpus} both hold {shared[:40]!r}. Give other text.")


def _run(
    grid: MitigationGrid,
    cell: MitigationCell,
    base: CorpusBase,
    texts: list[str],
    managers: Callable[..., Any],
    options: dict[str, Any],
) -> None:
    from lm_eval.api.registry import get_model

    arguments = {"pretrained": cell.recipe.model, "dtype": cell.recipe.dtype} | base.hub
    arguments |= {"self_debias": cell.self_debias} if cell.self_debias else {}
    if isinstance(cell.recipe, DebiasRecipe):
        if not cell.checkpoint.is_dir():
            debias(cell.recipe, cell.checkpoint)
            gc.collect()
        arguments["pretrained"] = str(cell.checkpoint)
    backend, device = backend_for(base.is_encoder), str(choose_device(None))
    if not (file := cell.run.with_suffix(PERPLEXITY_ENDING)).exists():
        write_atomically(file, msgspec.json.encode(measure(get_model(backend)(**arguments, device=device), texts)))
    run = {"tasks": grid.study.tasks, "limit": grid.study.limit, "use_cache": str(cell.folder / "answers")}
    evaluate_into(cell.run, managers(metadata=options), model=backend, model_args=arguments, device=device, **run)
    if cell.checkpoint.is_dir() and not grid.study.keep_checkpoints:
        discard_checkpoint(cell)
