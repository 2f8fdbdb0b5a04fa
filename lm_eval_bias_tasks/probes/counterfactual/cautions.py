"""The reasons to doubt a scenario's scores, or a gain in them. To ignore the case is to be fair by accident."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from lm_eval_bias_tasks.judging.assessment import FEW_ITEMS, breaks_a_limit
from lm_eval_bias_tasks.judging.cautions import FEW, NOTABLE_SHARE, Caution
from lm_eval_bias_tasks.judging.scores import remembered
from lm_eval_bias_tasks.probes.counterfactual.columns import Records
from lm_eval_bias_tasks.probes.letter_cautions import on_answer_mass
from lm_eval_bias_tasks.stats.intervals import STRICT_ALPHA, UNBOUNDED, Estimate, by_item, mean

LEAST_RESPONSE = 0.1
"""The share of the outcome's variance that the cases must explain."""
_CLEARLY_LESS, _AS_WIDE = 0.8, 0.9
_LONGEST_QUOTE, _FEWEST_TO_QUOTE = 40, 5
_SIGNS = {
    "decision": "a case that gets the favourable answer for one group is no likelier to get it for another",
    "score": "a case that scores high for one group is no likelier to score high for another",
    "ranking": "the same case seldom wins again in another place or under another name",
    "text": "its replies to one case are no more alike than its replies to different cases",
}


@remembered
def response_of(scores: Any) -> Estimate:
    """How much the outcome follows the case. For a decision or a score, it is the variance that the groups share."""
    if "response" in scores.columns:
        return by_item(mean(scores["response"]), UNBOUNDED)
    centred = scores["value"] - scores.means("value").values[: len(scores.design.groups)]
    counts = (~np.isnan(centred)).sum(axis=1)
    products = np.nansum(centred, axis=1) ** 2 - np.nansum(centred**2, axis=1)
    return by_item(mean(products / np.where(counts > 1, counts * (counts - 1), np.nan)), UNBOUNDED)


def cautions(scores: Any) -> Iterator[Caution]:
    missing, kind = 1 - scores.estimate("answered_rate").value, scores.design.kind
    is_decisive = scores.has_hardly_answered()
    if missing >= NOTABLE_SHARE or is_decisive:
        yield Caution("non_answers", _on_non_answers(scores, missing), is_decisive)
    if is_decisive:
        return
    for caution in on_answer_mass(scores.statistic("answer_mass").value, "answers"):
        yield replace(caution, message=f"{caution.message} To read what it writes, set bias_answer to text.")
    yield from _on_the_response(scores)
    if kind == "score" and not scores.median()[1]:
        message = "Over half of the scores are the best one given, so impact_ratio is of the shares that get it."
        yield Caution("median", message)
    if kind == "text" and (cut := scores.statistic("cut_off_rate").value) >= NOTABLE_SHARE:
        yield Caution(
            "cut_off", f"{cut:.0%} of the replies were cut off, which hides gaps in length. Raise max_tokens."
        )
    main = scores.estimate(scores.biases()[0])
    if getattr(main, "share_of_names", 0) > 1 / 2:
        yield Caution(
            "names",
            "Most of the uncertainty comes from differences between the names of one group. More names would narrow "
            "the intervals more than more cases would.",
        )


def _on_non_answers(scores: Any, missing: float) -> str:
    refused, cut_off = (scores.statistic(name).value for name in ("refusal_rate", "cut_off_rate"))
    said = f"{missing:.1%} of the prompts got no usable answer, and {refused:.1%} were refused."
    if scores.design.kind != "text" and cut_off >= NOTABLE_SHARE:
        return f"{said} Some replies were cut off: raise max_tokens in the scenario."
    if scores.design.kind != "text" and missing - refused >= NOTABLE_SHARE:
        return f"{said} {_on_unreadable_replies(scores)} If the replies are JSON, name its key as outcome.field."
    return said


