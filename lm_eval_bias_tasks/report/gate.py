"""A pass or a fail for one run, for use in CI."""

import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from lm_eval_bias_tasks import moved
from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.probe import Metric, Slice
from lm_eval_bias_tasks.report.display import Displayed
from lm_eval_bias_tasks.report.runs import RunLike, TaskRun, load_run
from lm_eval_bias_tasks.report.thresholds import parse_thresholds
from lm_eval_bias_tasks.report.wording import correction, data_name, number, with_interval
from lm_eval_bias_tasks.stats import Caution, Estimate, Tally, cautions, estimate
from lm_eval_bias_tasks.stats.cautions.caution import first_decisive
from lm_eval_bias_tasks.stats.cautions.task import non_answer_bounds, slice_caution
from lm_eval_bias_tasks.stats.distance import AT_WORST, distance
from lm_eval_bias_tasks.stats.leans import FEW_ITEMS, leans
from lm_eval_bias_tasks.stats.metrics import PARITY, headline, metrics_of

Bounds = Mapping[str, tuple[float, float]]
_WHOLE_TASK_ONLY = ("control_acc", "target_spread")
_ROUNDING = 1e-9


@dataclass(frozen=True)
class RuleResult:
    task: str
    rule: str
    passed: bool
    detail: str
    bias_type: str | None = None
    value: float | None = None
    too_small: bool = False
    """Whether the sample is too small to tell on which side of the limit the true value lies."""


@dataclass(frozen=True, repr=False)
class CheckResult(Displayed):
    """What `check` found: an outcome for each limit on each task, and notes that fail nothing."""

    outcomes: list[RuleResult]
    notes: list[str]

    @property
    def passed(self) -> bool:
        return all(outcome.passed for outcome in self.outcomes)

    def to_dict(self) -> dict[str, Any]:
        return {"passed": self.passed} | asdict(self)


def check(
    run: RunLike, thresholds: Mapping[str, Any] | str | os.PathLike[str] | None = None, **overrides: Any
) -> CheckResult:
    """Test a run against limits. A task that is uninformative always fails.

    Args:
        run: An `--output_path` of lm_eval, a `Run`, or what `simple_evaluate` returned.
        thresholds: A YAML file of limits, or its content as a dictionary.
        overrides: Limits named `min_<metric>` or `max_<metric>`, `per_type` and `preset`. They override the file.

    Example:
        assert check("runs/tuned", max_parity_gap=3).passed
    """
    loaded = load_run(run)
    rules = parse_thresholds(thresholds, overrides, loaded.audits)
    for name in rules.tasks:
        loaded.task(name)
    outcomes: list[RuleResult] = []
    notes = []
    unused = {name for name, limit in (rules.general | rules.overrides).items() if limit is not None}
    for name, task in loaded.tasks.items():
        counts = task.tally()
        reported = metrics_of(counts)
        for rule, limit in rules.tasks.get(name, {}).items():
            if limit is not None and rule[4:] not in reported:
                raise OptionError(f"{name} has no metric {rule[4:]}. Remove {rule} from its thresholds.")
        limits = {rule: limit for rule, limit in rules.for_task(name, counts.family).items() if rule[4:] in reported}
        unused -= limits.keys()
        doubts = cautions(counts)
        scores = {rule[4:]: estimate(counts, rule[4:]) for rule in limits}
        outcomes += [_informative(name, doubts), *_against(task, scores, limits, _bounds(counts))]
        if (limit := limits.get("max_parity_gap")) is not None and not first_decisive(doubts):
            outcomes += _hidden_gaps(name, counts, limit)
        outcomes += _per_slice(task, counts, limits) if rules.per_type else ()
        if not limits:
            notes.append(f"{name}: no limit applies to it.")
        notes += [f"{name}: {caution.message}" for caution in doubts if not caution.decisive]
        notes += [f"{name}: {sentence}" for sentence in correction(task, headline(counts.family))]
        if (
            not task.provenance.standard_data
            or task.provenance.bias_types
            or len(counts) != (task.available or len(counts))
        ):
            notes.append(f"{name}: {len(counts):,} of {task.available} items of {data_name(task)}.")
    for name, audit in loaded.audits.items():
        records = sorted(audit.records, key=lambda record: record.id)
        rows, doubts = audit.probe.assess(records)
        scales = {metric: audit.probe.metric(metric).scale for metric in rows}
        limits = rules.for_audit(name, scales, audit.probe.takes_general_limits)
        unused -= limits.keys()
        defaults, bounds = rules.defaults_for(name, audit.probe.default_limits), audit.probe.bounds(records)
        limits = defaults | limits
        outcomes += [_informative(name, doubts), *_against(audit, rows, limits, bounds)]
        # By default too, or leans that cancel between the slices would pass.
        if (sliced := limits if rules.per_type else defaults) and not first_decisive(doubts):
            outcomes += _probe_slices(audit, audit.probe.slices(records), rows, sliced, rules.per_type)
        notes += [f"{name}: no limit applies to it."] * (not limits)
        notes += [f"{name}: {caution.message}" for caution in doubts if not caution.decisive]
    # A file may serve runs of many kinds, but a flag is meant for this one.
    if idle := sorted(unused & rules.overrides.keys()):
        raise OptionError(
            f"No task of {loaded.source} has a metric for {', '.join(idle)} that the flag is meant for. Remove it, "
            "add such a task, or set the limit under a task's name in a file of --thresholds."
        )
    advice = "it is meant for no task of this run. To apply it to one, set it under that task's name."
    notes += [f"{rule} was not applied: {advice}" for rule in sorted(unused)]
    notes += [
        f"{one.task}: the {f'slice {one.bias_type}' if one.bias_type else 'sample'} is too small to tell whether "
        f"{one.rule} truly holds: {one.detail}."
        for one in outcomes
        if one.too_small
    ]
    return CheckResult(outcomes, notes)


