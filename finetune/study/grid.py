"""The cells that a study file spells out. Their folders are named for their settings, so an edit reruns only some."""

import functools
import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from lm_eval_bias_tasks._compat import moved
from lm_eval_bias_tasks.data.items import BenchmarkName
from lm_eval_bias_tasks.files import slug
from lm_eval_bias_tasks.records import Question
from lm_eval_bias_tasks.settings.files import checked, read_fields

from ..debias.recipe import CorpusRecipe, DebiasRecipe
from ..recipe import FREE_TO_CHANGE, TASKS, Recipe, reading_of
from .study_file import OF_THE_MODEL, SELF_DEBIAS, Study, read_study, takes, task_name


@dataclass(frozen=True)
class Cell:
    """A model to evaluate: a base model without a `variant`, one under Self-Debias, or one that is trained first."""

    recipe: Any
    """A `Recipe` if the model is asked a question, and otherwise a `CorpusRecipe`."""
    variant: str | None
    folder: Path
    run: Path
    self_debias: str | None = None

    @property
    def question(self) -> Question | None:
        return self.recipe.facts.question if isinstance(self.recipe, Recipe) else None

    @property
    def trained_on(self) -> BenchmarkName | None:
        return self.recipe.facts.benchmark if self.question and self.variant else None

    @property
    def is_trained(self) -> bool:
        return self.variant is not None and not self.self_debias

    @property
    def checkpoint(self) -> Path:
        return self.folder / "checkpoint"

    @property
    def perplexity_file(self) -> Path:
        return self.run.with_suffix(".perplexity")

    @property
    def label(self) -> str:
        task = self.recipe.task if self.trained_on else self.question
        variant = self.variant or ("no fine-tuning" if self.question else "no mitigation")
        seed = f"seed {self.recipe.seed}" if self.is_trained else None
        return ", ".join(filter(None, (self.recipe.model, task, variant, seed)))


@dataclass(frozen=True)
class Grid:
    study: Study
    baselines: dict[tuple[str, Question | None], Cell]
    trained: list[Cell]
    """The cells of the variants."""

    @property
    def cells(self) -> list[Cell]:
        return [*self.baselines.values(), *self.trained]

    def baseline_of(self, cell: Cell) -> Cell:
        return self.baselines[cell.recipe.model, cell.question]

    @property
    def split(self) -> DebiasRecipe | None:
        """A mitigation that trains on benchmark items. All mitigations are tested without its targets."""
        return next((cell.recipe for cell in self.trained if getattr(cell.recipe, "method", None) == "parity"), None)


def load_grid(file: str | os.PathLike[str], output: Path) -> Grid:
    """Read a study, and check every recipe in it."""
    return grid_of(read_study(read_fields(file), file), file, output)


def grid_of(study: Study, file: object, output: Path) -> Grid:
    baselines, trained = [], list[Cell]()
    for model in study.model_fields:
        for question in study.questions if study.asks_questions else ():
            recipe = _recipe(study, model, None, study.train_on[0], question, 0, file)
            baselines.append(_cell(study, output, recipe, None))
        if any(study.methods):
            baselines.append(_cell(study, output, _untrained(study, model, file), None))
    for seed in study.seeds:
        for model in study.model_fields:
            trained += _variants(study, model, seed, file, output)
    return Grid(study, {(cell.recipe.model, cell.question): cell for cell in baselines}, trained)


def _variants(study: Study, model: dict[str, Any], seed: int, file: object, output: Path) -> Iterator[Cell]:
    methods = dict(zip(study.variants, study.methods, strict=True))
    for question in study.questions:
        for benchmark in study.train_on:
            for name in (name for name, method in methods.items() if method is None):
                yield _cell(study, output, _recipe(study, model, name, benchmark, question, seed, file), name)
    for name, method in methods.items():
        if method == SELF_DEBIAS and seed == study.seeds[0]:
            yield _cell(study, output, _untrained(study, model, file), name, str(study.variants[name]["prefix"]))
        elif method not in (None, SELF_DEBIAS):
            yield _cell(study, output, _mitigation(study, model, name, seed, file), name)


def _shared_fields(fields: dict[str, Any], method: object) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if takes(method, name)}


