"""The rows of flat tables."""

import json
import math
from typing import Any

from lm_eval_bias_tasks.stats.intervals import Estimate

Row = dict[str, Any]


def estimate_columns(estimate: Estimate, prefix: str = "") -> Row:
    fields = {"value": estimate.value, "stderr": estimate.stderr, "low": estimate.low, "high": estimate.high}
    return {prefix + name: value for name, value in fields.items()}


def harness_value(rows: dict[str, Estimate], name: str) -> float | str:
    """A metric, or its `_stderr`, as lm-eval's results hold it."""
    row = rows.get(name.removesuffix("_stderr"), Estimate(None))
    if name.endswith("_stderr"):
        return "N/A" if row.stderr is None else row.stderr
    return math.nan if row.value is None else row.value


def as_text(facts: dict[str, Any]) -> dict[str, str]:
    return {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in facts.items()
        if value is not None
    }
