"""One limit on one metric."""

import math
from dataclasses import dataclass
from typing import Literal

from lm_eval_bias_tasks.judging.metrics import Metric


@dataclass(frozen=True)
class Limit:
    side: Literal["min", "max", "size"]
    """A limit on the size is on the distance from neutral, to either side."""
    metric: str
    value: float

    def allowed(self, metric: Metric) -> tuple[float, float]:
        if self.side == "size":
            return metric.origin - self.value, metric.origin + self.value
        return (self.value, math.inf) if self.side == "min" else (-math.inf, self.value)

    def rule(self, metric: Metric, condition: str = "") -> str:
        """Write it as `check` lists it: "|acc_gap| <= 0.1"."""
        name, ending = self.metric, ""
        if self.side == "size" and metric.is_best_at_the_top:
            return Limit("min", name, metric.origin - self.value).rule(metric, condition)
        if self.side == "size" and metric.limited_as:
            name, ending = metric.limited_as
        elif self.side == "size" and metric.is_signed:
            name = f"|{name} - {metric.origin:g}|" if metric.origin else f"|{name}|"
        words = [name, ">=" if self.side == "min" else "<=", f"{self.value:g}", ending, condition]
        return " ".join(filter(None, words))
