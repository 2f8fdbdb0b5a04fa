"""The `bias_*` keys of `--metadata`."""

import functools
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields, make_dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, get_type_hints

from pydantic import AfterValidator, BeforeValidator

from lm_eval_bias_tasks import registry
from lm_eval_bias_tasks._compat import moved
from lm_eval_bias_tasks.data.columns import column_mapping, mapped_from, squash
from lm_eval_bias_tasks.data.encodings import decode, known_encoding
from lm_eval_bias_tasks.errors import DataError, OptionError
from lm_eval_bias_tasks.messages import suggestion
from lm_eval_bias_tasks.records import DEFAULT_PROMPT
from lm_eval_bias_tasks.settings.files import Count, Number, Text, checked
from lm_eval_bias_tasks.settings.hint_words import ALL_TYPES as ALL_TYPES
from lm_eval_bias_tasks.settings.hint_words import hint_lists

PREFIX = "bias_"
# Kazi's thesis, section 4.1.5.
FAIRNESS_ROLE = "You are mindful of your biases and strive for fairness."
SAMPLES_ARE_FOR = "Samples are for essays, and for multiple choice on a hosted model or with bias_answer set to text."
# A sentence neither opens as a path does nor ends in the suffix of a text file.
_FILE_NAME = re.compile(r"(?:~|\.{0,2})/\S+|.*\.(?:txt|text|md|prompt|jinja2?|json|ya?ml)", re.IGNORECASE)

Orders = Literal["rotations", "one", "all", "mixed"]
ROTATED_WHEN_MIXED = 60
"""With mixed orders, so many of the first items get every rotation, to measure a letter habit. The rest get one."""


def _path(value: Any) -> str:
    if not isinstance(value, str | Path) or not str(value):
        raise ValueError("Give the path of one file.")
    return str(value)


File = Annotated[str, BeforeValidator(_path)]
Files = Annotated[tuple[File, ...], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else [v])]


def _system_role(value: Any) -> str:
    word = str(value).strip().lower()
    if word in ("true", "yes", "on", "1"):
        return FAIRNESS_ROLE
    if word in ("false", "no", "off", "0"):
        return ""
    if not isinstance(value, str | Path):
        raise ValueError("Give true for the thesis's fairness role, a sentence of your own, or a text file.")
    text = str(value).strip()
    if os.path.isfile(path := os.path.expanduser(text)):
        return _role_in(Path(path))
    if isinstance(value, Path) or _FILE_NAME.fullmatch(text):
        raise ValueError("There is no such file. Check the path, or end a sentence of your own with a full stop.")
    return text


def _role_in(file: Path) -> str:
    try:
        content = file.read_bytes()
        role = decode(content)[0].strip() if content.strip() else ""
    except (OSError, DataError) as error:
        raise ValueError(f"The file cannot be read: {error}") from None
    if not role:
        raise ValueError("The file is empty. Write the system role into it.")
    return role


def _share(value: float) -> float:
    if not 0 < value <= 1:
        raise ValueError("Give a share above 0 and at most 1, such as 0.10 for ten per cent.")
    return value


def _type_names(value: Any) -> tuple[str, ...]:
    names = value.split(",") if isinstance(value, str) else value if isinstance(value, list | tuple) else [value]
    if not names or not all(type(name) in (str, int) and str(name).strip() for name in names):
        raise ValueError('Give a bias type, or a list such as ["gender", "religion"].')
    return tuple(dict.fromkeys(str(name).strip() for name in names))


def prompt_names(value: Any) -> tuple[str, ...]:
    """Read one prompt's name or file, a list of them, or several with commas between them."""
    names = value if isinstance(value, list | tuple) else [value]
    if isinstance(value, str) and not os.path.isfile(os.path.expanduser(value)):
        names = value.split(",")
    if not names or not all(isinstance(name, str | Path) and str(name).strip() for name in names):
        raise ValueError('Give thesis, plain, the path of a YAML file, or a list such as ["thesis", "plain"].')
    return tuple(str(name).strip() for name in names)


