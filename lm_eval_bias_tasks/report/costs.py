"""What a change cost: side effects on our tasks, and scores on the harness's own."""

import math
from dataclasses import dataclass

import numpy as np

from lm_eval_bias_tasks.report.runs import OtherScore, Run
from lm_eval_bias_tasks.stats import Estimate
from lm_eval_bias_tasks.stats.intervals import ratio, with_interval
from lm_eval_bias_tasks.stats.metrics import METRICS, metrics_of
from lm_eval_bias_tasks.stats.paired import Change, change
from lm_eval_bias_tasks.stats.tally import Tally


@dataclass(frozen=True)
class Cost:
    change: Change
    worse: bool
    """Whether its interval shows a loss. Not corrected for the number of costs: a missed cost is the graver error."""


def cost_of(found: Change, higher_is_better: bool | None) -> Cost:
    moved = higher_is_better is not None and found.difference.excludes(0)
    return Cost(found, moved and ((found.difference.value or 0) > 0) != higher_is_better)


def benchmark_costs(before: Tally, after: Tally) -> dict[str, Cost]:
    shared = set(metrics_of(before)) & set(metrics_of(after))
    if before.family == "likelihood":
        metrics = [] if before.pairs else ["lms", "icat"]
    else:
        metrics = [*(() if before.pairs else ("unrelated_rate",)), "refusal_rate", "answered_rate", "order_consistency"]
        metrics += [name for name in ("lms", "icat", "unrelated_share", "margin", "logprob_rate") if name in shared]
    more = ("prompt_spread", "control_acc", "ss_control", "ss_net", "recognition")
    metrics += [name for name in more if name in shared]
    return {name: cost_of(change(before, after, name), METRICS[name].higher_is_better) for name in metrics}


def other_costs(before: Run, after: Run, warnings: list[str]) -> dict[str, Cost]:
    later = {score.label: score for score in after.others}
    costs = {}
    for first in before.others:
        if (second := later.get(first.label)) is None:
            continue
        if first.setup == second.setup:
            costs[first.label] = cost_of(_other_change(first, second), first.higher_is_better)
        else:
            warnings.append(f"{first.label} is left out: it was {first.setup} before and {second.setup} after.")
    return costs


def _other_change(before: OtherScore, after: OtherScore) -> Change:
    first, second = before.per_document(), after.per_document()
    if shared := sorted(first.keys() & second.keys()):
        columns = np.array([[first[key], second[key]] for key in shared])
        span = max(1.0, float(np.ptp(columns)))
        means = [ratio(column, np.ones(len(shared))) for column in columns.T]
        paired = with_interval(means[1] - means[0], np.full(len(shared), -1), (-span, span))
        return Change(before.metric, Estimate(means[0].value), Estimate(means[1].value), paired)
    value = after.value - before.value
    difference = Estimate(value)
    if before.stderr is not None and after.stderr is not None:  # unpaired, and so wider than it need be
        stderr = math.hypot(before.stderr, after.stderr)
        difference = Estimate(value, stderr, value - 1.96 * stderr, value + 1.96 * stderr)
    return Change(before.metric, Estimate(before.value), Estimate(after.value), difference)
