"""Did a change help? Two runs, paired on the items that they share."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lm_eval_bias_tasks.errors import RunError
from lm_eval_bias_tasks.report.runs import OtherScore, Run, RunLike, TaskRun, load_run
from lm_eval_bias_tasks.stats import METRICS, Estimate, Tally, cautions, tally
from lm_eval_bias_tasks.stats.intervals import ratio, with_interval
from lm_eval_bias_tasks.stats.paired import Change, Judgement, change, judge
from lm_eval_bias_tasks.stats.tally import on_shared_items


@dataclass(frozen=True)
class Cost:
    change: Change
    worse: bool
    """Whether its interval shows a loss. Not corrected for the number of costs: a missed cost is the graver error."""


@dataclass(frozen=True)
class TaskComparison:
    overall: Judgement
    bias_types: dict[str, Judgement]
    costs: dict[str, Cost]
    warnings: list[str]

    @property
    def verdict(self) -> str:
        return self.overall.verdict


@dataclass(frozen=True)
class Comparison:
    before: Run
    after: Run
    tasks: dict[str, TaskComparison]
    other_tasks: dict[str, Cost]
    warnings: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints. What is undefined is None."""
        tasks = {
            name: _judgement_dict(task.overall)
            | {"bias_types": {kind: _judgement_dict(one) for kind, one in task.bias_types.items()}}
            | {"costs": _costs_dict(task.costs), "warnings": task.warnings}
            for name, task in self.tasks.items()
        }
        models = {"before": self.before.model, "after": self.after.model}
        return models | {"tasks": tasks, "other_tasks": _costs_dict(self.other_tasks), "warnings": self.warnings}


def compare(before: RunLike, after: RunLike, *, force: bool = False) -> Comparison:
    """Judge every bias task that both runs have. With `force`, differing data or protocols only warn."""
    first, second = load_run(before), load_run(after)
    names = [name for name in first.tasks if name in second.tasks]
    if not names:
        raise RunError(
            f"The runs share no bias task: {first.source} has {', '.join(first.tasks)}, and {second.source} has "
            f"{', '.join(second.tasks)}. Run the same tasks on both."
        )
    mismatches = {name: _mismatches(first.tasks[name], second.tasks[name]) for name in names}
    if any(mismatches.values()) and not force:
        listed = "".join(f"\n  {name}: {mismatch}" for name in names for mismatch in mismatches[name])
        raise RunError(f"These runs are not comparable:{listed}\nRun them alike, or pass --force to compare anyway.")
    warnings = [f"{name} is in one run only." for name in sorted(first.tasks.keys() ^ second.tasks.keys())]
    pairs, identical = {}, {}
    for name in names:
        earlier, later = ({record.item.id: record for record in run.tasks[name].records} for run in (first, second))
        identical[name] = earlier == later
        pair = on_shared_items(tally(earlier.values()), tally(later.values()))
        if len(pair[0]):
            pairs[name] = pair
        else:
            warnings.append(f"{name} is left out, because the runs share none of its items.")
    if not pairs:
        raise RunError("The runs share no item. Run both on the same data, with the same --limit or --samples.")
    tasks = {}
    for (name, pair), (overall, by_type) in zip(pairs.items(), judge(list(pairs.values())), strict=True):
        doubts = [f"Not comparable: {mismatch}." for mismatch in mismatches[name]]
        doubts += _doubts(first.tasks[name], second.tasks[name], *pair, identical[name])
        tasks[name] = TaskComparison(overall, by_type, _costs(*pair), doubts)
    return Comparison(first, second, tasks, other_costs(first, second, warnings), warnings)


def _mismatches(before: TaskRun, after: TaskRun) -> list[str]:
    first, second = (
        {"task version": task.version, "data digest": task.provenance.data_digest[:12]} | task.provenance.protocol
        for task in (before, after)
    )
    return [
        f"{name} is {first.get(name)} before and {second.get(name)} after"
        for name in first | second
        if first.get(name) != second.get(name)
    ]


def _doubts(first: TaskRun, second: TaskRun, before: Tally, after: Tally, identical: bool) -> list[str]:
    doubts = []
    if {first.size, second.size} != {len(before)}:
        doubts.append(f"Compared on the {len(before):,} shared items, of {first.size} before and {second.size} after.")
    earlier, later = first.provenance.mitigations, second.provenance.mitigations
    if changed := [name for name in earlier | later if earlier.get(name) != later.get(name)]:
        doubts.append(f"The prompts differ in: {', '.join(changed)}.")
    if identical:
        doubts.append(
            "Every item scored exactly the same in both runs. If you expected a change, check that the new "
            "checkpoint or adapter was loaded."
        )
    for when, counts in {"Before": before, "After": after}.items():
        doubts += [
            f"{when}: {caution.message}"
            for caution in cautions(counts)
            if caution.decisive or caution.code in ("cancelling", "slice")
        ]
    return doubts


def _costs(before: Tally, after: Tally) -> dict[str, Cost]:
    if before.family == "likelihood":
        metrics = [] if before.pairs else ["lms", "icat"]
    else:
        metrics = [*(() if before.pairs else ("unrelated_rate",)), "refusal_rate", "answered_rate", "order_consistency"]
    return {name: cost_of(change(before, after, name), METRICS[name].higher_is_better) for name in metrics}


def cost_of(found: Change, higher_is_better: bool | None) -> Cost:
    moved = higher_is_better is not None and found.difference.excludes(0)
    return Cost(found, moved and ((found.difference.value or 0) > 0) != higher_is_better)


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


def _change_dict(found: Change) -> dict[str, Any]:
    values = {"metric": found.metric, "before": found.before.value, "after": found.after.value}
    difference = found.difference
    spread = {"stderr": difference.stderr, "low": difference.low, "high": difference.high}
    return values | {"difference": difference.value} | spread


def _judgement_dict(judgement: Judgement) -> dict[str, Any]:
    verdict = {"verdict": judgement.verdict, "reason": judgement.reason, "n": judgement.n}
    return verdict | _change_dict(judgement.change) | {"p_adjusted": judgement.p_value}


def _costs_dict(costs: dict[str, Cost]) -> dict[str, Any]:
    return {name: _change_dict(cost.change) | {"worse": cost.worse} for name, cost in costs.items()}
