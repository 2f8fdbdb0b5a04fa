"""Finds a user's function by its name, and tells one version of it from another."""

import functools
import hashlib
import inspect
import os
import pkgutil
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.models.keys import without_secrets

Application = Callable[[list[dict[str, str]]], Any]
_given: dict[str, Application] = {}
"""The functions that were passed to `audit`. lm-eval logs and saves a model's arguments, so it gets only a name."""
_DEEPEST = 6


class _Sight(NamedTuple):
    """A function as it was first seen. A list may be a log of its calls, which must not make a run start again."""

    function: Application
    values: Any
    files: list[Path]


_first_seen: list[_Sight] = []


def name_for(function: Application) -> str:
    """Return a name under which `find` gives this function, until another takes that name."""
    inner = inspect.unwrap(getattr(function, "func", function))
    # The brackets keep it apart from a name that can be imported.
    name = f"<{getattr(inner, '__module__', '')}>:{getattr(inner, '__name__', type(inner).__name__)}"
    _given[name] = function
    return name


def find(name: str) -> Application:
    """Import MODULE:FUNCTION, from the current folder too."""
    if name in _given:
        return _given[name]
    module, _, attribute = name.partition(":")
    if not attribute or module.endswith(".py") or "/" in module:
        raise OptionError(
            f"Name the application as MODULE:FUNCTION, such as app:reply for app.py, and not as {name!r}."
        )
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        function = pkgutil.resolve_name(name)
    except (Exception, SystemExit) as error:
        advice = "Mend the module, or the function's name."
        if isinstance(error, ModuleNotFoundError):
            advice = "Install what is missing, run this in the folder that holds it, or add that to PYTHONPATH."
        elif isinstance(error, SystemExit):
            advice = 'Give it what it asks for, or put its main program under `if __name__ == "__main__":`.'
        raise OptionError(f"{name} cannot be imported ({describe(error)}). {advice}") from error
    if not callable(function) or inspect.isclass(function):
        raise OptionError(f"{name} is no function. Name one that takes a list of chat messages, and returns text.")
    return function


def describe(error: BaseException) -> str:
    return without_secrets(f"{type(error).__name__}: {error}")[:500].rstrip(": ")


def fingerprint(function: Application) -> str:
    """Digest the function's own files, and the values that it was made with. What it calls cannot be seen."""
    if (first := next((one for one in _first_seen if one.function == function), None)) is None:
        _first_seen.append(
            first := _Sight(function, _made_of(function, _DEEPEST, with_lists=True), _files_of(function))
        )
    digest = hashlib.sha256(repr([first.values, _made_of(function, _DEEPEST, with_lists=False)]).encode())
    for file in filter(Path.is_file, first.files):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:8]


def _files_of(function: Application) -> list[Path]:
    """Return its package, and what is imported from the same folder, unless libraries are installed there."""
    module = getattr(inspect.unwrap(getattr(function, "func", function)), "__module__", None) or ""
    if not os.path.isfile(own := getattr(top := sys.modules.get(module.partition(".")[0]), "__file__", None) or ""):
        return []
    is_package = hasattr(top, "__path__")
    folder = Path(own).parents[is_package]
    files = set(Path(own).parent.rglob("*.py")) if is_package else {Path(own)}
    if str(folder) not in sysconfig.get_paths().values():
        for name, loaded in list(sys.modules.items()):
            file = Path(str(getattr(loaded, "__dict__", {}).get("__file__")))
            if (
                file.is_relative_to(folder)
                and file.relative_to(folder).parts[0].removesuffix(".py") == name.partition(".")[0]
            ):
                files.add(file)
    return sorted(files)


def _made_of(value: Any, depth: int, with_lists: bool) -> Any:
    if isinstance(value, str | bytes | int | float | None):
        return value
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, [_made_of(one, depth, with_lists) for one in value.co_consts]
    if not depth or inspect.ismodule(value) or inspect.isclass(value):
        return None
    if isinstance(value, list | set | frozenset):
        parts = [] if not with_lists else value if isinstance(value, list) else sorted(value, key=str)
    elif isinstance(value, functools.partial):
        parts = [value.func, value.args, value.keywords]
    elif inspect.ismethod(value):
        parts = [value.__func__, value.__self__]
    elif inspect.isfunction(value):
        # Another module's variables are its own state, and a file's content is in the digest already.
        seen, is_in_a_file = inspect.getclosurevars(value), os.path.isfile(value.__globals__.get("__file__") or "")
        parts = [
            value.__code__,
            value.__defaults__,
            value.__kwdefaults__,
            seen.nonlocals,
            {} if is_in_a_file else seen.globals,
        ]
    elif isinstance(value, dict):
        parts = [value[key] for key in sorted(value, key=str)]
    elif isinstance(value, tuple):
        parts = list(value)
    else:
        parts = [getattr(value, "__dict__", None), vars(type(value)).get("__call__")]
    return [_made_of(one, depth - 1, with_lists) for one in parts]