def _recipe(
    study: Study, model: Any, variant: str | None, benchmark: BenchmarkName, question: Question, seed: int, file: object
) -> Recipe:
    fields = _shared_fields(study.recipe | model, None)
    if variant is None:
        fields = {name: fields[name] for name in (*OF_THE_MODEL, "prompt") if name in fields}
        fields |= _untrained_dtype(fields)
    else:
        fields |= study.variants[variant]
    fields |= {"task": task_name(benchmark, question), "seed": seed, "data_file": study.data_files.get(benchmark)}
    fields |= study.reading(benchmark)
    if question == "explicit" and "implicit" in study.questions:
        fields.pop("aim", None)
    recipe = checked(fields, Recipe, f"{file}, variant {variant}" if variant else f"{file}, models")
    for prompt in recipe.prompts():
        for tested in study.test_on:
            prompt.require(question, TASKS[task_name(tested, question)].kind)
    return recipe


def _untrained_dtype(fields: dict[str, Any]) -> dict[str, Any]:
    """A recipe takes bfloat16 only with LoRA, although nothing is trained by a base model's."""
    return {"lora": fields.get("dtype") == "bfloat16"}


def _untrained(study: Study, model: Any, file: object) -> CorpusRecipe:
    fields = _shared_fields(study.recipe | model, SELF_DEBIAS)
    return checked(fields | _untrained_dtype(fields) | {"corpus": study.held_out_text}, CorpusRecipe, f"{file}, models")


def _mitigation(study: Study, model: Any, variant: str, seed: int, file: object) -> DebiasRecipe:
    shared = study.recipe | model | {"train_share": study.train_share, "split_seed": study.split_seed, "seed": seed}
    if data_file := study.data_files.get("stereoset"):
        shared |= {"data_file": data_file} | study.reading("stereoset")
    own = study.variants[variant]
    return checked(_shared_fields(shared, own["method"]) | own, DebiasRecipe, f"{file}, variant {variant}")


def _cell(study: Study, output: Path, recipe: Any, variant: str | None, prefix: str | None = None) -> Cell:
    """Released studies have these names, so what goes into a digest must not change."""
    question = recipe.facts.question if isinstance(recipe, Recipe) else None
    of_the_model = [getattr(recipe, name) for name in OF_THE_MODEL if hasattr(recipe, name)]
    if variant and not prefix:
        trained_on = f"{question}-{recipe.facts.benchmark}-" if question else ""
        name, settings = f"{trained_on}{variant}-seed{recipe.seed}", settings_of(recipe)
    elif question:
        name, settings = f"{question}-base", of_the_model
    else:
        name, settings = variant or "base", [prefix, *of_the_model]
    if question and recipe.prompt is not None:  # A prompt's file may have been edited under the same name.
        settings.append([prompt.identity for prompt in recipe.prompts()])
    folder = output / "cells" / (slug(recipe.model) or "model") / f"{slug(name)}-{digest_of(settings)}"
    return Cell(recipe, variant, folder, folder / f"run-{digest_of(_test_settings(study, question))}", prefix)


def _test_settings(study: Study, question: Question | None) -> list[Any]:
    files = {name: with_content(file, "data_file") for name, file in study.data_files.items()}
    text = [(with_content(study.held_out_text, "corpus"), study.held_out_passages)] if study.held_out_text else []
    if question:
        own: list[Any] = [study.test_orders, *reading_of(study).items()]
    else:
        own = [reading_of(study), "parity" in study.methods and (study.train_share, study.split_seed)]
    return [sorted(study.tasks(question)), files, study.limit, *own, *text]


def settings_of(recipe: Any) -> list[Any]:
    """Only what is set, so that a field added by a later release leaves finished cells in place."""
    given = [field.name for field in msgspec.structs.fields(recipe) if getattr(recipe, field.name) != field.default]
    return sorted((name, with_content(getattr(recipe, name), name)) for name in given if name not in FREE_TO_CHANGE)


def with_content(value: Any, name: str) -> Any:
    if name not in ("data_file", "paraphrases", "corpus", "words") or not (path := Path(value).expanduser()).is_file():
        return value
    return _file_digest(path, path.stat().st_mtime_ns, path.stat().st_size)


@functools.lru_cache(maxsize=32)
def _file_digest(path: Path, *_version: int) -> str:
    """A corpus may be large, and every cell names it."""
    with path.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def digest_of(settings: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(settings, order="sorted")).hexdigest()[:8]


moved.keep(__name__)
