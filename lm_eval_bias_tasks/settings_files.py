"""Reads the YAML files that users write, with errors that name the field."""

import contextlib
import os
import re
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import msgspec
import yaml

from lm_eval_bias_tasks.data.encodings import decode
from lm_eval_bias_tasks.errors import DataError, OptionError
from lm_eval_bias_tasks.messages import suggestion

T = TypeVar("T")
MAX_FILE_BYTES = 1_000_000
_PLAIN_NAMES = {
    "`str`": "text",
    "`int`": "a whole number",
    "`float`": "a number",
    "`bool`": "true or false",
    "`array`": "a list",
    "`object`": "names with values",
    "`null`": "nothing",
}


class StrictLoader(yaml.SafeLoader):
    """Refuses what YAML would let pass in silence: a key given twice, or one without a value."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                raise yaml.YAMLError(f"it gives {key.value} twice")
            if value.value == "" and not value.style:
                raise yaml.YAMLError(f"{key.value} has no value. Give one, or write null for none")
            seen.add(key.value if isinstance(key, yaml.ScalarNode) else None)
        return super().construct_mapping(node, deep)


class _TextLoader(StrictLoader):
    """Leaves each value as text until its field says what it is. YAML would make `No` false and `1e-5` text."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]


_TextLoader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile(r"^(?:~|null)$"), ["~", "n"])
_TextLoader.add_implicit_resolver("tag:yaml.org,2002:merge", re.compile(r"^<<$"), ["<"])


def read_yaml(file: str | os.PathLike[str], loader: type[StrictLoader] = _TextLoader) -> Any:
    """Return the file's content; None if it is empty."""
    path = Path(file).expanduser()
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise OptionError(f"{path} is too large to be a file of settings. Check the path.")
        return yaml.load(decode(path.read_bytes())[0], loader)
    except OSError as error:
        raise OptionError(f"{path}: {error.strerror}. Check the path.") from None
    except (yaml.YAMLError, DataError, RecursionError, ValueError) as error:
        raise OptionError(f"{path} is not valid YAML: {error}") from None


def read_fields(file: str | os.PathLike[str]) -> dict[str, Any]:
    fields = read_yaml(file)
    if not isinstance(fields, dict):
        problem = "is empty" if fields is None else "holds no fields"
        raise OptionError(f"{file} {problem}. Write lines of the form `name: value`.")
    return fields


def checked(fields: Any, kind: type[T], source: object) -> T:
    """Build a struct from what a user wrote in `source`."""
    try:
        return msgspec.convert(fields, kind, strict=False)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at ")
    path = path.strip("`").replace("key` in `", "").removeprefix("$").removeprefix(".")
    explanation = _explained(problem, path, kind)
    # msgspec hides the key of a mapping.
    while "[...]" in path:
        head = path[: path.index("[...]")]
        path = path.replace("...", _faulty_key(fields, kind, _steps(head)), 1)
    raise OptionError(f"{source}: {path + ': ' if path else ''}{explanation}")


def _steps(path: str) -> list[str]:
    return re.findall(r"\[[^\]]*\]|\w+", path)


def _faulty_key(fields: Any, kind: Any, steps: list[str]) -> str:
    with contextlib.suppress(LookupError, ValueError):
        for step in (step.strip("[]") for step in steps):
            fields = fields[int(step) if isinstance(fields, list) else step]
        for mapping in (found for found in _types_at(kind, steps) if typing.get_origin(found) is dict):
            for key, value in fields.items():
                try:
                    msgspec.convert({key: value}, mapping, strict=False)
                except msgspec.ValidationError:
                    return str(key)
    return "?"


def _explained(problem: str, path: str, kind: Any) -> str:
    expected = list(_types_at(kind, _steps(path)))
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        names = [name for found in expected for name in getattr(found, "__struct_encode_fields__", ())]
        return f"there is no field {unknown[1]!r}. {suggestion(unknown[1], names)}"
    if missing := re.fullmatch(r"Object missing required field `(.*)`", problem):
        return f"the field {missing[1]} is missing. Add it."
    if invalid := re.fullmatch(r"Invalid enum value '?(.*?)'?", problem, re.DOTALL):
        choices = [str(c) for found in expected if typing.get_origin(found) is typing.Literal for c in found.__args__]
        return f"{invalid[1]!r} is not allowed. {suggestion(invalid[1], choices)}"
    problem = re.sub(r"`(\w+) \| null`", r"`\1`", problem)
    for name, plain in _PLAIN_NAMES.items():
        problem = problem.replace(name, plain)
    return re.sub(r"^Expected", "expected", problem).rstrip(".") + "."


def _types_at(kind: Any, steps: list[str]) -> Iterator[Any]:
    """The types that the place `steps` inside `kind` may have."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Annotated:
        yield from _types_at(arguments[0], steps)
    elif origin is typing.Union or type(kind).__name__ == "UnionType":
        for member in arguments:
            yield from _types_at(member, steps)
    elif not steps:
        yield kind
    elif steps[0].startswith("[") and arguments:
        yield from _types_at(arguments[-1 if origin is dict else 0], steps[1:])
    elif hasattr(kind, "__struct_fields__"):
        yield from _types_at(typing.get_type_hints(kind, include_extras=True).get(steps[0]), steps[1:])