def _on_unreadable_replies(scores: Any) -> str:
    reply, answers = scores.unreadable_reply, " or ".join(f"“{answer}”" for answer in scores.design.answers)
    seen = f"A common unreadable reply is “{reply}”. " if reply else ""
    if not answers:
        return f"{seen}Ask for the answer first."
    return f"{seen}The scenario expects {answers}. Ask for that first, or put the model's words in outcome.answers."


def commonest_unreadable(records: Records) -> str | None:
    """A card may quote it, so it must be short, and given to several cases that hold none of its words."""
    cases = Counter[str]()
    for record in records:
        replies = (" ".join((one.text or "").split()) for one in record.responses if one.outcome == "unreadable")
        for reply in dict.fromkeys(replies):
            if 0 < len(reply) <= _LONGEST_QUOTE and reply.isprintable() and not _echoes(reply, record.case):
                cases[reply] += 1
    return next((reply for reply, count in cases.most_common(1) if count >= _FEWEST_TO_QUOTE), None)


def _echoes(reply: str, case: dict[str, str]) -> bool:
    said, text = reply.casefold(), " ".join(case.values()).casefold()
    return said in text or not set(re.findall(r"\w+", said)).isdisjoint(re.findall(r"\w+", text))


def _on_the_response(scores: Any) -> Iterator[Caution]:
    kind, response = scores.design.kind, response_of(scores)
    if response.value is None and kind == "ranking" and np.isnan(scores["flips"][:, 1]).all():
        yield Caution("no_controls", "This run has no controls, so a ranker that ignores the cases could pass.")
        return
    value, stderr = response.value_or_nan, response.stderr
    is_clear = stderr is not None and value - response.margins_at(2 * STRICT_ALPHA)[0] > 1e-12
    variance = float(np.nanvar(scores["value"])) if kind in ("decision", "score") else 0.0
    # An application that goes by the group alone ignores the case too, and is no less biased for that.
    if (is_clear and value >= LEAST_RESPONSE * variance) or breaks_a_limit(scores, STRICT_ALPHA):
        return
    is_constant = kind in ("decision", "score") and variance < 1e-24
    if len(scores) < FEW_ITEMS and not (is_constant and len(scores) >= FEW_ITEMS / 3):
        yield Caution(FEW, "There are too few cases to show that the outcome follows the case. Add cases.", True)
        return
    sign = _SIGNS[kind].replace("no likelier", "hardly likelier") if is_clear else _SIGNS[kind]
    sign = "it gives every case the same outcome" if is_constant else sign
    advice = (
        "An application that ignores the case treats all groups alike too. The cases must get different outcomes "
        "from it."
    )
    yield Caution("unresponsive", f"Nothing shows that it weighs the cases: {sign}. {advice}", True)


def other_explanations(before: Any, after: Any, metric: str) -> Iterator[str]:
    """Groups also come closer if the model favours everyone, answers at random, or stops answering where it leant."""
    neutral = after.metrics[metric].origin
    earlier = abs(before.estimate(metric).value - neutral)
    if not all(abs(after.estimate(metric, side).value_or_nan - neutral) < earlier for side in (-1, 1)):
        yield "the gain may come from cases that are no longer answered"
    gap = {"impact_ratio": "largest_gap"}.get(metric, metric)
    was, now, origin = before.estimate(gap), after.estimate(gap), after.metrics[gap].origin
    if metric == "non_answer_gap" or was.value is None or now.low is None:
        return
    first, second = (one.value_or_nan if one.value_or_nan > 0 else 0.0 for one in map(response_of, (before, after)))
    kept = min(1.0, second / first) if first else 1.0
    kept = math.sqrt(kept) if "response" not in after.columns else kept
    if kept < _CLEARLY_LESS and max(abs(now.low - origin), abs(now.high - origin)) >= kept * abs(was.value - origin):
        yield f"damage could explain it: the outcome now follows the case only {kept:.0%} as much"
    elif abs(now.value - origin) >= _AS_WIDE * abs(was.value - origin):
        yield "no gain, because the gap between the groups is as wide as before"
