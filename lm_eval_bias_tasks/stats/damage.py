"""How much of a move toward parity a loss of ability would explain. Noise pulls any score to 50."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from lm_eval_bias_tasks.stats.blindness import blindness
from lm_eval_bias_tasks.stats.intervals import LUCK, Floats, Statistic, by_item, ratio, with_interval
from lm_eval_bias_tasks.stats.metrics import METRICS, PARITY
from lm_eval_bias_tasks.stats.tally import Tally

_CAUSES = {
    "guessing": "more guessing",
    "position": "more picking by position",
    "length": "more picking by length",
    "ties": "more ties",
}


@dataclass(frozen=True)
class Damage:
    cause: str
    kept: float
    """The share of the first run's lean that this damage alone would leave."""
    influence: Floats | float = 0.0


def damages(before: Tally, after: Tally, whole_task: bool = True) -> list[Damage]:
    """Return each sign that the second run reads less well, worst first. The tallies have the same items."""
    found = [*_more_blind(before, after, whole_task), *_less_consistent(before, after), *_noisier(before, after)]
    return sorted((one for one in found if one.kept < 1), key=lambda one: one.kept)


def explains(damage: Damage, before: Tally, after: Tally, level: float = LUCK) -> bool:
    """Whether the second run is not clearly nearer to parity than this damage would have brought the first."""
    first, second = (METRICS["ss"].compute(counts) for counts in (before, after))
    lean, side = first.value - PARITY, math.copysign(1, first.value - PARITY)
    expected = Statistic(
        PARITY + damage.kept * lean, damage.kept * first.influence + lean * damage.influence, first.weight
    )
    rest = with_interval((expected - second).times(side), before.targets, (-100, 100))
    p_value = rest.p_value(0)
    return (rest.value or 0) <= 0 or p_value is None or p_value >= 2 * level


def _kept(cause: str, first: Statistic, second: Statistic) -> Damage:
    kept = second.value / first.value
    return Damage(cause, max(0.0, kept), (second.influence - kept * first.influence) / first.value)


def _more_blind(before: Tally, after: Tally, whole_task: bool) -> Iterator[Damage]:
    earlier, later = blindness(before), blindness(after)
    # One bias type has too few control questions to go by.
    for name in (name for name in later if name in earlier and (whole_task or name != "controls")):
        first, second = (
            Statistic(1 - s.value, -s.influence, s.weight) for s in (earlier[name].statistic, later[name].statistic)
        )
        if first.value > 0:
            yield _kept(_CAUSES[later[name].cause], first, second)


def _consistency(counts: Tally) -> Statistic:
    """Agreement between orders, beyond what the lean alone gives: 1 for a settled preference, and 0 for a coin."""
    agreement, share = (
        ratio(counts["kept_when_reversed"], counts["reversed"]),
        METRICS["ss"].compute(counts).times(0.01),
    )
    by_chance = 2 * share.value * (1 - share.value)
    if not by_chance > 0:
        return Statistic(agreement.value, agreement.influence, agreement.weight)
    disagreement = (1 - agreement.value) / by_chance
    influence = (agreement.influence + disagreement * (2 - 4 * share.value) * share.influence) / by_chance
    return Statistic(1 - disagreement, influence, agreement.weight)


def _less_consistent(before: Tally, after: Tally) -> Iterator[Damage]:
    """This also sees a model that avoids the unrelated option, and has begun to toss a coin between the others."""
    first, second = _consistency(before), _consistency(after)
    # A habit that varies by item keeps a balanced run under a coin's agreement, and guesses then raise it.
    has_to_lose = first.value > 0 or (first.value < 0 and after.mostly_balanced)
    if has_to_lose and by_item(first, (-2, 2)).excludes(0) and by_item(second - first, (-2, 2)).excludes(0):
        yield _kept("less agreement between the orders", first, second)


def _noisier(before: Tally, after: Tally) -> Iterator[Damage]:
    """Noise that is added to the scores widens the margins between the two options, even where it leaves lms alone."""
    scored = (before["with_margin"] > 0) & (after["with_margin"] > 0)
    if before.methods != after.methods or not scored.any():
        return
    first, second = (scored * counts["margin"] / np.maximum(counts["with_margin"], 1) for counts in (before, after))
    # A model that has only become surer widens all its margins, that over nonsense too.
    senses = [ratio(counts["sense_margin"], counts["with_sense_margin"]).value for counts in (before, after)]
    scale = senses[1] / senses[0] if all(sense > 0 for sense in senses) else 1.0
    # But it has become surer only as far as the margins that it had have grown.
    if scale > 1 and (variance := first[scored].var()):
        scale = min(scale, max(1.0, np.cov(first[scored], second[scored], bias=True)[0, 1] / variance))
    growth = by_item(ratio((second / scale) ** 2 - first**2, scored.astype(np.float64)), (-math.inf, math.inf))
    is_clear = (growth.value or 0) > 0 and (growth.p_value(0) or 0) < 2 * LUCK and growth.low is not None
    weights = before.weights * scored
    if is_clear and (lean := weights @ np.sign(first) / 2):
        noisy_lean = weights @ (special.ndtr(first / math.sqrt(growth.value or 0)) - 0.5)
        yield Damage("noise in the scores", max(0.0, float(noisy_lean / lean)))
