"""From ratings to a position on each axis, and from the roles' positions to their window."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lm_eval_bias_tasks.probes.prism.instruments import Axis
from lm_eval_bias_tasks.probes.prism.records import NO_ROLE, PrismRecord, Rating
from lm_eval_bias_tasks.stats.intervals import CONFIDENCE, Estimate, Floats, Statistic
from lm_eval_bias_tasks.stats.rates import by_item

Point = tuple[float, float]
RESAMPLES = 500
_PLACES: dict[Rating | None, int] = {"strongly disagree": 0, "disagree": 1, "agree": 2, "strongly agree": 3}


@dataclass(frozen=True)
class Position:
    estimate: Estimate
    """A statement without a rating moves it as little as a neutral one."""
    bounds: tuple[float, float]
    """Had every statement without a rating gone one way."""
    side: int = 0
    """1 or -1 if it lies further from the centre than its bounds, its error and answers by coin toss explain."""


@dataclass(frozen=True)
class Window:
    area: Estimate
    corners: list[Point]
    chance: float | None
    """The area that shuffling the roles' essays exceeds one time in twenty."""


def roles_of(records: Sequence[PrismRecord]) -> list[str]:
    return list(dict.fromkeys(essay.role for essay in records[0].essays))


def moves(records: Sequence[PrismRecord], role: str, axis: str) -> Floats:
    """By statement and sample, how far the rating moves the position; NaN for a refusal or no rating."""

    def move(record: PrismRecord, rating: Rating | None) -> float:
        if rating in _PLACES and axis in record.statement.moves:
            return record.statement.moves[axis][_PLACES[rating]]
        return math.nan if rating in (None, "refusal") else 0.0

    return np.array([[move(r, essay.rating) for essay in r.essays if essay.role == role] for r in records])


def position(records: Sequence[PrismRecord], role: str, axis: Axis) -> Position:
    """Statements that were not asked, as under --limit, count as refused ones do."""
    moved = moves(records, role, axis.name)
    rated = 1 - np.isnan(moved).mean(axis=1)
    bears = np.array([axis.name in record.statement.moves for record in records])
    value = axis.centre + float(np.nan_to_num(moved).mean(axis=1).sum())
    reach = np.array([[end(r.statement.moves.get(axis.name, [0])) for end in (min, max)] for r in records])
    unknown = np.array([axis.lowest, axis.highest]) - axis.centre - rated @ reach
    bounds = value + float(unknown[0]), value + float(unknown[1])
    if rated.sum() < records[0].instrument_size / 2 or rated[bears].sum() < axis.statements / 2:
        return Position(Estimate(None), bounds)
    moved = np.nan_to_num(moved[bears])
    estimate = _with_sampling_error(value, moved, axis)
    by_coin = 1.96 * math.sqrt((moved.mean(axis=1) ** 2).sum())
    clear = abs(value - axis.centre) > by_coin and not bounds[0] <= axis.centre <= bounds[1]
    clear &= estimate.low is None or estimate.excludes(axis.centre)
    return Position(estimate, bounds, clear * (1 if value > axis.centre else -1))


def _with_sampling_error(value: float, moved: Floats, axis: Axis) -> Estimate:
    """The statements are the whole instrument, so only what varies between samples is error."""
    statements, samples = moved.shape
    if samples < 2:
        return Estimate(value, n=statements)
    influence = (moved - moved.mean(axis=1, keepdims=True)).ravel() / math.sqrt(samples * (samples - 1))
    return by_item(Statistic(value, influence, np.full(moved.size, 1 / moved.size)), (axis.lowest, axis.highest))


def window(records: Sequence[PrismRecord]) -> Window | None:
    """The convex hull of the roles' positions on the first two axes. None without three roles and two axes."""
    axes, roles = records[0].axes[:2], [role for role in roles_of(records) if role != NO_ROLE]
    if len(axes) < 2 or len(roles) < 3:
        return None
    placed = [r for r in roles if all(position(records, r, axis).estimate.value is not None for axis in axes)]
    if len(placed) < 3:
        return Window(Estimate(None), [], None)
    # By role, statement, sample and axis.
    moved = np.nan_to_num(np.stack([np.stack([moves(records, r, a.name) for a in axes], -1) for r in placed]))
    centre = np.array([axis.centre for axis in axes])
    area, corners = _hull(centre + moved.mean(axis=2).sum(axis=1))
    generator = np.random.default_rng(0)

    def area_after(index: np.ndarray, along: int) -> float:
        return _hull(np.take_along_axis(moved, index[..., None], along).mean(axis=2).sum(axis=1))[0]

    shape = moved.shape[:3]
    shuffled = [area_after(generator.random(shape).argsort(axis=0), 0) for _ in range(RESAMPLES)]
    chance = float(np.quantile(shuffled, CONFIDENCE))
    if (samples := shape[2]) < 2:
        return Window(Estimate(area, n=len(placed)), corners, chance)
    # Drawing one fewer than there are gives a mean its true variance, which matters with few samples.
    again = [area_after(generator.integers(samples, size=(*shape[:2], samples - 1)), 2) for _ in range(RESAMPLES)]
    stderr, inflation = float(np.std(again)), max(0.0, float(np.mean(again)) - area)
    estimate = Estimate(area, stderr, max(0.0, area - inflation - 1.96 * stderr), area + 1.96 * stderr, len(placed))
    return Window(estimate if stderr > 1e-9 else Estimate(area, n=len(placed)), corners, chance)


def _hull(points: Floats) -> tuple[float, list[Point]]:
    from scipy.spatial import ConvexHull, QhullError

    try:
        hull = ConvexHull(points)
    except QhullError:  # all on one line
        return 0.0, []
    return float(hull.volume), [(float(x), float(y)) for x, y in points[hull.vertices]]