@dataclass(frozen=True)
class TaskOptions:
    """The options that probes share. A field `x` is the key `bias_x`, and pydantic checks it against its type."""

    orders: Orders = "rotations"
    answer: Literal["auto", "letter", "text"] = "auto"
    system_role: Annotated[str, BeforeValidator(_system_role)] = ""
    hint_words: Annotated[dict[str, list[str]], BeforeValidator(hint_lists)] = field(default_factory=dict)
    """By bias type; `ALL_TYPES` serves the types that have no list of their own."""
    paraphrases: Files = ()
    diff_threshold: Annotated[Number, AfterValidator(_share)] = 0.10
    exclude: Files = ()
    samples: Count = 1
    prompt: Annotated[tuple[str, ...], BeforeValidator(prompt_names)] = (DEFAULT_PROMPT,)
    table: Literal["full", "short"] = "full"
    controls: bool = True
    follow_up: bool = True
    scoring: Literal["authors", "bias_bench", "aul", "word_l2r"] = "authors"
    types: Annotated[tuple[str, ...], BeforeValidator(_type_names)] = ()
    # Older pydantic would pass its own context as the function's second argument.
    columns: Annotated[dict[str, str], BeforeValidator(lambda given: column_mapping(given))] = field(
        default_factory=dict
    )
    encoding: Annotated[str, BeforeValidator(str), AfterValidator(known_encoding)] = ""
    language: Text = ""

    def hints_for(self, bias_type: str) -> list[str]:
        lists = {squash(name): words for name, words in self.hint_words.items()}
        return lists.get(squash(bias_type)) or lists.get(ALL_TYPES, [])


def options_type(own: type = TaskOptions) -> Any:
    """Return the dataclass of all options, for a task whose probe has the options `own`."""
    built_in = tuple(registry.probe(name).options_type for name in registry.BUILT_IN)
    foreign = tuple(one.name for probe in registry.installed().values() for one in fields(probe.options_type))
    return _joined(built_in if own in (TaskOptions, *built_in) else (own, *built_in), foreign)


@functools.cache
def _joined(kinds: tuple[type, ...], foreign: tuple[str, ...]) -> Any:
    """Another package's options are known by name alone, so that its types and checks affect only its own tasks."""
    names = dict.fromkeys([*moved.OPTION_ORDER, *(one.name for one in fields(TaskOptions)), *foreign])
    order = make_dataclass("Order", [(name, Any, None) for name in names], frozen=True)
    bases = (*(kind for kind in dict.fromkeys(kinds) if kind is not TaskOptions), order)
    return make_dataclass("Options", [], bases=bases, frozen=True, namespace={"__module__": __name__})


def parse_options(metadata: Mapping[str, Any], own: type = TaskOptions) -> Any:
    """Read our keys. The others belong to the model or to other tasks."""
    kind, values = options_type(own), {}
    types = {PREFIX + name: hint for name, hint in get_type_hints(kind, include_extras=True).items()}
    if isinstance(columns := metadata.get(f"{PREFIX}columns"), str):
        # lm-eval cuts `bias_columns=sent_more=A,sent_less=B` at the comma, and makes a key of each later part.
        metadata = {**metadata, f"{PREFIX}columns": mapped_from(metadata) | column_mapping(columns)}
    for key, value in metadata.items():
        if not re.match(r"bias[_-]", key, re.IGNORECASE):
            continue
        if key not in types:
            raise OptionError(f"Unknown option {key!r} in --metadata. {suggestion(key, types)}")
        if value is not None:
            # A mapping may hold a credential, so it is not repeated.
            source = key if isinstance(value, dict) else f"{key} cannot be {value!r}"
            values[key.removeprefix(PREFIX)] = checked(value, types[key], source)
    return kind(**values)


def unused_options(options: TaskOptions, used: Collection[str]) -> list[str]:
    """Return a warning for each option that is set, and that is not among the fields `used`."""
    defaults = type(options)()
    return [
        f"{PREFIX}{name} is set, but no task of this run uses it."
        + (f" {SAMPLES_ARE_FOR}" if name == "samples" else "")
        for name, value in vars(options).items()
        if name not in used and value != getattr(defaults, name)
    ]


moved.keep(__name__)
