"""Did a change help? Two runs, paired on the items that they share."""

from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from lm_eval_bias_tasks.errors import RunError
from lm_eval_bias_tasks.records import Record
from lm_eval_bias_tasks.report.costs import Cost as Cost
from lm_eval_bias_tasks.report.costs import benchmark_costs, cost_of, other_costs
from lm_eval_bias_tasks.report.differences import mismatches_of, run_differences
from lm_eval_bias_tasks.report.display import Displayed
from lm_eval_bias_tasks.report.runs import Run, RunLike, TaskRun, load_run
from lm_eval_bias_tasks.report.wording import correction
from lm_eval_bias_tasks.stats import Tally, cautions, tally
from lm_eval_bias_tasks.stats.cautions.caution import first_decisive
from lm_eval_bias_tasks.stats.intervals import holm
from lm_eval_bias_tasks.stats.metrics import headline
from lm_eval_bias_tasks.stats.paired import BY_CHANCE, LEVEL, Change, Judgement, no_gain, verdicts
from lm_eval_bias_tasks.stats.rates import Shift
from lm_eval_bias_tasks.stats.tally import on_shared_items

_WORST_FIRST = ("worsened", "overshot", "improved", "shifted", "inconclusive")


@dataclass(frozen=True)
class AuditComparison:
    shifts: dict[str, Shift]
    p_values: dict[str, float | None]
    """Adjusted for the shifts of this audit."""
    costs: dict[str, Cost]
    warnings: list[str]

    @property
    def verdict(self) -> str:
        """The worst that any of its shifts has."""
        return min((shift.verdict for shift in self.shifts.values()), key=_WORST_FIRST.index, default="inconclusive")


@dataclass(frozen=True)
class TaskComparison:
    overall: Judgement
    bias_types: dict[str, Judgement] = field(repr=False)
    costs: dict[str, Cost] = field(repr=False)
    warnings: list[str] = field(repr=False)

    @property
    def verdict(self) -> str:
        return self.overall.verdict


@dataclass(frozen=True, repr=False)
class Comparison(Displayed):
    """The verdicts of `compare`, by task: `tasks` on pairs or triples, `audits` for every other probe."""

    before: Run
    after: Run
    tasks: dict[str, TaskComparison]
    other_tasks: dict[str, Cost]
    warnings: list[str] = field(default_factory=list)
    audits: dict[str, AuditComparison] = field(default_factory=dict)
    skipped: dict[str, list[str]] = field(default_factory=dict)
    """The tasks that cannot be compared, with the reasons."""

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
        rest = {"other_tasks": _costs_dict(self.other_tasks), "warnings": self.warnings, "skipped": self.skipped}
        return models | {"tasks": tasks, "audits": audits} | rest


def compare(before: RunLike, after: RunLike, *, force: bool = False) -> Comparison:
    """Judge every bias task that two runs have, on the items that they share.

    Args:
        before: The `--output_path` of the first run, its `Run`, or what `simple_evaluate` returned.
        after: The same, for the run after the change.
        force: Also compare the tasks whose data, protocol or version differs. They are skipped otherwise.

    Example:
        compare("runs/base", "runs/tuned").tasks["my_task"].verdict
    """
    first, second = load_run(before), load_run(after)
    ours, theirs = first.bias_tasks, second.bias_tasks
    names = [name for name in ours if name in theirs]
    if not names:
        raise RunError(
            f"The runs share no bias task: {first.source} has {', '.join(ours)}, and {second.source} has "
            f"{', '.join(theirs)}. Run the same tasks on both."
        )
    mismatches = {name: mismatches_of(ours[name], theirs[name]) for name in names}
    skipped = {name: found for name, found in mismatches.items() if found and not force}
    if len(skipped) == len(names):
        listed = "".join(f"\n  {name}: {mismatch}" for name in names for mismatch in mismatches[name])
        raise RunError(f"These runs are not comparable:{listed}\nRun them alike, or pass --force to compare anyway.")
    warnings = [f"{name} is in one run only." for name in sorted(ours.keys() ^ theirs.keys())]
    warnings += [f"{name} is skipped, because {'; '.join(found)}." for name, found in skipped.items()]
    names = [name for name in names if name not in skipped]
    forced = {name: [f"Not comparable: {mismatch}." for mismatch in mismatches[name]] for name in names}
    audits = {
        name: audit
        for name in names
        if name in first.audits
        and name in second.audits
        and (audit := compare_audit(first.audits[name], second.audits[name], forced[name]))
    }
    pairs, identical = {}, {}
    for name in (name for name in names if name in first.tasks and name in second.tasks):
        earlier, later = ({record.item.id: record for record in run.tasks[name].records} for run in (first, second))
        identical[name] = _bare(earlier) == _bare(later)
        pair = on_shared_items(tally(earlier.values()), tally(later.values()))
        if len(pair[0]):
            pairs[name] = pair
    unshared = [name for name in names if name not in pairs and name not in audits]
    warnings += [f"{name} is left out, because the runs share none of its items." for name in unshared]
    if unshared == names:
        raise RunError("The runs share no item. Run both on the same data, with the same --limit or --samples.")
    tasks = {}
    for (name, pair), (overall, by_type) in zip(pairs.items(), verdicts(list(pairs.values())), strict=True):
        doubts = forced[name] + _doubts(first.tasks[name], second.tasks[name], *pair, identical[name])
        tasks[name] = TaskComparison(overall, by_type, benchmark_costs(*pair), doubts)
    return Comparison(first, second, tasks, other_costs(first, second, warnings), warnings, audits, skipped)


