"""Reads the YAML files that users write, with errors that name the field."""

import functools
import json
import os
import re
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar, get_args

import msgspec
import yaml
from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError
from pydantic_core import core_schema

from lm_eval_bias_tasks.data.encodings import decode
from lm_eval_bias_tasks.data.formats import TOO_DEEP
from lm_eval_bias_tasks.errors import DataError, OptionError
from lm_eval_bias_tasks.messages import suggestion

T = TypeVar("T")
MAX_FILE_BYTES = 1_000_000
MAX_DEPTH = 50
MAX_VALUES = 100_000
"""In a file of YAML, once its aliases are written out."""
_EXPECTED = {
    "string": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "list": "a list",
    "tuple": "a list",
    "dict": "names with values",
}
_BOUNDS = {"gt": ">", "ge": ">=", "lt": "<", "le": "<="}


def _not_a_flag(value: Any) -> Any:
    return str(value) if isinstance(value, bool) else value


Number = Annotated[float, BeforeValidator(_not_a_flag)]
Count = Annotated[int, Field(ge=1), BeforeValidator(_not_a_flag)]
Text = Annotated[str, Field(pattern=r"\S", max_length=10_000)]


class UserFields(msgspec.Struct, frozen=True):
    """A struct that `checked` can build. It stays a struct because stored digests hash its JSON."""

    @classmethod
    def __get_pydantic_core_schema__(cls, _: Any, handler: Any) -> Any:
        def known(given: Any) -> Any:
            if not isinstance(given, dict):
                return given
            if unknown := [name for name in given if name not in fields]:
                raise ValueError(f"there is no field {unknown[0]!r}. {suggestion(str(unknown[0]), fields)}")
            return {name: value for name, value in given.items() if value is not None or name not in defaulted}

        # For a field that cannot be None, null asks for the default.
        defaulted = {
            one.name for one in msgspec.structs.fields(cls) if not one.required and type(None) not in get_args(one.type)
        }
        fields = {
            field.name: core_schema.typed_dict_field(handler.generate_schema(field.type), required=field.required)
            for field in msgspec.structs.fields(cls)
        }
        schema = core_schema.no_info_before_validator_function(known, core_schema.typed_dict_schema(fields))
        return core_schema.no_info_after_validator_function(lambda values: cls(**values), schema)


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


# YAML 1.1 takes 1e-2 for text, because it has no point.
StrictLoader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?[\d.]+[eE][-+]?\d+$"), list("-+.0123456789")
)


class _TextLoader(StrictLoader):
    """Leaves each value as text until its field says what it is. YAML would make `No` false and `1e-5` text."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]


_TextLoader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile(r"^(?:~|null)$"), ["~", "n"])
_TextLoader.add_implicit_resolver("tag:yaml.org,2002:merge", re.compile(r"^<<$"), ["<"])


def read_yaml(file: str | os.PathLike[str], loader: type[StrictLoader] = _TextLoader) -> Any:
    """Return the file's content; None if it is empty."""
    path = Path(file).expanduser()
    text = read_settings(path)
    try:
        try:
            _check_limits(text, path, yaml.CSafeLoader)
        except yaml.YAMLError:  # The slower parser's errors show the line.
            _check_limits(text, path, yaml.SafeLoader)
        return yaml.load(text, loader)
    except OptionError:
        raise
    except (yaml.YAMLError, ValueError, KeyError, AttributeError) as error:  # PyYAML trips over a wrong tag.
        raise OptionError(f"{path} is not valid YAML: {error}") from None


def read_settings(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise OptionError(f"{path} is over 1 MB, which is too large for a file of settings. Check the path.")
        return decode(path.read_bytes())[0]
    except OSError as error:
        raise OptionError(f"{path}: {error.strerror}. Check the path.") from None
    except DataError as error:
        raise OptionError(f"{path}: {error}") from None


def parse_json(text: str, source: object, advice: str = "") -> Any:
    try:
        return json.loads(text)
    except RecursionError:
        raise OptionError(f"{source} {TOO_DEEP}") from None
    except ValueError as error:
        raise OptionError(f"{source} is not valid JSON ({error}). {advice}".strip()) from None


def _check_limits(text: str, path: Path, parser: Any) -> None:
    """A few nested aliases can stand for billions of values, so they are counted before any is built."""
    values = 0
    opened: list[tuple[str | None, int]] = []
    sizes: dict[str | None, int] = {}
    for event in yaml.parse(text, parser):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
            sizes[event.anchor] = MAX_VALUES  # An alias inside its own anchor never ends.
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
        values += (
            sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else isinstance(event, yaml.NodeEvent)
        )
        if len(opened) > MAX_DEPTH:
            raise OptionError(f"{path} is nested over {MAX_DEPTH} levels deep. Check its brackets and indentation.")
        if values > MAX_VALUES:
            raise OptionError(f"{path} holds over {MAX_VALUES:,} values once its aliases are written out. Use fewer.")


def read_fields(file: str | os.PathLike[str]) -> dict[str, Any]:
    fields = read_yaml(file)
    if not isinstance(fields, dict):
        problem = "is empty" if fields is None else "holds no fields"
        raise OptionError(f"{file} {problem}. Write lines of the form `name: value`.")
    return fields


def checked(fields: Any, kind: type[T], source: object) -> T:
    """Build a `kind` from what a user wrote in `source`, or raise an error that names the field."""
    try:
        return _adapter(kind).validate_python(fields)
    except ValidationError as error:
        # Each member of a union reports an error, and the one that got furthest is what the user meant.
        fault = max(error.errors(), key=lambda one: (len(one["loc"]), not one["type"].endswith("_type")))
    if isinstance(cause := fault.get("ctx", {}).get("error"), OptionError):
        raise cause
    path = ""
    for step in fault["loc"]:  # The steps that are not in the input name members of a union.
        if step in (range(len(fields)) if isinstance(fields, list) else fields if isinstance(fields, dict) else ()):
            path, fields = f"{path}[{step}]" if isinstance(fields, list) else f"{path}.{step}", fields[step]
    raise OptionError(f"{source}: {path.lstrip('.') + ': ' if path else ''}{_explained(fault).rstrip('.')}.")


_adapter: Any = functools.cache(TypeAdapter)


def _explained(fault: Any) -> str:
    kind, _, problem = fault["type"].partition("_")
    match fault["type"]:
        case "value_error":
            return str(fault["ctx"]["error"])
        case "missing":
            return f"the field {fault['loc'][-1]} is missing. Add it"
        case "literal_error":
            choices = fault["ctx"]["expected"].split("'")[1::2]
            return f"{fault['input']!r} is not allowed. {suggestion(str(fault['input']), choices)}"
        case "too_short":
            return f"expected a list of length >= {fault['ctx']['min_length']}"
        case "string_pattern_mismatch" | "string_too_short":
            return "expected text"
        case "greater_than" | "greater_than_equal" | "less_than" | "less_than_equal":
            ((name, bound),) = fault["ctx"].items()
            return f"expected {_EXPECTED[type(bound).__name__]} {_BOUNDS[name]} {bound:g}"
    if kind in _EXPECTED and problem in ("type", "parsing", "from_float"):
        return f"expected {_EXPECTED[kind]}"
    return fault["msg"]
