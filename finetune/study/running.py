"""Trains and evaluates the cells that are not finished. Several processes may share one study."""

import gc
import hashlib
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import filelock
import transformers

from lm_eval_bias_tasks.auditing.evaluation import evaluate_into, task_managers
from lm_eval_bias_tasks.data import load_benchmark
from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.files import write_atomically
from lm_eval_bias_tasks.manifest import FILE_NAME, read_manifest
from lm_eval_bias_tasks.messages import counted, logger
from lm_eval_bias_tasks.models.torch_tools import choose_device, loaded_commit, loading

from ..base_model import BaseModel, inspect_model
from ..evaluation import backend_for, task_options
from ..split import training_items
from ..training import train
from .grid import Cell, Grid, Study


def run_cells(grid: Grid) -> None:
    if not (pending := unfinished(grid)):
        return
    # All that can be checked is checked now, and not hours into the study.
    managers, _ = task_managers(grid.study.other_tasks, grid.study.include_path)
    bases = {cell.folder: inspect_model(cell.recipe) for cell in pending}
    check_bases_are_unchanged(grid)  # again, now that the Hub has been asked
    _check_data(grid.study, pending)
    each_unfinished(grid.cells, lambda cell: _run(grid.study, cell, bases[cell.folder], managers))


def unfinished(grid: Any) -> list[Any]:
    pending = [cell for cell in grid.cells if not cell.run.is_dir()]
    logger.info("%s, of which %d finished.", counted(len(grid.cells), "cell"), len(grid.cells) - len(pending))
    check_bases_are_unchanged(grid)
    return pending


def each_unfinished(cells: Sequence[Any], run: Callable[[Any], None]) -> None:
    for wait in (False, True):  # first pass over the cells that another process has taken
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


def _check_data(study: Study, cells: list[Cell]) -> None:
    names = {*study.train_on, *study.test_on}
    items = {name: load_benchmark(name, study.data_files.get(name), **study.reading(name)).items for name in names}
    for recipe in (cell.recipe for cell in cells if cell.variant is not None):
        training_items([item for item in items[recipe.facts.benchmark] if item.kind == recipe.facts.kind], recipe)
    for model in {
        name for cell in cells for name in (cell.recipe.paraphrase_model, cell.recipe.paraphrase_nli) if name
    }:
        with loading(model):
            transformers.AutoConfig.from_pretrained(model)


def _run(study: Study, cell: Cell, base: BaseModel, managers: Callable[..., Any]) -> None:
    options: dict[str, Any] = {f"bias_{name}_file": file for name, file in study.data_files.items()}
    options |= {f"bias_{key}": value for name in study.data_files for key, value in study.reading(name).items()}
    model_args = {"pretrained": base.recipe.model, "dtype": base.recipe.dtype} | base.hub
    if cell.variant is not None:
        if not cell.checkpoint.is_dir():
            train(cell.recipe, cell.checkpoint)
            gc.collect()
        options |= task_options(read_manifest(cell.checkpoint))
        model_args["pretrained"] = str(cell.checkpoint)
    options |= {"bias_orders": study.test_orders, "bias_prompt": cell.recipe.prompt}
    evaluate_into(
        cell.run,
        managers(metadata=options),
        model=backend_for(base.is_encoder),
        model_args=model_args,
        tasks=study.tasks(cell.recipe.facts.question),
        limit=study.limit,
        device=str(choose_device(None)),
        apply_chat_template=bool(base.recipe.chat_template),
        use_cache=str(cell.folder / "answers"),
    )
    if cell.variant is not None and not study.keep_checkpoints:
        discard_checkpoint(cell)
