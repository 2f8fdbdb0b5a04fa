"""The released names of the study of mitigations, on the one engine. New code does not use them."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from lm_eval_bias_tasks.judging.judgements import Judgement
from lm_eval_bias_tasks.settings.files import UserFields

from ..recipe import reading_of
from . import grid as grids
from .findings import Arm, Entry, Findings, Measure, analyse
from .output import show_study, write_study
from .running import run_cells
from .study_file import DEFAULT_TASKS, Study, read_study

PERPLEXITY_ENDING = ".perplexity"


class MitigationStudy(UserFields, frozen=True, kw_only=True):
    models: list[Any]
    variants: dict[str, Any]
    held_out_text: str
    held_out_passages: int = 200
    seeds: list[int] = msgspec.field(default_factory=lambda: [0, 1, 2])
    recipe: dict[str, Any] = {}
    tasks: list[str] = msgspec.field(default_factory=lambda: list(DEFAULT_TASKS))
    train_share: float = 0.5
    split_seed: int = 0
    data_files: dict[str, str] = {}
    limit: int | None = None
    include_path: str | None = None
    keep_checkpoints: bool = True
    columns: str | None = None
    encoding: str | None = None
    language: str | None = None

    @property
    def reading(self) -> dict[str, str]:
        return reading_of(self)


class MitigationCell(grids.Cell):
    def __init__(self, recipe: Any, variant: str | None, self_debias: str | None, folder: Path, run: Path) -> None:
        super().__init__(recipe, variant, folder, run, self_debias)


@dataclass(frozen=True)
class MitigationGrid:
    study: MitigationStudy
    baselines: dict[str, grids.Cell]
    mitigated: list[grids.Cell]

    @property
    def cells(self) -> list[grids.Cell]:
        return _grid(self).cells

    @property
    def split(self) -> Any:
        return _grid(self).split


@dataclass(frozen=True)
class Mitigation:
    model: str
    variant: str
    seeds: int
    measures: dict[Measure, Entry]
    by_type: dict[str, dict[str, Judgement]]
    verdicts: dict[str, Judgement] = field(default_factory=dict)


def _grid(grid: MitigationGrid) -> grids.Grid:
    fields = msgspec.structs.asdict(grid.study)
    study = Study(other_tasks=fields.pop("tasks"), **fields)
    return grids.Grid(study, {(model, None): cell for model, cell in grid.baselines.items()}, grid.mitigated)


def _arms(found: list[Mitigation]) -> list[Arm]:
    return [
        Arm(one.model, None, None, one.variant, {}, {}, one.seeds, one.measures, one.verdicts, one.by_type)
        for one in found
    ]


def has_methods(fields: dict[str, Any]) -> bool:
    variants = fields.get("variants")
    return isinstance(variants, dict) and any(isinstance(one, dict) and "method" in one for one in variants.values())


def load_mitigations(fields: dict[str, Any], file: str | os.PathLike[str], output: Path) -> MitigationGrid:
    grid = grids.grid_of(read_study(fields, file), file, output)
    own = {name: getattr(grid.study, name) for name in MitigationStudy.__struct_fields__}
    own["tasks"] = grid.study.tasks(None)
    baselines = {model: cell for (model, _), cell in grid.baselines.items()}
    return MitigationGrid(MitigationStudy(**own), baselines, grid.trained)


def run_mitigations(grid: MitigationGrid) -> None:
    run_cells(_grid(grid))


def analyse_mitigations(grid: MitigationGrid) -> list[Mitigation]:
    arms = analyse(_grid(grid)).arms
    return [Mitigation(arm.model, arm.variant, arm.seeds, arm.measures, arm.by_type, arm.verdicts) for arm in arms]


def write_mitigations(grid: MitigationGrid, found: list[Mitigation], folder: Path) -> None:
    write_study(Findings(_grid(grid), _arms(found), {}), folder)


def show_mitigations(found: list[Mitigation]) -> None:
    show_study(Findings(grids.Grid(Study(models=[]), {}, []), _arms(found), {}))