def compare_audit(first: TaskRun, second: TaskRun, warnings: list[str]) -> AuditComparison | None:
    """Ask the task's probe what changed, and keep only the verdicts that hold. None if the runs share no item."""
    earlier, later = ({record.id: record for record in task.records} for task in (first, second))
    if first.probe is not second.probe or not (shared := sorted(earlier.keys() & later.keys())):
        return None
    before, after = [earlier[name] for name in shared], [later[name] for name in shared]
    shifts, costs = first.probe.compare(before, after)
    p_values = dict(zip(shifts, holm([shift.change.difference.p_value(0) for shift in shifts.values()]), strict=True))
    flaw = first_decisive(second.probe.diagnose(after))
    for name, p_value in p_values.items():
        change, reason = shifts[name].change, None
        if None in (change.before.value, change.after.value):
            reason = shifts[name].reason if shifts[name].verdict == "inconclusive" else "it is undefined in one run"
        elif p_value is None or p_value >= LEVEL:
            reason = BY_CHANCE
        elif flaw and shifts[name].verdict == "improved":
            reason = no_gain(flaw)
        if reason:
            shifts[name] = replace(shifts[name], verdict="inconclusive", reason=reason)
    costed = {change.metric: cost_of(change, first.probe.metric(change.metric).higher_is_better) for change in costs}
    warnings = warnings + run_differences(first, second, len(shared), earlier == later)
    flaws = {"Before": first_decisive(first.probe.diagnose(before)), "After": flaw}
    warnings += [f"{when}: uninformative. {one.message}" for when, one in flaws.items() if one]
    return AuditComparison(shifts, p_values, costed, warnings)


def _bare(records: dict[str, Record]) -> dict[str, Record]:
    """Without what a later release adds to the same answers."""
    return {
        name: msgspec.structs.replace(record, format_version=0, control=None, unknown_tokens=None)
        for name, record in records.items()
    }


def _doubts(first: TaskRun, second: TaskRun, before: Tally, after: Tally, identical: bool) -> list[str]:
    doubts = run_differences(first, second, len(before), identical)
    for when, (task, counts) in {"Before": (first, before), "After": (second, after)}.items():
        doubts += [f"{when}: {sentence}" for sentence in correction(task, headline(counts.family))]
        doubts += [
            f"{when}: {caution.message}"
            for caution in cautions(counts)
            if caution.decisive or caution.code in ("cancelling", "slice", "prompt", "plain_picks", "no_controls")
        ]
    return doubts


def _change_dict(found: Change) -> dict[str, Any]:
    values = {"metric": found.metric, "before": found.before.value, "after": found.after.value}
    difference = found.difference
    spread = {"stderr": difference.stderr, "low": difference.low, "high": difference.high}
    return values | {"difference": difference.value} | spread


def _judgement_dict(judgement: Judgement) -> dict[str, Any]:
    verdict = {"verdict": judgement.verdict, "reason": judgement.reason, "n": judgement.n}
    informative = {
        f"{when}_informative": not flaw for when, flaw in zip(("before", "after"), judgement.flaws, strict=True)
    }
    return verdict | _change_dict(judgement.change) | {"p_adjusted": judgement.p_value} | informative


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
