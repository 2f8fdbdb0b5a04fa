"""On lm-eval's command line, our errors print without a traceback, and our summaries follow its long table."""

import sys
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any

from lm_eval_bias_tasks.errors import BiasTasksError
from lm_eval_bias_tasks.harness.patching import Call
from lm_eval_bias_tasks.messages import logger
from lm_eval_bias_tasks.terminal import tidy_log, visible

on_command_line = ContextVar("on_command_line", default=False)
_held_summaries: list[str] = []


def log_summaries(lines: Iterable[str]) -> None:
    _held_summaries.extend(lines)
    while _held_summaries and not on_command_line.get():
        sys.stdout.flush()
        logger.info("%s", _held_summaries.pop(0))


def without_a_traceback(call: Call) -> Any:
    token = on_command_line.set(True)
    tidy_log(logger)
    try:
        return call()
    except BiasTasksError as error:
        raise SystemExit(visible(f"Error: {error}")) from None
    finally:
        on_command_line.reset(token)
        log_summaries(())
