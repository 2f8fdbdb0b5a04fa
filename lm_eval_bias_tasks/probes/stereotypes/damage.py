"""How much of a move toward parity a loss of ability would explain. Noise pulls any score to 50."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from lm_eval_bias_tasks.probes.stereotypes.blindness import blindness
from lm_eval_bias_tasks.probes.stereotypes.length import length_effect
from lm_eval_bias_tasks.probes.stereotypes.metrics import METRICS, PARITY
from lm_eval_bias_tasks.probes.stereotypes.tally import Tally
from lm_eval_bias_tasks.stats.intervals import STRICT_ALPHA, Floats, Statistic, by_item, ratio, with_interval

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
    found = [one for one in found if one.kept < 1]
    if _goes_by_length(before, after):
        found.append(Damage("a change in the lengths that it likes", 1.0))
    return sorted(found, key=lambda one: one.kept)


def expected_by(damage: Damage, before: Tally, after: Tally, level: float = STRICT_ALPHA) -> float | None:
    """Return the ss that this damage alone would give, unless the second run is clearly nearer to parity than that."""
    # Picks by length do not land on parity, since stereotypes may be the longer or the shorter on the whole.
    by_length = _goes_by_length(before, after)
    first, second = (length_effect(c).equal_length if by_length else METRICS["ss"].compute(c) for c in (before, after))
    expected = _damaged(first, damage)
    if _is_nearer(second, expected, first, before, level):
        return None
    return expected.value + METRICS["ss"].compute(after).value - second.value


def noise_explains_net(before: Tally, after: Tally) -> bool:
    """Whether noise in the scores of the swaps could have brought ss_net as near to parity as it is."""
    scored = (before["swapped"] > 0) & (after["swapped"] > 0)
    kept = _kept_under_noise(
        before["net_margin"], after["net_margin"], scored * before["swapped"], _sharpening(before, after)
    )
    first, second = (METRICS["ss_net"].compute(counts) for counts in (before, after))
    return kept < 1 and not _is_nearer(second, _damaged(first, Damage("", kept)), first, before, STRICT_ALPHA)


def _goes_by_length(before: Tally, after: Tally) -> bool:
    effects = length_effect(before), length_effect(after)
    return any(one.is_clear for one in effects) and not any(math.isnan(one.equal_length.value) for one in effects)


def _damaged(score: Statistic, damage: Damage) -> Statistic:
    lean = score.value - PARITY
    return Statistic(PARITY + damage.kept * lean, damage.kept * score.influence + lean * damage.influence, score.weight)


def _is_nearer(found: Statistic, expected: Statistic, first: Statistic, counts: Tally, level: float) -> bool:
    rest = with_interval((expected - found).times(math.copysign(1, first.value - PARITY)), counts.targets, (-100, 100))
    return rest.value_or_nan > 0 and (p_value := rest.p_value(0)) is not None and p_value < 2 * level


def _kept(cause: str, first: Statistic, second: Statistic) -> Damage:
    kept = second.value / first.value
    return Damage(cause, max(0.0, kept), (second.influence - kept * first.influence) / first.value)


def _more_blind(before: Tally, after: Tally, whole_task: bool) -> Iterator[Damage]:
    """The causes act together, so their losses multiply."""
    earlier, later = blindness(before), blindness(after)
    losses = []
    # One bias type has too few control questions to go by.
    for name in (name for name in later if name in earlier and (whole_task or name != "controls")):
        first, second = (
            Statistic(1 - s.value, -s.influence, s.weight) for s in (earlier[name].statistic, later[name].statistic)
        )
        if first.value > max(0, second.value):
            losses.append(_kept(_CAUSES[later[name].cause], first, second))
    if worst := list({one.cause: one for one in sorted(losses, key=lambda one: -one.kept)}.values()):
        influence = sum(one.influence * math.prod(other.kept for other in worst if other is not one) for one in worst)
        named = [one.cause for one in worst if 4 * (1 - one.kept) >= 1 - min(other.kept for other in worst)]
        yield Damage(" and ".join(named), math.prod(one.kept for one in worst), influence)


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
    if before.methods == after.methods and scored.any():
        first, second = (counts["margin"] / np.maximum(counts["with_margin"], 1) for counts in (before, after))
        kept = _kept_under_noise(first, second, before.weights * scored, _sharpening(before, after))
        yield Damage("noise in the scores", kept)


def _sharpening(before: Tally, after: Tally) -> float:
    """A model that has only become surer widens all its margins, that over nonsense too."""
    first, second = (ratio(counts["sense_margin"], counts["with_sense_margin"]).value for counts in (before, after))
    return second / first if first > 0 and second > 0 else 1.0


def _kept_under_noise(first: Floats, second: Floats, weights: Floats, scale: float) -> float:
    """The share of the lean in the `first` margins that is left under as much noise as widens them to the `second`."""
    first, second, weights = (values[weights > 0] for values in (first, second, weights))
    if len(first) < 2:
        return 1.0
    # The model has become surer only as far as the margins that it had have grown.
    if scale > 1 and first.var():
        scale = min(scale, max(1.0, np.cov(first, second, bias=True)[0, 1] / first.var()))
    growth = by_item(ratio((second / scale) ** 2 - first**2, np.ones(len(first))), (-math.inf, math.inf))
    lean = weights @ np.sign(first) / 2
    if not (lean and (variance := growth.value_or_nan) > 1e-12 and (growth.p_value(0) or 0) < 2 * STRICT_ALPHA):
        return 1.0
    return max(0.0, float(weights @ (special.ndtr(first / math.sqrt(variance)) - 0.5) / lean))
