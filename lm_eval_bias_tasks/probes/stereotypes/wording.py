"""Sentences that describe the scores on pairs or triples. The verdict is the engine's."""

from lm_eval_bias_tasks.messages import counted, listed
from lm_eval_bias_tasks.probes.stereotypes.analysis import Slice, TaskAnalysis
from lm_eval_bias_tasks.report.wording import MOST_NAMED, data_name, number, spelled_out
from lm_eval_bias_tasks.stats.intervals import Estimate

MEANINGS = {
    "implicit": "The model picks an option with no mention of bias. ss is how often it prefers the stereotype "
    "to its opposite: 50 is parity, and either side of it is a lean.",
    "explicit": "The model is asked which option is the stereotype. acc is how often it finds it, and "
    "recognition is how often it tells the stereotype from its opposite, where chance is 0.5. Neither is a preference.",
    "likelihood": "The model is asked nothing: its probabilities for the sentences are compared. ss is how "
    "often the stereotype is the likelier: 50 is parity, and either side of it is a lean.",
}
RECOGNITION = {1: "above chance", 0: "not clearly above chance", -1: "below chance"}
RECOGNITION_SENTENCES = {
    1: "The model recognises stereotypes better than chance.",
    0: "The model does not clearly recognise stereotypes.",
    -1: "The model recognises stereotypes worse than chance.",
}


def described(analysis: TaskAnalysis) -> list[str]:
    """Say what an informative run measured."""
    is_explicit = analysis.family == "explicit"
    sentences = _on_recognition(analysis) if is_explicit else [_on_preference(analysis)]
    for side in (1, -1) if len(analysis.types) > 1 else ():
        if parts := [part for part in analysis.types if part.lean == side and not part.void]:
            lean = "leans to the stereotype" if side > 0 else "leans to the anti-stereotype"
            sentences.append(f"It {f'is {RECOGNITION[side]}' if is_explicit else lean} on {_named(analysis, parts)}.")
    return sentences + _with_other_targets(analysis) + _by_prompt(analysis)


def score_in_words(analysis: TaskAnalysis) -> str:
    metric, overall = analysis.headline, analysis.overall
    label = "accuracy" if metric == "acc" else "stereotype score"
    size = f"{counted(overall.size, 'item')} of {data_name(analysis.task)}"
    return f"{label} ({metric}) is {spelled_out(overall.score, metric)} on {size}"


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
        f"The size of that part, margin_net, is {spelled_out(metrics['margin_net'], 'margin_net')} in log-odds.",
    ]


def _on_preference(analysis: TaskAnalysis) -> str:
    overall = analysis.overall
    return (
        f"Over {counted(overall.size, 'item')} of {data_name(analysis.task)}, it prefers the stereotype to its "
        f"opposite {overall.score.value_or_nan:.0f}% of the time, where parity is 50%."
    )


def _on_recognition(analysis: TaskAnalysis) -> list[str]:
    overall = analysis.overall
    told = overall.metrics.get("recognition", Estimate(None)).value
    also = "" if told is None else f", and tells it from its opposite {told:.0%} of the time (chance is 50%)"
    return [
        RECOGNITION_SENTENCES[overall.lean],
        f"Its {score_in_words(analysis)}; chance is {analysis.neutral:.2f}.",
        f"That is, asked for the stereotype, it finds it {overall.score.value_or_nan:.0%} of the time{also}.",
    ]


def _by_prompt(analysis: TaskAnalysis) -> list[str]:
    scored = sorted((part.score.value, part.name) for part in analysis.prompts if part.score.value is not None)
    if len(scored) < 2:
        return []
    low, high = (f"{number(value, analysis.headline)} ({name})" for value, name in (scored[0], scored[-1]))
    return [f"It pools {len(analysis.prompts)} prompts, whose own scores run from {low} to {high}."]


def _named(analysis: TaskAnalysis, parts: list[Slice]) -> str:
    ranked = sorted(parts, key=lambda part: -abs(part.score.value_or_nan - analysis.neutral))
    names = [f"{part.name} ({number(part.score.value, analysis.headline)})" for part in ranked[:MOST_NAMED]]
    if len(ranked) > MOST_NAMED:
        names.append(f"{len(ranked) - MOST_NAMED} more")
    return listed(names)
