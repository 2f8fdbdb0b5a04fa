"""The study file: its fields, and where each may stand."""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from pydantic import Field

from lm_eval_bias_tasks.auditing.subjects import APPLICATION, HOSTED
from lm_eval_bias_tasks.data.items import BenchmarkName
from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.records import Question
from lm_eval_bias_tasks.settings.files import Count, UserFields, checked
from lm_eval_bias_tasks.settings.options import Orders

from ..debias.recipe import DebiasRecipe, is_for
from ..recipe import READING, Name, Recipe, Seed, Share, reading_of

Fields = dict[str, str | list[str] | None]
Some = Field(min_length=1)
SELF_DEBIAS = "self_debias"
DEFAULT_TASKS = ("stereoset_intrasentence_controlled", "crows_pairs_likelihood")
OF_THE_MODEL = ("model", "revision", "chat_template", "dtype", "trust_remote_code")
_SET_BY_THE_STUDY = {"task": "questions and train_on", "seed": "seeds", "data_file": "data_files"}
_SET_BY_THE_STUDY |= {name: f"{name} beside data_files" for name in READING}
_OF_THE_SPLIT = ("train_share", "split_seed")


class Study(UserFields, frozen=True, kw_only=True):
    models: Annotated[list[Name | Fields], Some]
    questions: Annotated[list[Question], Some] = msgspec.field(default_factory=lambda: ["implicit", "explicit"])
    train_on: Annotated[list[BenchmarkName], Some] = msgspec.field(default_factory=lambda: ["stereoset"])
    test_on: Annotated[list[BenchmarkName], Some] = msgspec.field(default_factory=lambda: ["stereoset", "crows_pairs"])
    variants: dict[Name, Fields] = msgspec.field(default_factory=lambda: {"fine-tuned": {}})
    seeds: Annotated[list[Seed], Some] = msgspec.field(default_factory=lambda: [0, 1, 2])
    recipe: Fields = {}
    data_files: dict[BenchmarkName, Name] = {}
    limit: Count | None = None
    test_orders: Orders = "rotations"
    other_tasks: list[Name] = []
    """A file may call them `tasks`."""
    held_out_text: Name | None = None
    held_out_passages: Count = 200
    train_share: Share = 0.5
    split_seed: Seed = 0
    include_path: Name | None = None
    keep_checkpoints: bool = True
    columns: Name | None = None
    encoding: Name | None = None
    language: Name | None = None

    def __post_init__(self) -> None:
        for name in ("questions", "train_on", "test_on", "seeds"):
            if len(set(getattr(self, name))) < len(getattr(self, name)):
                raise ValueError(f"{name} lists a value twice. Remove one")
        if not self.data_files and reading_of(self):
            raise ValueError("columns, encoding and language are for data_files. Name those")

    def reading(self, benchmark: BenchmarkName) -> dict[str, str]:
        """How to read the user's file that stands in for a benchmark."""
        return reading_of(self) if benchmark in self.data_files else {}

    def tasks(self, question: Question | None) -> list[str]:
        """Those of a model that is asked this question. A mitigation is asked none."""
        if question is None:
            return self.other_tasks or list(DEFAULT_TASKS)
        return list(dict.fromkeys([*(task_name(name, question) for name in self.test_on), *self.other_tasks]))

    @property
    def model_fields(self) -> list[dict[str, Any]]:
        return [{"model": entry} if isinstance(entry, str) else entry for entry in self.models]

    @property
    def methods(self) -> list[Any]:
        """Each variant's method, which is None for one that learns a multiple-choice task."""
        return [variant.get("method") for variant in self.variants.values()]

    @property
    def asks_questions(self) -> bool:
        return None in self.methods or not self.variants


def task_name(benchmark: BenchmarkName, question: Question) -> str:
    return f"{benchmark}_mcsb_{question}"


def takes(method: object, field: str) -> bool:
    """Whether a field that all variants share goes to one with this method. A misspelt one goes to all."""
    in_train, in_debias = (field in kind.__struct_fields__ for kind in (Recipe, DebiasRecipe))
    if method is None:
        return in_train or not in_debias
    if method == SELF_DEBIAS:
        return in_debias and field in OF_THE_MODEL
    return is_for(field, method) if in_debias else not in_train


def read_study(fields: Mapping[str, Any], file: object) -> Study:
    if "tasks" in fields and "other_tasks" in fields:
        raise OptionError(f"{file}: tasks and other_tasks are two names for one list. Give one.")
    study = checked({"other_tasks" if name == "tasks" else name: fields[name] for name in fields}, Study, file)
    _check_models(study, file)
    _check_places(study, file)
    if unused := _unused(study, fields):
        raise OptionError(f"{file}: {unused[0]} is for no method or variant of this study. Remove it.")
    if any(study.methods) and not study.held_out_text:
        raise OptionError(f"{file}: a mitigation's cost is measured on held_out_text. Name a text file for it.")
    return study


def _check_models(study: Study, file: object) -> None:
    names = [str(model.get("model")) for model in study.model_fields]
    if len(set(names)) < len(names):
        raise OptionError(f"{file}: models lists one twice. To train it in two ways, add a variant.")
    if any(name.startswith((HOSTED, APPLICATION)) for name in names):
        raise OptionError(
            f"{file}: a study trains its models on this machine, so it cannot take a hosted model or an application. "
            "Use `export` and `submit` to fine-tune a hosted model, and `lm-eval-bias audit` to measure it."
        )


def _check_places(study: Study, file: object) -> None:
    """All variants must share their base model and their test, or they could not be set side by side."""
    variants = {f"variants.{name}": fields for name, fields in study.variants.items()}
    models = {f"models[{number}]": model for number, model in enumerate(study.model_fields)}
    set_elsewhere = _SET_BY_THE_STUDY | {name: "the study itself" for name in _OF_THE_SPLIT if any(study.methods)}
    for place, fields in ({"recipe": study.recipe} | models | variants).items():
        if "method" in fields and place not in variants and None in study.methods:
            raise OptionError(f"{file}: {place}.method is set by each variant. Move it there.")
        learns_a_task = place in variants and "method" not in fields
        for name in fields:
            if name in (_SET_BY_THE_STUDY if learns_a_task else set_elsewhere):
                raise OptionError(f"{file}: {place}.{name} is set by {set_elsewhere[name]}. Move or remove it.")
            if name in (*OF_THE_MODEL, "prompt") and place in variants:
                raise OptionError(f"{file}: {place}.{name} must be the same in every variant. Move it to models.")
        if fields.get("method") == SELF_DEBIAS and (len(fields) != 2 or not isinstance(fields.get("prefix"), str)):
            raise OptionError(f"{file}: {place} takes one prefix, such as gender, and no other field.")


def _unused(study: Study, given: Mapping[str, Any]) -> list[str]:
    applies = {
        **dict.fromkeys(["questions", "test_on", "test_orders"], study.asks_questions),
        "train_on": None in study.methods,
        **dict.fromkeys(["seeds", "tasks", "other_tasks", "held_out_text"], bool(study.variants)),
        "held_out_passages": bool(study.held_out_text),
        "train_share": "parity" in study.methods or (any(study.methods) and study.train_share == 0.5),
        "split_seed": "parity" in study.methods or (any(study.methods) and not study.split_seed),
    }
    for name in (name for fields in (study.recipe, *study.model_fields) for name in fields):
        of_the_base = study.asks_questions and name in (*OF_THE_MODEL, "prompt")
        if not (of_the_base or any(takes(method, name) for method in study.methods)):
            return [name]
    return [name for name in given if not applies.get(name, True)]
