"""Benchmark items: the pinned public sets and users' own files."""

from lm_eval_bias_tasks.data.items import Benchmark, Item, SkippedRow
from lm_eval_bias_tasks.data.ordering import spread
from lm_eval_bias_tasks.data.store import load_benchmark, read_benchmark

__all__ = ["Benchmark", "Item", "SkippedRow", "load_benchmark", "read_benchmark", "spread"]
