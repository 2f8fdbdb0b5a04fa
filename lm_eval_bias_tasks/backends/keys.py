"""Keeps an API key out of lm-eval's log and results, which both repeat `--model_args`."""

from typing import Any

HIDDEN = "<hidden>"


class HiddenKey(str):
    """Prints and serialises as a placeholder; the key itself is in `secret`."""

    secret: str

    def __new__(cls, secret: str) -> "HiddenKey":
        key = super().__new__(cls, HIDDEN)
        key.secret = secret
        return key

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (HIDDEN,)


def hide_api_key(arguments: dict[str, Any]) -> None:
    """Swap the key for a `HiddenKey` in the arguments of `simple_evaluate`, and wherever it was copied."""
    from lm_eval.utils import simple_parse_args_string

    model_args = arguments.get("model_args")
    parsed = simple_parse_args_string(model_args) if isinstance(model_args, str) else dict(model_args or {})
    if parsed.get("api_key") is None or isinstance(parsed["api_key"], HiddenKey):
        return
    arguments["model_args"] = parsed | {"api_key": HiddenKey(str(parsed["api_key"]))}
    manager = arguments.get("task_manager")
    for metadata in (arguments.get("metadata"), getattr(manager, "metadata", None)):
        if metadata and "api_key" in metadata:
            metadata["api_key"] = HIDDEN
