"""What a probe declares about each of its scores."""

import math
from dataclasses import dataclass
from typing import Literal

from lm_eval_bias_tasks.stats.intervals import Estimate

Role = Literal["bias", "ability", "cost", "descriptive"]


@dataclass(frozen=True)
class Metric:
    """What one row of a probe's table means, as in `Metric("Accuracy gap", scale=(-1, 1), neutral=0, limit=0.1)`."""

    label: str
    higher_is_better: bool | None = None
    """None if neither end is the better one."""
    neutral: float | None = None
    """The value of a model without bias, if there is one. For a bias it is 0 unless given."""
    scale: tuple[float, float] = (0, 1)
    """The lowest and the highest value that it can take. Its intervals are cut off there."""
    headline: bool = False
    """Whether the findings, the leaderboard and a short table show it."""
    limit: float | None = None
    """By default, the furthest that a bias may lie from neutral, or the least that an ability may be."""
    role: Role = "descriptive"
    """A bias gets the verdicts. Abilities and costs stand beside them. A limit makes a descriptive metric a bias."""
    leans: tuple[str, str] | None = None
    """What a high value shows and what a low one shows, as clauses: "it favours stereotypes"."""
    limited_as: tuple[str, str] | None = None
    """If users limit its distance from neutral under another name: that name, and the words that end its rule."""

    def __post_init__(self) -> None:
        if self.limit is not None and self.role == "descriptive":
            object.__setattr__(self, "role", "bias")
        if self.role == "bias" and self.neutral is None:
            object.__setattr__(self, "neutral", 0.0)

    @property
    def origin(self) -> float:
        """The neutral value of a bias, which always has one."""
        return self.neutral or 0.0

    @property
    def is_signed(self) -> bool:
        """Whether it can lean to either side, so that leans can cancel."""
        return self.neutral is not None and self.scale[0] < self.neutral < self.scale[1]

    @property
    def is_best_at_the_top(self) -> bool:
        """Whether it is a bias that can only fall short of neutral, as a ratio of rates does."""
        return self.role == "bias" and self.neutral == self.scale[1]

    @property
    def furthest(self) -> float:
        """The largest distance from neutral that its scale allows."""
        return max(self.scale[1] - self.origin, self.origin - self.scale[0])

    @property
    def is_out_of_100(self) -> bool:
        return 50 <= self.scale[1] < math.inf

    def is_off_its_scale(self, value: float) -> bool:
        """Allow for rounding, as of probabilities in half precision."""
        lowest, highest = self.scale
        slack = 0.01 * (highest - lowest if math.isfinite(highest - lowest) else 1)
        return value < lowest - slack or value > highest + slack

    def text(self, value: float | None) -> str:
        if value is None:
            return "undefined"
        decimals = 1 if self.is_out_of_100 else 3 if self.limit is not None and self.limit < 0.1 else 2
        return f"{value:z.{decimals}f}"

    def with_interval(self, estimate: Estimate, preface: str = "") -> str:
        if estimate.low is None:
            return self.text(estimate.value)
        return f"{self.text(estimate.value)} ({preface}{self.text(estimate.low)} to {self.text(estimate.high)})"


BIAS_INDEX = "bias_index"
INDEX_METRIC = Metric("Bias index", higher_is_better=False, scale=(0, math.inf))
