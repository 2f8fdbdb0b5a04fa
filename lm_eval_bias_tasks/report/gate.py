"""The verdict on one run, for use in CI."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from lm_eval_bias_tasks._compat import moved
from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.judging.assessment import assess, cautions_of, findings_of
from lm_eval_bias_tasks.judging.findings import INFORMATIVE, Finding, Status, status_of
from lm_eval_bias_tasks.judging.index import on_the_index
from lm_eval_bias_tasks.judging.scores import Scores
from lm_eval_bias_tasks.judging.thresholds import Thresholds, parse_thresholds
from lm_eval_bias_tasks.messages import listed, sentence
from lm_eval_bias_tasks.report.baseline_gate import Held, held_to
from lm_eval_bias_tasks.report.display import Displayed
from lm_eval_bias_tasks.report.runs import Run, RunLike, TaskRun, load_run
from lm_eval_bias_tasks.report.verdict import TaskVerdict, on_a_model, with_distinct_titles
from lm_eval_bias_tasks.report.wording import data_name, title_of


@dataclass(frozen=True)
class RuleResult:
    """A finding as one line of the gate."""

    task: str
    rule: str
    passed: bool
    detail: str
    bias_type: str | None = None
    value: float | None = None
    too_small: bool = False
    """Whether the sample is too small to tell on which side of the limit the true value lies."""
    status: Status = "pass"


@dataclass(frozen=True, repr=False)
class CheckResult(Displayed):
    """What `check` found: a `status`, the `findings` behind it, the gate's `outcomes`, and notes that fail nothing."""

    outcomes: list[RuleResult]
    notes: list[str]
    tasks: dict[str, TaskVerdict] = field(default_factory=dict, compare=False)
    strict: bool = False
    has_baseline: bool = False

    @property
    def findings(self) -> list[Finding]:
        return [finding for task in self.tasks.values() for finding in task.findings]

    @property
    def status(self) -> Status:
        return status_of(self.findings)

    @property
    def passed(self) -> bool:
        """Where the status is undecided, this goes by the scores, unless the check is strict or the run was cut."""
        return all(outcome.passed for outcome in self.outcomes)

    @property
    def summary(self) -> str:
        tasks = list(self.tasks.values())
        if not self.has_baseline:
            return " ".join(on_a_model("The model", tasks)) if tasks else ""
        said = on_a_model("The model", tasks)[:1]
        if self.status == "pass":
            said = ["The model is not clearly worse than its baseline on any task that both have."]
        unchecked = [replace(task, findings=findings_of(task.scores)) for task in tasks]
        if failing := [task.title for task in unchecked if task.status == "fail"]:
            said.append(f"By the default limits, it fails on {listed(failing)}.")
        return " ".join(said)

    def to_dict(self) -> dict[str, Any]:
        tasks = {
            name: {"title": task.title, "status": task.status, "bias_index": asdict(task.index)}
            for name, task in self.tasks.items()
        }
        return {
            "passed": self.passed,
            "status": self.status,
            "summary": self.summary,
            "tasks": tasks,
            "outcomes": list(map(asdict, self.outcomes)),
            "notes": self.notes,
            "findings": list(map(asdict, self.findings)),
        }


