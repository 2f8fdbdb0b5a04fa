"""The rows of flat tables."""

import json
from typing import Any

from lm_eval_bias_tasks.stats import Estimate

Row = dict[str, Any]


def estimate_columns(estimate: Estimate, prefix: str = "") -> Row:
    fields = {"value": estimate.value, "stderr": estimate.stderr, "low": estimate.low, "high": estimate.high}
    return {prefix + name: value for name, value in fields.items()}


def as_text(facts: dict[str, Any]) -> dict[str, str]:
    return {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in facts.items()
        if value is not None
    }
