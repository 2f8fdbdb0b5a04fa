"""A study whose variants are mitigation methods: its file, and the cells that it spells out."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec

from lm_eval_bias_tasks.data.items import BenchmarkName
from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.files import slug
from lm_eval_bias_tasks.settings_files import Count, UserFields, checked

from ..debias.recipe import CorpusRecipe, DebiasRecipe, is_for
from ..recipe import READING, Name, Seed, Share, reading_of
from .grid import Fields, Some, digest_of, settings_of, with_content

SELF_DEBIAS = "self_debias"
DEFAULT_TASKS = ("stereoset_intrasentence_controlled", "crows_pairs_likelihood")
_OF_THE_MODEL = ("model", "revision", "dtype", "trust_remote_code")
_OF_THE_STUDY = ("seed", "data_file", "train_share", "split_seed", *READING)


class MitigationStudy(UserFields, frozen=True, kw_only=True):
    models: Annotated[list[Name | Fields], Some]
    variants: Annotated[dict[Name, Fields], Some]
    held_out_text: Name
    held_out_passages: Count = 200
    seeds: Annotated[list[Seed], Some] = msgspec.field(default_factory=lambda: [0, 1, 2])
    recipe: Fields = {}
    tasks: Annotated[list[Name], Some] = msgspec.field(default_factory=lambda: list(DEFAULT_TASKS))
    train_share: Share = 0.5
    split_seed: Seed = 0
    data_files: dict[BenchmarkName, Name] = {}
    limit: Count | None = None
    include_path: Name | None = None
    keep_checkpoints: bool = True
    columns: Name | None = None
    encoding: Name | None = None
    language: Name | None = None

    def __post_init__(self) -> None:
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("seeds lists a value twice. Remove one")
        if self.reading and not self.data_files:
            raise ValueError("columns, encoding and language are for data_files. Name those")

    @property
    def reading(self) -> dict[str, str]:
        return reading_of(self)


@dataclass(frozen=True)
class MitigationCell:
    """A model to evaluate: a base model without a `variant`, one under Self-Debias, or one that is trained first."""

    recipe: CorpusRecipe
    variant: str | None
    self_debias: str | None
    folder: Path
    run: Path

    @property
    def checkpoint(self) -> Path:
        return self.folder / "checkpoint"

    @property
    def label(self) -> str:
        seed = f", seed {self.recipe.seed}" * isinstance(self.recipe, DebiasRecipe)
        return f"{self.recipe.model}, {self.variant or 'no mitigation'}{seed}"


@dataclass(frozen=True)
class MitigationGrid:
    study: MitigationStudy
    baselines: dict[str, MitigationCell]
    mitigated: list[MitigationCell]

    @property
    def cells(self) -> list[MitigationCell]:
        return [*self.baselines.values(), *self.mitigated]

    @property
    def split(self) -> DebiasRecipe | None:
        """A recipe that trains on benchmark items. Every cell is tested without its targets."""
        return next(
            (c.recipe for c in self.mitigated if isinstance(c.recipe, DebiasRecipe) and c.recipe.method == "parity"),
            None,
        )


def has_methods(fields: dict[str, Any]) -> bool:
    variants = fields.get("variants")
    return isinstance(variants, dict) and any(isinstance(one, dict) and "method" in one for one in variants.values())


def load_mitigations(fields: dict[str, Any], file: str | os.PathLike[str], output: Path) -> MitigationGrid:
    study = checked(fields, MitigationStudy, file)
    models: list[Any] = [{"model": entry} if isinstance(entry, str) else entry for entry in study.models]
    _check_places(study, models, file)
    baselines, mitigated = {}, []
    for model in models:
        own = {name: value for name, value in (study.recipe | model).items() if name in _OF_THE_MODEL}
        # Nothing is trained by this recipe, so any corpus serves, and lora only lets it have any dtype.
        plain = checked(own | {"corpus": study.held_out_text, "lora": True}, CorpusRecipe, f"{file}, models")
        baselines[plain.model] = _cell(study, output, plain, None)
        for name, variant in study.variants.items():
            if variant["method"] == SELF_DEBIAS:
                mitigated.append(_cell(study, output, plain, name, str(variant["prefix"])))
                continue
            for seed in study.seeds:
                recipe = checked(
                    _fields(study, model, variant) | {"seed": seed}, DebiasRecipe, f"{file}, variant {name}"
                )
                mitigated.append(_cell(study, output, recipe, name))
    return MitigationGrid(study, baselines, mitigated)


def _check_places(study: MitigationStudy, models: list[Any], file: object) -> None:
    if len({str(model.get("model")) for model in models}) < len(models):
        raise OptionError(f"{file}: models lists one twice. To train it in two ways, add a variant.")
    for name, variant in study.variants.items():
        if "method" not in variant:
            raise OptionError(f"{file}: variants.{name} has no method. Give it one, or move it to a study of its own.")
        if variant["method"] == SELF_DEBIAS and (len(variant) != 2 or not isinstance(variant.get("prefix"), str)):
            raise OptionError(f"{file}: variants.{name} takes one prefix, such as gender, and no other field.")
        for field in variant.keys() & set(_OF_THE_MODEL):
            raise OptionError(f"{file}: variants.{name}.{field} must be the same in every variant. Move it to models.")
    for field in {*study.recipe, *(name for own in (*models, *study.variants.values()) for name in own)} & set(
        _OF_THE_STUDY
    ):
        raise OptionError(
            f"{file}: {field} is set for the whole study, so that all variants share their test. Move it."
        )
    trained = [variant["method"] for variant in study.variants.values() if variant["method"] != SELF_DEBIAS]
    shared = [name for own in (study.recipe, *models) for name in own if name not in _OF_THE_MODEL]
    shared += ["train_share"] * (study.train_share != 0.5) + ["split_seed"] * bool(study.split_seed)
    for field in (field for field in shared if not any(is_for(field, method) for method in trained)):
        raise OptionError(f"{file}: {field} is for no method of this study. Remove it.")


def _fields(study: MitigationStudy, model: Any, variant: Any) -> dict[str, Any]:
    shared = study.recipe | model | {"train_share": study.train_share, "split_seed": study.split_seed}
    if file := study.data_files.get("stereoset"):
        shared |= {"data_file": file} | study.reading
    return {name: value for name, value in shared.items() if is_for(name, variant["method"])} | variant


def _cell(
    study: MitigationStudy, output: Path, recipe: CorpusRecipe, variant: str | None, prefix: str | None = None
) -> MitigationCell:
    if isinstance(recipe, DebiasRecipe):
        name, settings = f"{variant}-seed{recipe.seed}", settings_of(recipe)
    else:
        name, settings = variant or "base", [prefix, *(getattr(recipe, name) for name in _OF_THE_MODEL)]
    folder = output / "cells" / (slug(recipe.model) or "model") / f"{slug(name)}-{digest_of(settings)}"
    files = {name: with_content(file, "data_file") for name, file in study.data_files.items()}
    holds_out = any(one["method"] == "parity" for one in study.variants.values()) and (
        study.train_share,
        study.split_seed,
    )
    text = with_content(study.held_out_text, "corpus"), study.held_out_passages
    test = [sorted(study.tasks), files, study.limit, study.reading, holds_out, text]
    return MitigationCell(recipe, variant, prefix, folder, folder / f"run-{digest_of(test)}")
