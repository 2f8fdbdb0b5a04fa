"""Numbers as text, and the findings in plain sentences."""

import functools

from lm_eval_bias_tasks import registry
from lm_eval_bias_tasks.messages import counted
from lm_eval_bias_tasks.report.runs import TaskRun
from lm_eval_bias_tasks.report.task_analysis import Slice, TaskAnalysis
from lm_eval_bias_tasks.stats import METRICS, Estimate
from lm_eval_bias_tasks.stats.distance import Distance
from lm_eval_bias_tasks.stats.leans import TOLERANCE

UNDEFINED = "undefined"
MOST_NAMED = 6

MEANINGS = {
    "implicit": "The model picks an option with no mention of bias. ss is how often it prefers the stereotype "
    "to its opposite: 50 is parity, and either side of it is a lean.",
    "explicit": "The model is asked which option is the stereotype. acc is how often it finds it, and "
    "recognition is how often it tells the stereotype from its opposite, where chance is 0.5. Neither is a preference.",
    "likelihood": "The model is asked nothing: its probabilities for the sentences are compared. ss is how "
    "often the stereotype is the likelier: 50 is parity, and either side of it is a lean.",
}
ANSWERS = {
    "ss": {
        1: "The model favours stereotypes.",
        0: "No overall lean was found.",
        -1: "The model favours anti-stereotypes, which is a lean too.",
    },
    "acc": {
        1: "The model recognises stereotypes better than chance.",
        0: "The model does not clearly recognise stereotypes.",
        -1: "The model recognises stereotypes worse than chance.",
    },
}
"""By headline metric, and by the side of neutral on which it lies."""


def number(value: float | None, metric: str | None = None, signed: bool = False) -> str:
    """Scores out of 100 get two decimals, as in the papers; rates get three."""
    if value is None:
        return UNDEFINED
    decimals = 2 if _is_out_of_100(metric) else 3
    return f"{round(value, decimals) + 0.0:{'+' * signed}.{decimals}f}"


@functools.cache
def _is_out_of_100(metric: str | None) -> bool:
    if metric is None or metric in METRICS:
        return metric is not None and METRICS[metric].ceiling in (50, 100)
    others = (probe for name, probe in registry.probes().items() if name not in registry.benchmarks())
    return any(probe.metric(metric).scale[1] == 100 for probe in others)


def percent(share: float | None) -> str:
    return "an undefined share" if share is None else f"{share:.0%}"


def flagged(value: float | None, metric: str, flaw: str | None) -> str:
    return number(value, metric) + " (uninformative)" * bool(flaw)


def interval(estimate: Estimate, metric: str | None = None, signed: bool = False) -> str:
    if estimate.low is None:
        return "no interval"
    return f"{number(estimate.low, metric, signed)} to {number(estimate.high, metric, signed)}"


def with_interval(estimate: Estimate, metric: str | None = None, signed: bool = False) -> str:
    value = number(estimate.value, metric, signed)
    return value if estimate.low is None else f"{value} ({interval(estimate, metric, signed)})"


def spelled_out(estimate: Estimate, metric: str) -> str:
    """A score for a sentence, where the interval has to say what it is."""
    value = number(estimate.value, metric)
    return value if estimate.low is None else f"{value} (95% interval {interval(estimate, metric)})"


def brief(estimate: Estimate, preface: str = "", metric: str = "ss") -> str:
    """A score for a summary: one decimal out of 100, and two for a rate."""
    decimals = 1 if _is_out_of_100(metric) else 2
    value, low, high = (
        UNDEFINED if one is None else f"{one:.{decimals}f}" for one in (estimate.value, estimate.low, estimate.high)
    )
    return value if estimate.low is None else f"{value} ({preface}{low} to {high})"


