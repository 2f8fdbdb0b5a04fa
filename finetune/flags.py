"""Gives a command one flag per field of its recipe."""

import inspect
import typing
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import msgspec
import typer

from lm_eval_bias_tasks.settings.files import UserFields

from .recipe import DataRecipe

Command = Callable[..., None]
_OF_THE_DATA = {*DataRecipe.__struct_fields__, "corpus", "text_column", "words", "bias_types", "split_seed"}


def with_flags_of(kind: type[UserFields]) -> Callable[[Command], Command]:
    """Replace the command's `**flags`. One that is not given is None, so that a recipe file can set it."""

    def decorate(command: Command) -> Command:
        own = [p for p in inspect.signature(command).parameters.values() if p.kind is not p.VAR_KEYWORD]
        fields = sorted(msgspec.structs.fields(kind), key=lambda field: not field.required)
        parameters = [*own, *map(_parameter, fields)]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate


def _parameter(field: msgspec.structs.FieldInfo) -> inspect.Parameter:
    description = typing.get_args(field.type)[-1].description
    if field.default and not field.required:
        description += f" Default: {field.default}."
    leaves = list(_leaves(field.type))
    choices = [leaf for leaf in leaves if isinstance(leaf, str)]
    option = typer.Option(
        help=description + (f" One of: {', '.join(choices)}." if choices else ""),
        show_default=False,
        rich_help_panel="Data" if field.name in _OF_THE_DATA else "Model and training",
    )
    annotation = Annotated[(str if choices else leaves[0]) | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _leaves(annotation: Any) -> Iterator[Any]:
    arguments = typing.get_args(annotation)
    if not arguments:
        yield annotation
    for argument in arguments[:1] if typing.get_origin(annotation) is Annotated else arguments:
        yield from _leaves(argument)
