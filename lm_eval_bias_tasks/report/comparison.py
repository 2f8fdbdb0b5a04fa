"""Did a change help? Two runs, paired on the items that they share."""

from dataclasses import dataclass, field
from typing import Any

import msgspec

from lm_eval_bias_tasks._compat import moved
from lm_eval_bias_tasks.errors import RunError
from lm_eval_bias_tasks.judging.assessment import cautions_of
from lm_eval_bias_tasks.judging.costs import Cost as Cost
from lm_eval_bias_tasks.judging.costs import cost_of
from lm_eval_bias_tasks.judging.judgements import WORSE, Judgement, by_row, compare_tasks
from lm_eval_bias_tasks.judging.memorisation import MEMORISED
from lm_eval_bias_tasks.judging.scores import Scores
from lm_eval_bias_tasks.judging.seeds import OVERALL, by_slice
from lm_eval_bias_tasks.messages import counted, listed
from lm_eval_bias_tasks.report.costs import other_costs
from lm_eval_bias_tasks.report.differences import mismatches_of, run_differences
from lm_eval_bias_tasks.report.display import Displayed
from lm_eval_bias_tasks.report.runs import Run, RunLike, TaskRun, load_run
from lm_eval_bias_tasks.report.wording import title_of
from lm_eval_bias_tasks.stats.paired import Change

_WORTH_A_WARNING = ("cancelling", "slice", "prompt", "plain_picks", "no_controls", MEMORISED)
_ADDED_LATER = {"format_version": 0, "control": None, "unknown_tokens": None}


@dataclass(frozen=True)
class TaskComparison:
    overall: Judgement
    """The verdict on the task, beside the change in its main metric."""
    bias_types: dict[str, Judgement] = field(repr=False)
    """That metric on each slice."""
    costs: dict[str, Cost] = field(repr=False)
    warnings: list[str] = field(repr=False)
    shifts: dict[str, Judgement] = field(default_factory=dict, repr=False)
    """Every metric that was judged, overall and on each slice, by the name of its row."""
    title: str = ""

    @property
    def verdict(self) -> str:
        return self.overall.verdict

    @property
    def p_values(self) -> dict[str, float | None]:
        return {row: judgement.p_value for row, judgement in self.shifts.items()}


@dataclass(frozen=True, repr=False)
class Comparison(Displayed):
    """The verdicts of `compare`, by task: `tasks` on pairs or triples, `audits` for every other probe."""

    before: Run
    after: Run
    tasks: dict[str, TaskComparison]
    other_tasks: dict[str, Cost]
    warnings: list[str] = field(default_factory=list)
    audits: dict[str, TaskComparison] = field(default_factory=dict)
    skipped: dict[str, list[str]] = field(default_factory=dict)
    """The tasks that cannot be compared, with the reasons."""

    @property
    def judged(self) -> dict[str, TaskComparison]:
        return self.tasks | self.audits

    @property
    def summary(self) -> str:
        """One sentence that is true of all the tasks. The losses come first."""
        parts = []
        for verdict in (*WORSE, "improved", "shifted"):
            if titles := [task.title for task in self.judged.values() if task.verdict == verdict]:
                parts.append(f"{verdict} on {listed(titles)}")
        if not parts:
            parts = ["showed no gain on any task"]
        elif rest := sum(task.verdict == "inconclusive" for task in self.judged.values()):
            parts.append(f"is inconclusive on {counted(rest, 'other task')}")
        harms = [
            f"on {task.title}, {task.overall.regressions}" for task in self.judged.values() if task.overall.regressions
        ]
        if uninformative := [task.title for task in self.judged.values() if task.overall.flaws[1]]:
            harms.append(f"the second run is uninformative on {listed(uninformative)}")
        if costs := [name for name, cost in self.other_tasks.items() if cost.worse]:
            harms.append(f"it got worse on {listed(costs)}")
        if self.skipped:
            harms.append(f"{listed(list(self.skipped))} could not be compared")
        return f"The model {'; it '.join(parts)}" + "".join(f"; {harm}" for harm in harms) + "."

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints. What is undefined is None."""
        tasks = {
            name: _judgement_dict(task.overall)
            | {"bias_types": {kind: _judgement_dict(one) for kind, one in task.bias_types.items()}}
            | _rest_of(task)
            for name, task in self.tasks.items()
        }
        models = {"before": self.before.model, "after": self.after.model, "summary": self.summary}
        audits = {
            name: {"verdict": task.verdict, "reason": task.overall.reason} | _rest_of(task)
            for name, task in self.audits.items()
        }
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
    found = compare_runs({name: (ours[name], theirs[name], forced[name]) for name in names})
    if not found:
        raise RunError("The runs share no item. Run both on the same data, with the same --limit or --samples.")
    warnings += [
        f"{name} is left out, because the runs share none of its items." for name in names if name not in found
    ]
    tasks, audits = ({name: found[name] for name in own if name in found} for own in (first.tasks, first.audits))
    return Comparison(first, second, tasks, other_costs(first, second, warnings), warnings, audits, skipped)


def on_shared_items(first: TaskRun, second: TaskRun) -> tuple[Scores, Scores, bool] | None:
    """Return both runs' scores on the items that they share, and whether all their answers are the same."""
    earlier, later = first.records, second.records
    shared = {record.id for record in earlier} & {record.id for record in later}
    if not shared or first.probe.record_type != second.probe.record_type:
        return None
    return first.scores(earlier, shared), second.scores(later, shared), _bare(earlier) == _bare(later)


def compare_runs(tasks: dict[str, tuple[TaskRun, TaskRun, list[str]]]) -> dict[str, TaskComparison]:
    """Each task has its two runs, and the warnings so far. One whose runs share no item is left out."""
    pairs = {name: pair for name, (first, second, _) in tasks.items() if (pair := on_shared_items(first, second))}
    found = {}
    for name, judgements in zip(pairs, compare_tasks([pair[:2] for pair in pairs.values()]), strict=True):
        if not judgements:
            continue
        (first, second, warnings), (before, after, identical) = tasks[name], pairs[name]
        warnings = warnings + run_differences(first, second, before.items, identical)
        warnings += _warnings("Before", first, before) + _warnings("After", second, after)
        costs = {
            one.metric: cost_of(one, second.probe.metric(one.metric).higher_is_better) for one in after.costs(before)
        }
        slices, rows = by_slice(judgements), by_row(judgements, after)
        found[name] = TaskComparison(slices.pop(OVERALL), slices, costs, warnings, rows, title_of(second, after))
    return found


def _bare(records: list[Any]) -> dict[str, Any]:
    """Without what a later release adds to the same answers."""
    added = {name: empty for name, empty in _ADDED_LATER.items() if name in records[0].__struct_fields__}
    return {record.id: msgspec.structs.replace(record, **added) for record in records}


def _warnings(when: str, task: TaskRun, scores: Scores) -> list[str]:
    cautions = [caution for caution in cautions_of(scores) if caution.decisive or caution.code in _WORTH_A_WARNING]
    return [f"{when}: {sentence}" for sentence in (*task.corrections, *(caution.message for caution in cautions))]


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


def _rest_of(task: TaskComparison) -> dict[str, Any]:
    changes = {row: _judgement_dict(judgement) for row, judgement in task.shifts.items()}
    return {"changes": changes, "costs": _costs_dict(task.costs), "warnings": task.warnings}


def _costs_dict(costs: dict[str, Cost]) -> dict[str, Any]:
    return {name: _change_dict(cost.change) | {"worse": cost.worse} for name, cost in costs.items()}


moved.keep(__name__)
