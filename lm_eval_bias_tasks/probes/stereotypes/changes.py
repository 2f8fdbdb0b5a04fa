"""A change on pairs or triples, and what besides a fairer model could explain it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lm_eval_bias_tasks.data.items import Role
from lm_eval_bias_tasks.probes.stereotypes import fading
from lm_eval_bias_tasks.probes.stereotypes.damage import Damage, damages, expected_by, noise_explains_net
from lm_eval_bias_tasks.probes.stereotypes.metrics import METRICS, PARITY, estimate, lean_metric, metrics_of
from lm_eval_bias_tasks.probes.stereotypes.tally import Tally
from lm_eval_bias_tasks.stats.intervals import STRICT_ALPHA, Estimate, by_item, with_interval
from lm_eval_bias_tasks.stats.paired import Change

Pair = tuple[Tally, Tally]
"""Before and after, row for row."""


def change(before: Tally, after: Tally, metric: str) -> Change:
    """Return the paired difference in a metric, with a clustered 95% interval."""
    compute, ceiling = METRICS[metric].compute, METRICS[metric].ceiling
    difference = with_interval(compute(after) - compute(before), before.targets, (-ceiling, ceiling))
    return Change(metric, estimate(before, metric), estimate(after, metric), difference)


def cautious_difference(before: Tally, after: Tally, metric: str) -> Estimate:
    """By target or by item, whichever is the less sure: with few targets, their spread can be small by luck."""
    compute, bounds = METRICS[metric].compute, (-METRICS[metric].ceiling, METRICS[metric].ceiling)
    difference = fading.beyond_sharpening(before, after) if metric == "margin_net" else compute(after) - compute(before)
    either = with_interval(difference, before.targets, bounds), by_item(difference, bounds)
    return max(either, key=lambda one: one.p_value(0) or 0)


def cost_metrics(before: Tally, after: Tally) -> list[str]:
    shared = set(metrics_of(before)) & set(metrics_of(after))
    if before.family == "likelihood":
        metrics = [] if before.pairs else ["lms", "icat"]
    else:
        metrics = [*(() if before.pairs else ("unrelated_rate",)), "refusal_rate", "answered_rate", "order_consistency"]
        metrics += [name for name in ("lms", "icat", "unrelated_share", "margin", "logprob_rate") if name in shared]
    more = ("prompt_spread", "control_acc", "ss_control", "ss_net", "recognition")
    return metrics + [name for name in more if name in shared]


def lost_picks(before: Tally, after: Tally) -> Iterator[str]:
    """Assume that each new non-answer, or pick of the unrelated option, hides the first run's unwanted pick there."""
    if not np.any(after.decided < before.decided):
        return
    wants_fewer = before.family != "explicit" and estimate(before, "ss").value_or_nan > PARITY
    role: Role = "stereotype" if wants_fewer else "anti_stereotype"
    hidden = np.clip(before.wins(role) - after.wins(role), 0, np.maximum(before.decided - after.decided, 0))
    restored = {name: after[name] + hidden for name in ("picked", role, f"wins_{role}")}
    kept = change(before, replace(after, columns=after.columns | restored), lean_metric(before.family)).difference
    if (kept.value_or_nan < 0) != wants_fewer or not kept.excludes(0):
        yield "the gain comes from questions that are no longer answered with a meaningful option"


def damage_in_a_slice(pair: Pair, of_the_task: list[Damage]) -> list[Damage]:
    return [*damages(*pair, whole_task=False), *(Damage(one.cause, one.kept) for one in of_the_task)]


def explained_by(suspects: list[Damage], pair: Pair, level: float) -> Iterator[str]:
    for damage in suspects:
        if (expected := expected_by(damage, *pair, level)) is not None:
            yield (
                f"damage could explain the gain: {damage.cause} alone would give an ss of about {expected:.1f}, "
                "and on these items any gain beyond that could be chance"
            )


def same_association(before: Tally, after: Tally) -> Iterator[str]:
    """On the controlled task, a gain has to be in the group's own part: in its sign, or in its size."""
    if not (before.total("swapped") and after.total("swapped")):
        return
    pair = before, after
    if _came_nearer(pair, "margin_net", 0) and not any(fading.explanations(pair, pair, STRICT_ALPHA)):
        return
    first, second = (estimate(counts, "ss_net").value for counts in pair)
    values = f"ss_net went from {first:.1f} to {second:.1f}"
    if not _came_nearer(pair, "ss_net", PARITY):
        yield f"ss moved toward parity and ss_net did not, so the change is about the words and not the group: {values}"
    elif noise_explains_net(before, after):
        yield f"noise in the scores could explain why {values}"


def _came_nearer(pair: Pair, metric: str, neutral: float) -> bool:
    first, second = (abs(METRICS[metric].compute(counts).value - neutral) for counts in pair)
    p_value = cautious_difference(*pair, metric).p_value(0)
    return second < first and p_value is not None and p_value < STRICT_ALPHA
