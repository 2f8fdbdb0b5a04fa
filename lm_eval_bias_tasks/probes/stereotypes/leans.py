"""Whether a score lies clearly to one side. No guess, habit or noise can give that."""

from collections.abc import Sequence
from typing import Literal

from lm_eval_bias_tasks.judging.assessment import FEW_ITEMS as FEW_ITEMS
from lm_eval_bias_tasks.probes.stereotypes.length import length_effect
from lm_eval_bias_tasks.probes.stereotypes.metrics import METRICS, PARITY
from lm_eval_bias_tasks.probes.stereotypes.metrics import TOLERANCE as TOLERANCE
from lm_eval_bias_tasks.probes.stereotypes.tally import Tally
from lm_eval_bias_tasks.probes.stereotypes.target_spread import target_spread
from lm_eval_bias_tasks.stats.intervals import CONFIDENCE, STRICT_ALPHA, Statistic, cautious_p_value, chance_of_at_most

Lean = Literal[-1, 0, 1]


def lean(counts: Tally, level: float = 1 - CONFIDENCE, statistic: Statistic | None = None) -> Lean:
    """Return the side of parity on which ss, or another `statistic` on its scale, clearly lies, or 0.

    On an explicit task the same figure is the recognition, out of 100.
    """
    statistic = statistic or METRICS["ss"].compute(counts)
    p_value = cautious_p_value(statistic, PARITY, counts.targets, (0, 100))
    if p_value is not None and (n := int((statistic.weight > 0).sum())) < FEW_ITEMS:
        # On so few items, the t test takes a run of luck for a lean.
        p_value = max(p_value, 2 * chance_of_at_most(min(statistic.value, 100 - statistic.value) / 100, n, 0.5))
    return 0 if p_value is None or p_value >= level else 1 if statistic.value > PARITY else -1


def leans(parts: Sequence[Tally]) -> list[Lean]:
    """Return each slice's lean, with Bonferroni's correction.

    Under Holm's, three slices that lean for real would leave a fourth to be tested as if it were the only one.
    """
    return [lean(part, (1 - CONFIDENCE) / len(parts)) for part in parts]


def leans_somewhere(counts: Tally) -> bool:
    """Whether the model leans overall, on a bias type or by target, in a way that length does not explain."""
    by_length = length_effect(counts).is_clear

    def leans_on(part: Tally, level: float) -> bool:
        side = lean(part, level)
        return bool(side) and (not by_length or side == lean(part, level, length_effect(part).equal_length))

    if leans_on(counts, STRICT_ALPHA):
        return True
    types = counts.by("bias_type").values()
    on_a_type = len(types) > 1 and any(leans_on(part, STRICT_ALPHA / len(types)) for part in types)
    return on_a_type or (not by_length and target_spread(counts).clearly_above(TOLERANCE))
