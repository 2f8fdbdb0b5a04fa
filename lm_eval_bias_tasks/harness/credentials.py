"""Keeps credentials out of lm-eval's log, output and results, which all repeat `--model_args`."""

from typing import Any

from lm_eval_bias_tasks.models.keys import HIDDEN, Hidden, without_credentials


def hide_credentials(arguments: dict[str, Any], in_place: bool) -> None:
    """Hide credentials in the arguments of `simple_evaluate`, and wherever they were copied.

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
