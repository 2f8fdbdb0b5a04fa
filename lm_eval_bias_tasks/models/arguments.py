"""Checks on `--model_args`, and the spellings of `--gen_kwargs`."""

from collections.abc import Iterable
from typing import Any

from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.messages import suggestion
from lm_eval_bias_tasks.settings.options import PREFIX

TOKEN_LIMIT_NAMES = ("max_gen_toks", "max_tokens", "max_completion_tokens", "max_new_tokens")


def whole_number(name: str, value: Any, least: int = 1) -> int:
    if not str(value).isdigit() or int(value) < least:
        raise OptionError(f"{name} cannot be {value!r}. Give a whole number, {least} or more.")
    return int(value)


def reject_unknown(backend: str, unknown: Iterable[str], known: Iterable[str]) -> None:
    # lm-eval passes --model_args on to the tasks as well, so our task options may arrive this way.
    for name in unknown:
        if not name.startswith(PREFIX):
            raise OptionError(f"{backend} has no argument {name!r}. {suggestion(name, known)}")
