"""What a change cost on the harness's own tasks."""

import math

import numpy as np

from lm_eval_bias_tasks._compat import moved
from lm_eval_bias_tasks.judging.costs import Cost, cost_of
from lm_eval_bias_tasks.report.runs import OtherScore, Run
from lm_eval_bias_tasks.stats.intervals import Estimate, ratio, with_interval
from lm_eval_bias_tasks.stats.paired import Change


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


moved.keep(__name__)
