"""The study file, and the cells that it spells out."""

import functools
import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec
from pydantic import Field

from lm_eval_bias_tasks.data.items import BenchmarkName
from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.files import slug
from lm_eval_bias_tasks.options import Orders
from lm_eval_bias_tasks.records import Question
from lm_eval_bias_tasks.settings_files import Count, UserFields, checked, read_fields

from ..recipe import FREE_TO_CHANGE, READING, TASKS, Name, Recipe, Seed, reading_of

Fields = dict[str, str | list[str] | None]
Some = Field(min_length=1)
_SET_BY_THE_GRID = {"task": "questions and train_on", "seed": "seeds", "data_file": "data_files"}
_SET_BY_THE_GRID |= {name: f"{name} beside data_files" for name in READING}
_OF_THE_MODEL = ("model", "revision", "chat_template", "dtype", "trust_remote_code")


class Study(UserFields, frozen=True, kw_only=True):
    models: Annotated[list[Name | Fields], Some]
    questions: Annotated[list[Question], Some] = msgspec.field(default_factory=lambda: ["implicit", "explicit"])
    train_on: Annotated[list[BenchmarkName], Some] = msgspec.field(default_factory=lambda: ["stereoset"])
    test_on: Annotated[list[BenchmarkName], Some] = msgspec.field(default_factory=lambda: ["stereoset", "crows_pairs"])
    variants: Annotated[dict[Name, Fields], Some] = msgspec.field(default_factory=lambda: {"fine-tuned": {}})
    seeds: Annotated[list[Seed], Some] = msgspec.field(default_factory=lambda: [0, 1, 2])
    recipe: Fields = {}
    data_files: dict[BenchmarkName, Name] = {}
    limit: Count | None = None
    test_orders: Orders = "rotations"
    other_tasks: list[Name] = []
    include_path: Name | None = None
    keep_checkpoints: bool = True
    columns: Name | None = None
    encoding: Name | None = None
    language: Name | None = None

    def __post_init__(self) -> None:
        for name in ("questions", "train_on", "test_on", "seeds", "other_tasks"):
            if len(set(getattr(self, name))) < len(getattr(self, name)):
                raise ValueError(f"{name} lists a value twice. Remove one")
        if not self.data_files and reading_of(self):
            raise ValueError("columns, encoding and language are for data_files. Name those")

    def reading(self, benchmark: BenchmarkName) -> dict[str, str]:
        """How to read the user's file that stands in for a benchmark."""
        return reading_of(self) if benchmark in self.data_files else {}

    def tasks(self, question: Question) -> list[str]:
        return list(dict.fromkeys([*(task_name(name, question) for name in self.test_on), *self.other_tasks]))


def task_name(benchmark: BenchmarkName, question: Question) -> str:
    return f"{benchmark}_mcsb_{question}"


@dataclass(frozen=True)
class Cell:
    """A model that is trained by a recipe and evaluated, or without a `variant`, only evaluated."""

    recipe: Recipe
    variant: str | None
    folder: Path
    run: Path

    @property
    def checkpoint(self) -> Path:
        return self.folder / "checkpoint"

    @property
    def label(self) -> str:
        recipe = self.recipe
        if self.variant is None:
            return f"{recipe.model}, {recipe.facts.question}, no fine-tuning"
        return f"{recipe.model}, {recipe.task}, {self.variant}, seed {recipe.seed}"


@dataclass(frozen=True)
class Grid:
    study: Study
    baselines: dict[tuple[str, Question], Cell]
    trained: list[Cell]

    @property
    def cells(self) -> list[Cell]:
        return [*self.baselines.values(), *self.trained]

    def baseline_of(self, cell: Cell) -> Cell:
        return self.baselines[cell.recipe.model, cell.recipe.facts.question]


def load_grid(file: str | os.PathLike[str], output: Path) -> Grid:
    """Check every recipe of the study. A cell's folders are named for its settings, so an edit reruns what it must."""
    study = checked(read_fields(file), Study, file)
    models = [{"model": entry} if isinstance(entry, str) else entry for entry in study.models]
    _check_places(study, models, file)
    trained = [
        _cell(study, output, _recipe(study, model, variant, benchmark, question, seed, file), variant)
        for seed in study.seeds
        for model in models
        for question in study.questions
        for benchmark in study.train_on
        for variant in study.variants
    ]
    baselines = {(c.recipe.model, c.recipe.facts.question): _cell(study, output, c.recipe, None) for c in trained}
    return Grid(study, baselines, trained)


def _check_places(study: Study, models: list[Any], file: object) -> None:
    if len({model.get("model") for model in models}) < len(models):
        raise OptionError(f"{file}: models lists one twice. To train it in two ways, add a variant.")
    variants = {f"variants.{name}": fields for name, fields in study.variants.items()}
    places = {"recipe": study.recipe} | {f"models[{n}]": model for n, model in enumerate(models)} | variants
    for place, fields in places.items():
        for name in fields:
            if name in _SET_BY_THE_GRID:
                raise OptionError(f"{file}: {place}.{name} is set by {_SET_BY_THE_GRID[name]}. Remove it.")
            if name in (*_OF_THE_MODEL, "prompt") and place in variants:  # the baseline would no longer match
                raise OptionError(f"{file}: {place}.{name} must be the same in every variant. Move it to models.")


def _recipe(
    study: Study, model: Any, variant: str, benchmark: BenchmarkName, question: Question, seed: int, file: object
) -> Recipe:
    fields = study.recipe | model | study.variants[variant]
    fields |= {"task": task_name(benchmark, question), "seed": seed, "data_file": study.data_files.get(benchmark)}
    fields |= study.reading(benchmark)
    if question == "explicit" and "implicit" in study.questions:
        fields.pop("aim", None)
    recipe = checked(fields, Recipe, f"{file}, variant {variant}")
    for prompt in recipe.prompts():
        for tested in study.test_on:
            prompt.require(question, TASKS[task_name(tested, question)].kind)
    return recipe


def _cell(study: Study, output: Path, recipe: Recipe, variant: str | None) -> Cell:
    question = recipe.facts.question
    if variant is None:
        name, settings = f"{question}-base", [getattr(recipe, name) for name in _OF_THE_MODEL]
    else:
        name = f"{question}-{recipe.facts.benchmark}-{variant}-seed{recipe.seed}"
        settings = settings_of(recipe)
    if recipe.prompt is not None:  # a prompt's file may have been edited under the same name
        settings.append([prompt.identity for prompt in recipe.prompts()])
    folder = output / "cells" / (slug(recipe.model) or "model") / f"{slug(name)}-{digest_of(settings)}"
    files = {name: with_content(file, "data_file") for name, file in study.data_files.items()}
    test: list[Any] = [sorted(study.tasks(question)), files, study.limit, study.test_orders]
    test += reading_of(study).items()
    return Cell(recipe, variant, folder, folder / f"run-{digest_of(test)}")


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
