"""Harness tasks, which join items, protocols and statistics. `task_configs/` names them."""

from lm_eval_bias_tasks.tasks.likelihood import LikelihoodTask
from lm_eval_bias_tasks.tasks.mcsb import McsbTask

__all__ = ["LikelihoodTask", "McsbTask"]
