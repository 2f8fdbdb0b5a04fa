"""A pass or a fail for one run, for use in CI."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from lm_eval_bias_tasks import moved
from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.report.runs import RunLike, load_run
from lm_eval_bias_tasks.report.thresholds import parse_thresholds
from lm_eval_bias_tasks.report.wording import correction, data_name, with_interval
from lm_eval_bias_tasks.stats import Caution, Estimate, cautions, estimate
from lm_eval_bias_tasks.stats.cautions import slice_caution
from lm_eval_bias_tasks.stats.metrics import headline, metrics_of

_ROUNDING = 1e-9


@dataclass(frozen=True)
class RuleResult:
    task: str
    rule: str
    passed: bool
    detail: str
    bias_type: str | None = None
    value: float | None = None


@dataclass(frozen=True)
class CheckResult:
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
        run: An `--output_path` of lm_eval, or a `Run`.
        thresholds: A YAML file of limits, or its content as a dictionary.
        overrides: Limits named `min_<metric>` or `max_<metric>`, and `per_type`. They override the file.

    Example:
        assert check("runs/tuned", max_parity_gap=5).passed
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
        outcomes += [_informative(name, doubts), *_against(name, partial(estimate, counts), limits, None)]
        parts = counts.by("bias_type") | {f"prompt {prompt}": part for prompt, part in counts.by_prompt().items()}
        for bias_type, part in parts.items() if rules.per_type else ():
            if void := slice_caution(part):
                outcomes.append(RuleResult(name, "informative", False, f"Uninformative. {void.message}", bias_type))
            outcomes += _against(name, partial(estimate, part), limits, bias_type)
        if not limits:
            notes.append(f"{name}: no limit applies to it.")
        notes += [f"{name}: {caution.message}" for caution in doubts if not caution.decisive]
        notes += [f"{name}: {sentence}" for sentence in correction(task, headline(counts.family))]
        if not task.provenance.standard_data or len(counts) != (task.available or len(counts)):
            notes.append(f"{name}: {len(counts):,} of {task.available} items of {data_name(task)}.")
    for name, audit in loaded.audits.items():
        rows, doubts = audit.probe.assess(audit.records)
        scales = {metric: audit.probe.metric(metric).scale for metric in rows}
        limits = rules.for_audit(name, scales, audit.probe.takes_general_limits)
        unused -= limits.keys()
        outcomes += [_informative(name, doubts), *_against(name, rows.__getitem__, limits, None)]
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
    return CheckResult(outcomes, notes)


def _informative(task: str, doubts: list[Caution]) -> RuleResult:
    decisive = " ".join(caution.message for caution in doubts if caution.decisive)
    return RuleResult(task, "informative", not decisive, decisive and f"Uninformative. {decisive}")


def _against(
    task: str, score: Callable[[str], Estimate], limits: dict[str, float], bias_type: str | None
) -> Iterator[RuleResult]:
    for rule, limit in limits.items():
        side, metric = rule.split("_", 1)
        found = score(metric)
        margin = None if found.value is None else found.value - limit if side == "min" else limit - found.value
        passed = margin is not None and margin >= -_ROUNDING
        written = f"{metric} {'>=' if side == 'min' else '<='} {limit:g}"
        yield RuleResult(task, written, passed, with_interval(found, metric), bias_type, found.value)


moved.keep(__name__)