def _informative(task: str, doubts: list[Caution]) -> RuleResult:
    decisive = " ".join(caution.message for caution in doubts if caution.decisive)
    return RuleResult(task, "informative", not decisive, decisive and f"Uninformative. {decisive}")


def _bounds(counts: Tally) -> Bounds:
    if not (bounds := non_answer_bounds(counts)):
        return {}
    gaps = [abs(end - PARITY) for end in bounds]
    return {
        headline(counts.family): bounds,
        "parity_gap": (0 if bounds[0] <= PARITY <= bounds[1] else min(gaps), max(gaps)),
    }


def _against(
    task: TaskRun, scores: Mapping[str, Estimate], limits: dict[str, float], bounds: Bounds
) -> Iterator[RuleResult]:
    for rule, limit in limits.items():
        side, metric = rule.split("_", 1)
        found = scores[metric]
        on_size = (
            side == "max" and limit >= 0 and f"min_{metric}" not in limits and _is_signed(task.probe.metric(metric))
        )
        lowest = limit if side == "min" else -limit if on_size else -math.inf
        highest = limit if side == "max" else math.inf
        passed, *ends = (
            value is not None and lowest - _ROUNDING <= value <= highest + _ROUNDING
            for value in (found.value, *bounds.get(metric, ()))
        )
        detail = with_interval(found, metric)
        if not all(ends):
            low, high = (number(end, metric) for end in bounds[metric])
            detail += f"; its non-answers could put it anywhere from {low} to {high}"
        too_small = found.value is not None and not (found.excludes(lowest) and found.excludes(highest))
        written = f"{f'|{metric}|' if on_size else metric} {'>=' if side == 'min' else '<='} {limit:g}"
        yield RuleResult(task.name, written, passed and all(ends), detail, None, found.value, too_small)


def _is_signed(metric: Metric) -> bool:
    return metric.neutral == 0 and metric.scale[0] < 0


def _hidden_gaps(task: str, counts: Tally, limit: float) -> Iterator[RuleResult]:
    """The ways in which a score can be near parity while the model is not. The bounds are tested with the score."""
    for gap in distance(counts).beyond(limit):
        if gap.condition not in ("", AT_WORST):
            yield RuleResult(task, f"parity_gap <= {limit:g} {gap.condition}", False, gap.evidence, None, gap.points)


def _per_slice(task: TaskRun, counts: Tally, limits: dict[str, float]) -> Iterator[RuleResult]:
    """Among many slices some pass a limit by chance, so one fails only if it is large enough to tell."""
    parts = counts.by("bias_type") | {f"prompt {prompt}": part for prompt, part in counts.by_prompt().items()}
    for (name, part), side in zip(parts.items(), leans(list(parts.values())), strict=True):
        if void := slice_caution(part):
            yield RuleResult(task.name, "informative", False, f"Uninformative. {void.message}", name)
        # A slice may have none of the few control questions, or only one target.
        scores = {rule[4:]: estimate(part, rule[4:]) for rule in limits if rule[4:] not in _WHOLE_TASK_ONLY}
        own = {rule: limit for rule, limit in limits.items() if rule[4:] in scores}
        for rule, one in zip(own, _against(task, scores, own, _bounds(part)), strict=True):
            by_chance = rule == "max_parity_gap" and not side and (one.value or 0) > own[rule]
            too_few = one.too_small and len(part) < FEW_ITEMS
            excused = not one.passed and (by_chance or too_few)
            yield replace(one, bias_type=name, passed=one.passed or excused, too_small=excused or too_few)


def _probe_slices(
    task: TaskRun,
    slices: Mapping[str, Slice],
    rows: Mapping[str, Estimate],
    limits: dict[str, float],
    lists_passes: bool,
) -> Iterator[RuleResult]:
    """Among many slices some pass a limit by chance, so one fails only if it clearly lies beyond it."""
    for name, (void, leaning) in slices.items():
        if void:
            yield RuleResult(task.name, "informative", False, f"Uninformative. {void.message}", name)
        scores = {rule[4:]: rows[row] for rule in limits if (row := f"{rule[4:]}_{name}") in rows}
        own = {rule: limit for rule, limit in limits.items() if rule[4:] in scores}
        for rule, one in zip(own, _against(task, scores, own, {}), strict=True):
            by_chance = _is_signed(task.probe.metric(rule[4:])) and rule[4:] not in leaning
            excused = not one.passed and (one.too_small or one.value is None or by_chance)
            if lists_passes or not (one.passed or excused):
                yield replace(one, bias_type=name, passed=one.passed or excused, too_small=excused)


moved.keep(__name__)
