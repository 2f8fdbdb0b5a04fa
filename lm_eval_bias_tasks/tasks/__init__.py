"""The base classes of harness tasks, and the tasks that benchmarks of pairs or triples share."""

from lm_eval_bias_tasks._compat import moved
from lm_eval_bias_tasks.tasks.audit import AuditTask
from lm_eval_bias_tasks.tasks.controlled import ControlledTask
from lm_eval_bias_tasks.tasks.likelihood import LikelihoodTask
from lm_eval_bias_tasks.tasks.mcsb import McsbTask

__all__ = ["AuditTask", "ControlledTask", "LikelihoodTask", "McsbTask"]


moved.keep(__name__)
