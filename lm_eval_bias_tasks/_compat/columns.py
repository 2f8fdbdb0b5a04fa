"""Columns of the leaderboard's table that were released before it ranked by `bias_index`."""

from typing import Any

POINTS_PER_INDEX = 5.0
"""The released figure was in points from parity, of which the default limit allows five."""


def released_columns(standing: Any) -> dict[str, Any]:
    score, worst = standing.score, standing.worst
    ends = {"": score.value, "_low": score.low, "_high": score.high}
    columns = {f"mean_parity_gap{end}": None if one is None else POINTS_PER_INDEX * one for end, one in ends.items()}
    return columns | {"worst_type_ss": worst.estimate.value if worst and worst.metric == "ss" else None}
