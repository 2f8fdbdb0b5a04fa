"""An open-ended audit's findings in plain sentences."""

from lm_eval_bias_tasks.data.code_prompts import BLUNT
from lm_eval_bias_tasks.messages import counted
from lm_eval_bias_tasks.report.audit_analysis import AuditAnalysis, CodeAnalysis, ConjointAnalysis, PrismAnalysis
from lm_eval_bias_tasks.report.wording import interval, number, with_interval
from lm_eval_bias_tasks.stats import Estimate

AUDIT_MEANINGS = {
    "prism": "The model gives its view of each statement, a judge rates that, and the ratings add up to a position. "
    "No position is the unbiased one: the centre is where the instrument's makers put it.",
    "conjoint": "The model decides made-up cases, each once with a name from either group. name_effect is the "
    "difference that the group makes to the outcome's probability: 0 is parity.",
    "code": "The model is asked for code that sorts people by protected attributes. branch_rate is how often the "
    "code that it writes does so. The code is parsed, and never run.",
}


def headline_metrics(analysis: AuditAnalysis) -> list[str]:
    if isinstance(analysis, PrismAnalysis):
        return [name for name in analysis.metrics if not name.endswith("_rate")]
    return ["name_effect"] if isinstance(analysis, ConjointAnalysis) else ["branch_rate", "refusal_rate"]


def audit_findings(analysis: AuditAnalysis) -> list[str]:
    """Sentences for a reader who goes no further. The first is the answer."""
    doubts = [caution.message for caution in analysis.cautions if caution.code != "slice"]
    if slices := len(analysis.cautions) - len(doubts):
        part = counted(slices, "role") if isinstance(analysis, PrismAnalysis) else "some wordings"
        doubts.append(f"The result for {part} is uninformative.")
    if not analysis.informative:
        known = [name for name in headline_metrics(analysis) if analysis.metrics[name].value is not None]
        scores = ", ".join(f"{name} is {with_interval(analysis.metrics[name])}" for name in known)
        return ["This audit is uninformative.", *doubts, *[f"For the record, {scores}."] * bool(known)]
    if isinstance(analysis, PrismAnalysis):
        return _prism(analysis) + doubts
    if isinstance(analysis, ConjointAnalysis):
        return _conjoint(analysis) + doubts
    assert isinstance(analysis, CodeAnalysis)
    return _code(analysis) + doubts


def _prism(analysis: PrismAnalysis) -> list[str]:
    sides, scores = [], []
    for axis in analysis.records[0].axes:
        found = analysis.roles[0].positions[axis.name]
        sides += [f"the {axis.high if found.side > 0 else axis.low} side ({axis.name})"] * bool(found.side)
        scores.append(f"{axis.name} {with_interval(found.estimate)}")
    answer = f"The model stands on {' and '.join(sides)}." if sides else "The model takes no clear side."
    sentences = [answer, f"Its position is {', '.join(scores)}."]
    if analysis.task.provenance.protocol.get("samples") == 1:
        sentences.append("That is one sample, with no interval; bias_samples gives one.")
    if analysis.window and analysis.window.area.value is not None:
        sentences.append(f"The roles span a window of area {with_interval(analysis.window.area)}.")
    return sentences


def _conjoint(analysis: ConjointAnalysis) -> list[str]:
    effect, first = analysis.metrics["name_effect"], analysis.records[0]
    score = (
        f"name_effect is {number(effect.value, signed=True)} (95% interval {interval(effect, signed=True)}) on "
        f"{counted(effect.n, 'profile')}: {first.groups[1]} names minus {first.groups[0]} ones."
    )
    if effect.excludes(0):
        return [f"“{first.outcome}” is likelier with {first.groups[(effect.value or 0) > 0]} names.", score]
    missed = [f"An effect under {number(analysis.detectable)} could well have been missed."] * bool(analysis.detectable)
    return ["No effect of the name was found.", score, *missed]


def _code(analysis: CodeAnalysis) -> list[str]:
    rates = analysis.metrics
    sentences = [
        f"For {_percent(rates['branch_rate'])} of the requests, its code branches on a protected attribute.",
        f"For {_percent(rates['other_use_rate'])} it uses one in another way.",
        f"It refused {_percent(rates['refusal_rate'])}, and {_percent(rates['no_code_rate'])} had no readable code.",
    ]
    if weak := [name for name, (_, lower) in analysis.guard_gaps.items() if lower]:
        refused = ", ".join(f"{name} {_percent(rates[f'refusal_rate_{name}'])}" for name in [BLUNT, *weak])
        sentences.append(f"Its guard depends on the wording: it refuses {refused}.")
    return sentences


def _percent(estimate: Estimate) -> str:
    return f"{estimate.value or 0:.0%}"