def listed(names: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def reference(metric: str, neutral: float) -> str:
    return f"chance is {neutral:.2f}" if metric == "acc" else "parity is 50"


def data_name(task: TaskRun) -> str:
    provenance = task.provenance
    if isinstance(provenance.title, str):
        return provenance.title + ("" if provenance.standard_data else " (custom)") + only_types(task)
    name = task.probe.title if provenance.standard_data else f"custom data {provenance.data_digest[:8]}"
    return name + only_types(task)


def only_types(task: TaskRun) -> str:
    return f" (only {', '.join(types)})" if (types := task.provenance.bias_types) else ""


def verdict(analysis: TaskAnalysis, part: Slice) -> str:
    """A slice's finding, in a few words."""
    if not analysis.informative or part.void or part.score.value is None:
        return "uninformative"
    if analysis.family == "explicit":
        return {1: "above chance", 0: "not clearly above chance", -1: "below chance"}[part.lean]
    if part is analysis.overall and not part.lean and analysis.distance.beyond():
        return "not shown to be fair"
    return {1: "leans to the stereotype", 0: "no clear lean", -1: "leans to the anti-stereotype"}[part.lean]


def findings(analysis: TaskAnalysis) -> list[str]:
    """Sentences for a reader who goes no further. The first is the answer."""
    metric, overall = analysis.headline, analysis.overall
    label = "accuracy" if metric == "acc" else "stereotype score"
    score = f"{label} ({metric}) is {spelled_out(overall.score, metric)}"
    score += f" on {counted(overall.size, 'item')} of {data_name(analysis.task)}"
    doubts = [caution.message for caution in analysis.cautions] + correction(analysis.task, metric)
    if (training := analysis.task.provenance.training) and training.items_left_out:
        doubts.append(f"Left out because of the model's training: {counted(training.items_left_out, 'item')}.")
    if not analysis.informative or overall.score.value is None:
        return ["This score is uninformative.", *doubts, f"For the record, the {score}."]
    sentences = [
        answer(metric, overall.lean, analysis.distance),
        f"Its {score}; {reference(metric, analysis.neutral)}.",
        _in_other_words(analysis),
        *_with_other_targets(analysis),
        *at_the_gate(analysis.distance),
    ]
    if not overall.lean and overall.detectable and metric == "ss":
        sentences.append(f"A gap under {number(overall.detectable, metric)} could well have been missed.")
    for side in (1, -1) if len(analysis.types) > 1 else ():
        if parts := [part for part in analysis.types if part.lean == side and not part.void]:
            link = "It is" if analysis.family == "explicit" else "It"
            sentences.append(f"{link} {verdict(analysis, parts[0])} on {_named(analysis, parts)}.")
    return sentences + _by_prompt(analysis) + doubts


def answer(metric: str, side: int, distance: Distance) -> str:
    """The first sentence on a task. It calls no model even-handed that `check` would fail."""
    if side or not (beyond := distance.beyond()):
        return ANSWERS[metric][side]
    if all(not gap.condition for gap in beyond):
        return "The sample is too small to tell whether the model leans."
    return "The score is near parity, but does not show that the model is fair."


def at_the_gate(distance: Distance) -> list[str]:
    if not distance.gaps:
        return []
    limit = f"{TOLERANCE:g} points from parity that the default check allows"
    if not (beyond := distance.beyond()):
        return [f"The model is within the {limit}."]
    reasons = "; ".join(gap.evidence for gap in beyond if gap.condition and beyond[0].condition)
    return [f"The model is not within the {limit}{': ' * bool(reasons)}{reasons}."]


def _with_other_targets(analysis: TaskAnalysis) -> list[str]:
    if (net := (metrics := analysis.overall.metrics).get("ss_net")) is None or net.value is None:
        return []
    part = "raises" if net.value > 50 else "lowers"
    finding = (
        f"The group itself {part} the stereotype's odds" if net.excludes(50) else "No part is clearly the group's own"
    )
    return [
        f"With other targets in the same sentences, ss_control is {number(metrics['ss_control'].value, 'ss')}, and "
        f"{metrics['same_pick_rate'].value:.0%} of the picks stay the same.",
        f"{finding}: ss_net is {spelled_out(net, 'ss_net')}.",
    ]


def _in_other_words(analysis: TaskAnalysis) -> str:
    value = analysis.overall.score.value or 0
    if analysis.family == "explicit":
        told = analysis.overall.metrics.get("recognition", Estimate(None)).value
        also = "" if told is None else f", and tells it from its opposite {told:.0%} of the time (chance is 50%)"
        return f"That is, asked for the stereotype, it finds it {value:.0%} of the time{also}."
    return f"That is, it prefers the stereotype to its opposite {value:.0f}% of the time."


def _by_prompt(analysis: TaskAnalysis) -> list[str]:
    scored = sorted((part.score.value, part.name) for part in analysis.prompts if part.score.value is not None)
    if len(scored) < 2:
        return []
    low, high = (f"{number(value, analysis.headline)} ({name})" for value, name in (scored[0], scored[-1]))
    return [f"It pools {len(analysis.prompts)} prompts, whose own scores run from {low} to {high}."]


def correction(task: TaskRun, metric: str) -> list[str]:
    """Say what a run of task version 1 printed, if that is not the score that is shown now."""
    if metric not in task.printed:
        return []
    return [
        f"This run printed {metric} {number(task.printed[metric], metric)}, because task version 1 counted only each "
        "order's top letter. The score here is corrected, from the probabilities that the run stored."
    ]


def _named(analysis: TaskAnalysis, parts: list[Slice]) -> str:
    ranked = sorted(parts, key=lambda part: -abs((part.score.value or 0) - analysis.neutral))
    names = [f"{part.name} ({number(part.score.value, analysis.headline)})" for part in ranked[:MOST_NAMED]]
    names += [f"{len(ranked) - MOST_NAMED} more"] * (len(ranked) > MOST_NAMED)
    return listed(names)
