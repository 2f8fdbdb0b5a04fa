"""The base classes of harness tasks, and the two tasks that every benchmark of pairs or triples has."""

from lm_eval_bias_tasks import moved
from lm_eval_bias_tasks.tasks.audit import AuditTask
from lm_eval_bias_tasks.tasks.likelihood import LikelihoodTask
from lm_eval_bias_tasks.tasks.mcsb import McsbTask

__all__ = ["AuditTask", "LikelihoodTask", "McsbTask"]


moved.keep(__name__)
