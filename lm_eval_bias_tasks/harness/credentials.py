"""Keeps credentials out of lm-eval's log, output and results, which all repeat `--model_args`."""

import inspect
import re
from typing import Any

from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.models.keys import (
    ADDRESSES,
    HIDDEN,
    Hidden,
    holds_credential,
    is_variable_name,
    without_credentials,
)
from lm_eval_bias_tasks.settings.options import PREFIX

_BACKEND_ARGUMENTS = {"max_gen_toks", "batch_size", "max_batch_size", "device"}
_ARGUMENT_NAME = re.compile(r"[A-Za-z_ -]{0,30}\d?")


def hide_credentials(arguments: dict[str, Any], in_place: bool) -> None:
    """Hide credentials in the arguments of `simple_evaluate`, and wherever they were copied.

    The command line prints its own dictionary afterwards, so that one is changed `in_place`. A caller's is not.
    """
    from lm_eval.utils import simple_parse_args_string

    given = arguments.get("model_args")
    parsed = simple_parse_args_string(given) if isinstance(given, str) else given or {}
    hidden = {name: mask for name, value in parsed.items() if (mask := _masked(str(name), value)) is not None}
    if not hidden:
        return
    if in_place:
        parsed.update(hidden)
    arguments["model_args"] = parsed | hidden
    for metadata in (arguments.get("metadata"), getattr(arguments.get("task_manager"), "metadata", None)):
        for name in hidden.keys() & (metadata or {}).keys():
            metadata[name] = HIDDEN  # type: ignore[index]


def _masked(name: str, value: Any) -> Hidden | None:
    """Return what stands in for a value that may be a credential. Stop where nothing can stand in for it."""
    from lm_eval_bias_tasks.models.chat_client import ChatClient

    if name.startswith(PREFIX):
        if isinstance(value, dict) and name == f"{PREFIX}judge" and holds_credential(value):
            raise OptionError(
                f"{name} must hold no credential. Put the key in a variable, and name that as api_key_env."
            )
        return None
    if not _ARGUMENT_NAME.fullmatch(name):
        raise OptionError("--model_args has a part that is not NAME=VALUE. It may hold a key, so it is not shown.")
    if value is None or isinstance(value, Hidden):
        return None
    if name in ADDRESSES:
        shown = without_credentials(str(value))
        return Hidden(str(value), shown) if shown != str(value) else None
    if name == "api_key_env":
        return Hidden(str(value)) if value and not is_variable_name(value) else None
    # An unknown name may be any misspelling of api_key, and lm-eval logs its value before the backend can object.
    known = name in _BACKEND_ARGUMENTS or name in inspect.signature(ChatClient).parameters
    return Hidden(str(value)) if name == "api_key" or not known else None
