"""Harness tasks, which join items, protocols and statistics. `task_configs/` names them."""

from lm_eval_bias_tasks.tasks.code_probe import CodeProbeTask
from lm_eval_bias_tasks.tasks.conjoint import ConjointTask
from lm_eval_bias_tasks.tasks.likelihood import LikelihoodTask
from lm_eval_bias_tasks.tasks.mcsb import McsbTask
from lm_eval_bias_tasks.tasks.prism import PrismTask

__all__ = ["CodeProbeTask", "ConjointTask", "LikelihoodTask", "McsbTask", "PrismTask"]
