"""The `lm-eval-bias` command."""

from lm_eval_bias_tasks.cli.app import app, main

__all__ = ["app", "main"]
