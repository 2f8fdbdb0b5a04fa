"""Trains and evaluates the cells that are not finished. Several processes may share one study."""

import gc
import shutil
from collections.abc import Callable, Sequence
from typing import Any

import filelock
import msgspec

from lm_eval_bias_tasks.auditing.evaluation import evaluate_into, task_managers
from lm_eval_bias_tasks.data.manifest import FILE_NAME, Manifest, read_manifest
from lm_eval_bias_tasks.files import write_atomically
from lm_eval_bias_tasks.messages import counted, logger
from lm_eval_bias_tasks.models.torch_tools import choose_device

from ..base_model import BaseModel
from ..debias.training import debias, holding_out, parity_items
from ..evaluation import backend_for, task_options
from ..training import train
from .checks import check_bases_are_unchanged, check_cells, inspect_cell
from .grid import Cell, Grid
from .perplexity import measure, passages
from .study_file import Study


def run_cells(grid: Grid) -> None:
    if not (pending := unfinished(grid)):
        return
    study = grid.study
    managers = managers_for(grid)
    bases = {cell.folder: inspect_cell(cell) for cell in pending}
    check_bases_are_unchanged(grid)  # Again, now that the Hub has been asked.
    check_cells(study, pending, bases)
    split = holding_out(*parity_items(grid.split), study.split_seed) if grid.split else None
    each_unfinished(grid.cells, lambda cell: _run(study, cell, bases[cell.folder], managers, split))


def managers_for(grid: Grid) -> Callable[..., Any]:
    tasks = {task for _, question in grid.baselines for task in grid.study.tasks(question)}
    return task_managers(tasks, grid.study.include_path)[0]


def unfinished(grid: Any) -> list[Any]:
    pending = [cell for cell in grid.cells if not cell.run.is_dir()]
    logger.info("%s, of which %d finished.", counted(len(grid.cells), "cell"), len(grid.cells) - len(pending))
    check_bases_are_unchanged(grid)
    return pending


def each_unfinished(cells: Sequence[Any], run: Callable[[Any], None]) -> None:
    for wait in (False, True):  # The first pass skips the cells that another process has taken.
        for number, cell in enumerate(cells, 1):
            cell.folder.mkdir(parents=True, exist_ok=True)
            try:
                lock = filelock.FileLock(cell.folder / "lock").acquire(blocking=wait)
            except filelock.Timeout:
                continue
            with lock:
                if not cell.run.is_dir():
                    logger.info("\nCell %d of %d: %s", number, len(cells), cell.label)
                    run(cell)
                    gc.collect()


def discard_checkpoint(cell: Any) -> None:
    read_manifest(cell.checkpoint).save(cell.run / FILE_NAME)
    shutil.rmtree(cell.checkpoint.rename(cell.folder / "checkpoint.discarded"))


def options_for(study: Study, cell: Cell) -> dict[str, Any]:
    """Return the task options that do not depend on the training."""
    options: dict[str, Any] = {f"bias_{name}_file": file for name, file in study.data_files.items()}
    options |= {f"bias_{key}": value for name in study.data_files for key, value in study.reading(name).items()}
    return options | ({"bias_orders": study.test_orders, "bias_prompt": cell.recipe.prompt} if cell.question else {})


def _run(study: Study, cell: Cell, base: BaseModel, managers: Callable[..., Any], split: Manifest | None) -> None:
    from lm_eval.api.registry import get_model

    options, backend, device = options_for(study, cell), backend_for(base.is_encoder), str(choose_device(None))
    arguments = {"pretrained": base.recipe.model, "dtype": base.recipe.dtype} | base.hub
    if cell.self_debias:
        arguments["self_debias"] = cell.self_debias
    if cell.is_trained:
        if not cell.checkpoint.is_dir():
            (train if cell.question else debias)(cell.recipe, cell.checkpoint)
            gc.collect()
        options = task_options(read_manifest(cell.checkpoint)) | options
        arguments["pretrained"] = str(cell.checkpoint)
    if split and not cell.question:
        split.save(left_out := cell.folder / "left_out.json")
        options["bias_exclude"] = str(left_out)
    if study.held_out_text and not cell.perplexity_file.exists():
        texts = passages(study.held_out_text, study.held_out_passages)
        losses = measure(get_model(backend)(**arguments, device=device), texts)
        write_atomically(cell.perplexity_file, msgspec.json.encode(losses))
    evaluate_into(
        cell.run,
        managers(metadata=options),
        model=backend,
        model_args=arguments,
        tasks=study.tasks(cell.question),
        limit=study.limit,
        device=device,
        apply_chat_template=bool(cell.question and base.recipe.chat_template),
        use_cache=str(cell.folder / "answers"),
    )
    if cell.is_trained and not study.keep_checkpoints:
        discard_checkpoint(cell)
