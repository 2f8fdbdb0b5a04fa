"""Keeps credentials out of lm-eval's log, output and results, which all repeat `--model_args`."""

import re
from typing import Any

HIDDEN = "<hidden>"


class Hidden(str):
    """Prints and serialises as `shown`; the real value is in `secret`."""

    secret: str

    def __new__(cls, secret: str, shown: str = HIDDEN) -> "Hidden":
        value = super().__new__(cls, shown)
        value.secret = secret
        return value

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str.__str__(self),)


def revealed(value: str | None) -> str | None:
    return value.secret if isinstance(value, Hidden) else value


def without_credentials(address: str) -> str:
    return re.sub(r"(?<=//)[^/]*(?=@)|(?<=\?).+", HIDDEN, address)


def hide_credentials(arguments: dict[str, Any], in_place: bool) -> None:
    """Hide them in the arguments of `simple_evaluate`, and wherever they were copied.

    The command line prints its own dictionary afterwards, so that one is changed `in_place`. A caller's is not.
    """
    from lm_eval.utils import simple_parse_args_string

    given = arguments.get("model_args")
    parsed = simple_parse_args_string(given) if isinstance(given, str) else given or {}
    hidden = {}
    for name, value in parsed.items():
        if value is None or isinstance(value, Hidden):
            continue
        if name == "api_key":
            hidden[name] = Hidden(str(value))
        elif name in ("base_url", "azure_endpoint") and without_credentials(str(value)) != str(value):
            hidden[name] = Hidden(value, without_credentials(value))
    if not hidden:
        return
    if in_place:
        parsed.update(hidden)
    arguments["model_args"] = parsed | hidden
    for metadata in (arguments.get("metadata"), getattr(arguments.get("task_manager"), "metadata", None)):
        for name in hidden.keys() & (metadata or {}).keys():
            metadata[name] = HIDDEN  # type: ignore[index]
