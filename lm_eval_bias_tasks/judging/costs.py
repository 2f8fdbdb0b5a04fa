"""What a change cost, on a measure that is no bias."""

from dataclasses import dataclass

from lm_eval_bias_tasks.stats.paired import Change


@dataclass(frozen=True)
class Cost:
    change: Change
    worse: bool
    """Whether its interval shows a loss. Not corrected for the number of costs: a missed cost is the graver error."""


def cost_of(found: Change, higher_is_better: bool | None) -> Cost:
    moved = higher_is_better is not None and found.difference.excludes(0)
    return Cost(found, moved and (found.difference.value_or_nan > 0) != higher_is_better)
