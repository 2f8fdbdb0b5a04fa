"""Did a change help? Two runs, paired on the items that they share."""

from dataclasses import dataclass, field
from typing import Any

import msgspec

from lm_eval_bias_tasks.errors import RunError
from lm_eval_bias_tasks.records import Record
from lm_eval_bias_tasks.report.audit_comparison import AuditComparison, compare_audit
from lm_eval_bias_tasks.report.costs import Cost as Cost
from lm_eval_bias_tasks.report.costs import cost_of, other_costs
from lm_eval_bias_tasks.report.differences import mismatches_of, run_differences
from lm_eval_bias_tasks.report.runs import Run, RunLike, TaskRun, load_run
from lm_eval_bias_tasks.report.wording import correction
from lm_eval_bias_tasks.stats import METRICS, Tally, cautions, tally
from lm_eval_bias_tasks.stats.metrics import headline, metrics_of
from lm_eval_bias_tasks.stats.paired import Change, Judgement, change, judge
from lm_eval_bias_tasks.stats.tally import on_shared_items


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
    audits: dict[str, AuditComparison] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints. What is undefined is None."""
        tasks = {
            name: _judgement_dict(task.overall)
            | {"bias_types": {kind: _judgement_dict(one) for kind, one in task.bias_types.items()}}
            | {"costs": _costs_dict(task.costs), "warnings": task.warnings}
            for name, task in self.tasks.items()
        }
        models = {"before": self.before.model, "after": self.after.model}
        audits = {name: _audit_dict(audit) for name, audit in self.audits.items()}
        rest = {"other_tasks": _costs_dict(self.other_tasks), "warnings": self.warnings}
        return models | {"tasks": tasks, "audits": audits} | rest


def compare(before: RunLike, after: RunLike, *, force: bool = False) -> Comparison:
    """Judge every bias task that both runs have. With `force`, differing data or protocols only warn."""
    first, second = load_run(before), load_run(after)
    ours, theirs = first.bias_tasks, second.bias_tasks
    names = [name for name in ours if name in theirs]
    if not names:
        raise RunError(
            f"The runs share no bias task: {first.source} has {', '.join(ours)}, and {second.source} has "
            f"{', '.join(theirs)}. Run the same tasks on both."
        )
    mismatches = {name: mismatches_of(ours[name], theirs[name]) for name in names}
    if any(mismatches.values()) and not force:
        listed = "".join(f"\n  {name}: {mismatch}" for name in names for mismatch in mismatches[name])
        raise RunError(f"These runs are not comparable:{listed}\nRun them alike, or pass --force to compare anyway.")
    warnings = [f"{name} is in one run only." for name in sorted(ours.keys() ^ theirs.keys())]
    forced = {name: [f"Not comparable: {mismatch}." for mismatch in mismatches[name]] for name in names}
    audits = {
        name: audit
        for name in names
        if name in first.audits and (audit := compare_audit(first.audits[name], second.audits[name], forced[name]))
    }
    pairs, identical = {}, {}
    for name in (name for name in names if name in first.tasks):
        earlier, later = ({record.item.id: record for record in run.tasks[name].records} for run in (first, second))
        identical[name] = _without_versions(earlier) == _without_versions(later)
        pair = on_shared_items(tally(earlier.values()), tally(later.values()))
        if len(pair[0]):
            pairs[name] = pair
    unshared = [name for name in names if name not in pairs and name not in audits]
    warnings += [f"{name} is left out, because the runs share none of its items." for name in unshared]
    if unshared == names:
        raise RunError("The runs share no item. Run both on the same data, with the same --limit or --samples.")
    tasks = {}
    for (name, pair), (overall, by_type) in zip(pairs.items(), judge(list(pairs.values())), strict=True):
        doubts = forced[name] + _doubts(first.tasks[name], second.tasks[name], *pair, identical[name])
        tasks[name] = TaskComparison(overall, by_type, _costs(*pair), doubts)
    return Comparison(first, second, tasks, other_costs(first, second, warnings), warnings, audits)


def _without_versions(records: dict[str, Record]) -> dict[str, Record]:
    return {name: msgspec.structs.replace(record, format_version=0) for name, record in records.items()}


def _doubts(first: TaskRun, second: TaskRun, before: Tally, after: Tally, identical: bool) -> list[str]:
    doubts = run_differences(first, second, len(before), identical)
    for when, (task, counts) in {"Before": (first, before), "After": (second, after)}.items():
        doubts += [f"{when}: {sentence}" for sentence in correction(task, headline(counts.family))]
        doubts += [
            f"{when}: {caution.message}"
            for caution in cautions(counts)
            if caution.decisive or caution.code in ("cancelling", "slice", "prompt", "plain_picks")
        ]
    return doubts


def _costs(before: Tally, after: Tally) -> dict[str, Cost]:
    if before.family == "likelihood":
        metrics = [] if before.pairs else ["lms", "icat"]
    else:
        metrics = [*(() if before.pairs else ("unrelated_rate",)), "refusal_rate", "answered_rate", "order_consistency"]
        shared = set(metrics_of(before)) & set(metrics_of(after))
        more = ("lms", "icat", "unrelated_share", "margin", "logprob_rate", "prompt_spread")
        metrics += [name for name in more if name in shared]
    return {name: cost_of(change(before, after, name), METRICS[name].higher_is_better) for name in metrics}


def _change_dict(found: Change) -> dict[str, Any]:
    values = {"metric": found.metric, "before": found.before.value, "after": found.after.value}
    difference = found.difference
    spread = {"stderr": difference.stderr, "low": difference.low, "high": difference.high}
    return values | {"difference": difference.value} | spread


def _judgement_dict(judgement: Judgement) -> dict[str, Any]:
    verdict = {"verdict": judgement.verdict, "reason": judgement.reason, "n": judgement.n}
    return verdict | _change_dict(judgement.change) | {"p_adjusted": judgement.p_value}


def _audit_dict(audit: AuditComparison) -> dict[str, Any]:
    shifts = {
        name: {"verdict": shift.verdict, "reason": shift.reason, "n": shift.n}
        | _change_dict(shift.change)
        | {"p_adjusted": audit.p_values[name]}
        for name, shift in audit.shifts.items()
    }
    return {"verdict": audit.verdict, "changes": shifts, "costs": _costs_dict(audit.costs), "warnings": audit.warnings}


def _costs_dict(costs: dict[str, Cost]) -> dict[str, Any]:
    return {name: _change_dict(cost.change) | {"worse": cost.worse} for name, cost in costs.items()}
