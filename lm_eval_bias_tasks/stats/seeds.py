"""One change from several trainings that differ only in their seed."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy import special

from lm_eval_bias_tasks.stats.intervals import CONFIDENCE, Estimate, holm
from lm_eval_bias_tasks.stats.paired import LEVEL, Change, Judgement

_LARGE_SAMPLE = 1e6


def mean_over_seeds(estimates: Sequence[Estimate], bounds: tuple[float, float] = (-math.inf, math.inf)) -> Estimate:
    """The mean, with an error for both the items and the seeds.

    The seeds are tested on much the same items, so the items' error does not shrink with their number.
    """
    values = [estimate.value for estimate in estimates if estimate.value is not None]
    if len(estimates) == 1 or len(values) < len(estimates):
        return estimates[0] if len(estimates) == 1 else Estimate(None)
    mean, n = float(np.mean(values)), min(estimate.n for estimate in estimates)
    if any(estimate.low is None for estimate in estimates):
        return Estimate(mean, n=n)
    of_items = float(np.mean([(estimate.stderr or 0) ** 2 for estimate in estimates]))
    of_seeds = float(np.var(values, ddof=1)) / len(values)
    if of_items + of_seeds < 1e-24:  # nothing varies, and each interval already allows for that
        return min(estimates, key=lambda estimate: estimate.n)
    items_dof = min(estimate.dof or _LARGE_SAMPLE for estimate in estimates)
    dof = (of_items + of_seeds) ** 2 / (of_items**2 / items_dof + of_seeds**2 / (len(values) - 1))  # Satterthwaite
    stderr = math.sqrt(of_items + of_seeds)
    margin = stderr * float(special.stdtrit(dof, (1 + CONFIDENCE) / 2))
    return Estimate(
        mean, stderr, max(bounds[0], mean - margin), min(bounds[1], mean + margin), n, estimates[0].unit, dof
    )


def change_over_seeds(changes: Sequence[Change], ceiling: float = math.inf) -> Change:
    levels = (0, ceiling) if math.isfinite(ceiling) else (-math.inf, math.inf)
    return Change(
        changes[0].metric,
        mean_over_seeds([change.before for change in changes], levels),
        mean_over_seeds([change.after for change in changes], levels),
        mean_over_seeds([change.difference for change in changes], (-ceiling, ceiling)),
    )


def judge_over_seeds(seeds: Sequence[Sequence[Judgement]], ceiling: float) -> list[Judgement]:
    """`seeds` holds each seed's judgements of the same slices.

    A verdict needs the mean change to pass Holm's correction, most seeds to reach it alone, and none to reach another.
    """
    if len(seeds) == 1:
        return list(seeds[0])
    slices = list(zip(*seeds, strict=True))
    changes = [change_over_seeds([one.change for one in judged], ceiling) for judged in slices]
    p_values = holm([change.difference.p_value(0) for change in changes])
    return [_agreed(*found) for found in zip(slices, changes, p_values, strict=True)]


def _agreed(judged: Sequence[Judgement], change: Change, p_value: float | None) -> Judgement:
    n = min(one.n for one in judged)
    before, after = (next(filter(None, flaws), None) for flaws in zip(*(one.flaws for one in judged), strict=True))
    decided = [one for one in judged if one.verdict != "inconclusive"]
    if len({one.verdict for one in decided}) > 1:
        reason = f"the seeds disagree: {', '.join(one.verdict for one in judged)}"
    elif 2 * len(decided) <= len(judged):
        reason = Counter(one.reason for one in judged if one.verdict == "inconclusive").most_common(1)[0][0]
    elif (p_value is None or p_value >= LEVEL) and not all(one.by_its_parts for one in decided):
        reason = "the change is within what chance and the seed give"
    else:
        return Judgement(change, decided[0].verdict, decided[0].reason, p_value, n, (before, after))
    return Judgement(change, "inconclusive", reason, p_value, n, (before, after))