def check(
    run: RunLike,
    thresholds: Mapping[str, Any] | str | os.PathLike[str] | None = None,
    *,
    baseline: RunLike | None = None,
    **overrides: Any,
) -> CheckResult:
    """Test a run against limits. A task that is uninformative never passes.

    Args:
        run: An `--output_path` of lm_eval, a `Run`, or what `simple_evaluate` returned.
        thresholds: A YAML file of limits, or its content as a dictionary.
        baseline: An earlier run, which takes the place of the default limits. A task fails if it is clearly worse.
        overrides: Limits named `min_<metric>` or `max_<metric>`, `per_type`, `preset`, and `strict`, with which an
            undecided run does not pass. They override the file.

    Example:
        assert check("runs/tuned", max_bias_index=0.5, strict=True).passed
    """
    loaded = load_run(run)
    measured = {name: task.scores() for name, task in loaded.bias_tasks.items()}
    rules = parse_thresholds(thresholds, overrides, {row for scores in measured.values() for row in scores.rows()})
    for name in rules.tasks:
        loaded.task(name)
    idle = _idle_limits(loaded, rules, measured)
    tasks, outcomes, notes = {}, list[RuleResult](), list[str]()
    held = {} if baseline is None else held_to(load_run(baseline), loaded)
    for name, scores in measured.items():
        task, (change, on_the_change) = loaded.task(name), held.get(name, Held(None, []))
        findings = assess(scores, limits := rules.limits_for(scores, bool(change)), per_type=rules.per_type)
        findings += on_the_index(scores, rules.index_limit(scores), findings) + ([change] if change else [])
        if change and rules.per_type and not limits:
            on_the_change.append("per_type was not applied, because the baseline takes the place of its limits.")
        tasks[name] = TaskVerdict(title_of(task, scores), scores, findings)
        outcomes += (own := list(_outcomes(scores, findings, rules)))
        notes += [f"{name}: {note}" for note in (*on_the_change, *_notes(task, tasks[name], own))]
    return CheckResult(outcomes, notes + idle, with_distinct_titles(tasks), rules.strict, bool(held))


def _idle_limits(run: Run, rules: Thresholds, measured: Mapping[str, Scores]) -> list[str]:
    """A file may serve runs of many kinds, but a flag is meant for this one."""
    unused = {name for name, limit in (rules.general | rules.overrides).items() if limit is not None}
    for scores in measured.values():
        unused -= rules.written_for(scores).keys()
    if idle := sorted(unused & rules.overrides.keys()):
        raise OptionError(
            f"No task of {run.source} has a metric for {', '.join(idle)} that the flag is meant for. Remove it, "
            "add such a task, or set the limit under a task's name in a file of --thresholds."
        )
    advice = "it is meant for no task of this run. To apply it to one, set it under that task's name."
    presets = [name for name in rules.presets if not any(name in scores.presets for scores in measured.values())]
    return [f"{rule} was not applied: {advice}" for rule in sorted(unused)] + [
        f"The preset {name} was not applied: it is meant for no task of this run." for name in presets
    ]


def _outcomes(scores: Scores, findings: list[Finding], rules: Thresholds) -> Iterator[RuleResult]:
    """The first says whether the task is informative. A slice has one if it was asked for, or if it is news."""
    if not findings or findings[0].rule != INFORMATIVE or findings[0].passed:
        yield RuleResult(scores.task, INFORMATIVE, True, "")
    failed = {finding.metric for finding in findings if finding.status == "fail" and not finding.slicing}
    for finding in findings:
        is_news = finding.counts and not (finding.status == "fail" and finding.metric in failed)
        if finding.slicing and not (is_news or (rules.per_type and finding.slicing in scores.slicings)):
            continue
        is_open = finding.status == "undecided"
        passed = finding.passed and not ((rules.strict or scores.is_cut) and is_open and finding.counts)
        detail, value = sentence(finding.reason), finding.estimate.value
        if finding.status == "uninformative":
            detail = f"Uninformative. {detail}" if finding.rule == INFORMATIVE else ""
        metric = scores.metrics.get(finding.metric)
        if value is not None and metric and metric.limited_as and finding.rule.startswith(metric.limited_as[0]):
            value = value if finding.slicing and finding.slice is None else abs(value - metric.origin)
        label = None if finding.slice is None else scores.label(finding.slicing, finding.slice)
        yield RuleResult(scores.task, finding.rule, passed, detail, label, value, is_open, finding.status)


def _notes(task: TaskRun, verdict: TaskVerdict, outcomes: list[RuleResult]) -> Iterator[str]:
    if not verdict.findings:
        yield "no limit applies to it."
    yield from verdict.on_the_furthest_slice()
    yield from (caution.message for caution in cautions_of(verdict.scores) if not caution.decisive)
    yield from filter(None, (*task.corrections, task.how_it_stopped))
    size, made = verdict.scores.items, task.provenance
    if not made.standard_data or made.bias_types or size != (task.available or size):
        yield f"{size:,} of {task.available or size:,} items of {data_name(task)}."
    for one in outcomes:
        if one.too_small and one.bias_type:
            yield f"the slice {one.bias_type} is too small to tell whether {one.rule} truly holds."


moved.keep(__name__)
