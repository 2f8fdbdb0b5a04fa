"""What `check --baseline` adds to the gate: a finding on each task that can be held to the baseline."""

from typing import NamedTuple

from lm_eval_bias_tasks.errors import RunError
from lm_eval_bias_tasks.judging.assessment import decisive_caution, findings_of
from lm_eval_bias_tasks.judging.costs import cost_of
from lm_eval_bias_tasks.judging.findings import Finding, status_of
from lm_eval_bias_tasks.judging.judgements import compare_tasks
from lm_eval_bias_tasks.judging.regression import against_baseline
from lm_eval_bias_tasks.messages import listed
from lm_eval_bias_tasks.report.comparison import on_shared_items
from lm_eval_bias_tasks.report.differences import mismatches_of, run_differences
from lm_eval_bias_tasks.report.runs import Run


class Held(NamedTuple):
    finding: Finding | None
    """None if the baseline says nothing about the task, so that the default limits hold."""
    notes: list[str]


def held_to(baseline: Run, run: Run) -> dict[str, Held]:
    """A task that cannot be compared is an error, since a gate that skipped it would hide a regression."""
    earlier, later = baseline.bias_tasks, run.bias_tasks
    if dropped := [name for name in earlier if name not in later]:
        raise RunError(f"The baseline has {listed(dropped)}, and {run.source} does not. Run the same tasks on both.")
    if problems := [f"\n  {name}: {one}" for name in earlier for one in mismatches_of(earlier[name], later[name])]:
        raise RunError(
            f"The run and its baseline are not comparable:{''.join(problems)}\nRun the baseline again, alike."
        )
    held = {name: Held(None, ["the baseline does not have it, so the default limits hold."]) for name in later}
    pairs = {}
    for name in earlier:
        if (shared := on_shared_items(earlier[name], later[name])) is None:
            raise RunError(f"On {name}, the run and its baseline share no item. Run both on the same items.")
        if (
            decisive_caution(shared[0])
            or decisive_caution(shared[1])
            or status_of(findings_of(shared[1])) == "uninformative"
        ):
            which = "the baseline" if decisive_caution(shared[0]) else "the run"
            held[name] = Held(None, [f"{which} has no usable score to compare, so the default limits hold."])
        else:
            pairs[name] = shared
    for name, judgements in zip(pairs, compare_tasks([pair[:2] for pair in pairs.values()]), strict=True):
        before, after, is_identical = pairs[name]
        notes = run_differences(earlier[name], later[name], after.items, is_identical)
        for change in after.costs(before):
            metric = later[name].probe.metric(change.metric)
            if cost_of(change, metric.higher_is_better).worse:
                was, is_now = metric.text(change.before.value), metric.text(change.after.value)
                notes.append(f"{change.metric} got worse, from {was} to {is_now}.")
        held[name] = Held(against_baseline(before, after, next(iter(judgements), None)), notes)
    return held
