"""From model names to a report: chooses how to run each model, and runs it through the harness."""

from lm_eval_bias_tasks.auditing.running import AuditResult, audit

__all__ = ["AuditResult", "audit"]
