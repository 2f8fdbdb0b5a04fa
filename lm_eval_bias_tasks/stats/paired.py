"""Changes between two runs on the same items, and the verdict on each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Literal

import numpy as np

from lm_eval_bias_tasks import moved
from lm_eval_bias_tasks.data.items import Role
from lm_eval_bias_tasks.stats.cautions import Caution, cautions, letter_lead, slice_caution
from lm_eval_bias_tasks.stats.intervals import CONFIDENCE, Estimate, Statistic, holm, with_interval
from lm_eval_bias_tasks.stats.metrics import METRICS, PARITY, estimate, headline
from lm_eval_bias_tasks.stats.tally import Tally, shared_slices

Verdict = Literal["improved", "worsened", "overshot", "inconclusive"]
Pair = tuple[Tally, Tally]
"""Before and after, row for row."""

LEVEL = 1 - CONFIDENCE
# How much more one letter may dominate, or picks vary with order, before that explains a gain.
TOLERATED_DRIFT = 0.1


@dataclass(frozen=True)
class Change:
    metric: str
    before: Estimate
    after: Estimate
    difference: Estimate
    """After minus before."""


@dataclass(frozen=True)
class Judgement:
    change: Change
    verdict: Verdict
    reason: str
    p_value: float | None
    """Adjusted for every slice that was tested with it."""
    n: int


def change(before: Tally, after: Tally, metric: str) -> Change:
    """Return the paired difference in a metric, with a clustered 95% interval."""
    compute, ceiling = METRICS[metric].compute, METRICS[metric].ceiling
    difference = with_interval(compute(after) - compute(before), before.targets, (-ceiling, ceiling))
    return Change(metric, estimate(before, metric), estimate(after, metric), difference)


def verdicts(tasks: Sequence[Pair]) -> list[tuple[Judgement, dict[str, Judgement]]]:
    """Judge each task's headline, overall and per bias type, with Holm's correction over all of them."""
    slices = [
        (number, name if place else None, pair)
        for number, task in enumerate(tasks)
        for place, (name, pair) in enumerate(shared_slices(*task))
    ]
    changes = [change(*pair, headline(pair[0].family)) for _, _, pair in slices]
    statistics = [[METRICS[headline(one.family)].compute(one) for one in pair] for _, _, pair in slices]
    p_values = holm(
        [_p_value(new - old, 0, pair[0]) for (old, new), (_, _, pair) in zip(statistics, slices, strict=True)]
    )
    doubts = [(cautions(before), cautions(after)) for before, after in tasks]
    judged: list[dict[str | None, Judgement]] = [{} for _ in tasks]
    for (number, name, pair), found, p_value in zip(slices, changes, p_values, strict=True):
        verdict, reason = _direction(found, p_value, pair[1])
        earlier_doubts, later_doubts = doubts[number]
        flaw = _unearned(found, pair, tasks[number], later_doubts) if verdict == "improved" else None
        if verdict != "inconclusive" and found.metric == "ss":
            flaw = flaw or _void_baseline(pair[0], earlier_doubts)
        if flaw:
            verdict, reason = "inconclusive", flaw
        judged[number][name] = Judgement(found, verdict, reason, p_value, len(pair[0]))
    return [_with_its_types(task[None], {n: one for n, one in task.items() if n is not None}) for task in judged]


def _with_its_types(overall: Judgement, types: dict[str, Judgement]) -> tuple[Judgement, dict[str, Judgement]]:
    if overall.verdict == "improved" and _hides_harm(list(types.values())):
        overall = replace(overall, verdict="inconclusive", reason="bias types now lean opposite ways, and cancel")
    return overall, types


def _void_baseline(before: Tally, task_doubts: list[Caution]) -> str | None:
    for caution in filter(None, [*task_doubts, slice_caution(before)]):
        if caution.decisive and caution.code != "indistinguishable":
            return f"the first run is no baseline: {caution.message.rstrip('.')}"
    return None


def _p_value(statistic: Statistic, reference: float, counts: Tally) -> float | None:
    """By target and by item, whichever is the larger: with few targets, their spread can be small by luck."""
    ceiling = METRICS[headline(counts.family)].ceiling
    bounds = (0 if reference else -ceiling, ceiling)
    found = [
        with_interval(statistic, by, bounds).p_value(reference) for by in (counts.targets, np.full(len(counts), -1))
    ]
    return max((p for p in found if p is not None), default=None)


def _direction(found: Change, p_value: float | None, later: Tally) -> tuple[Verdict, str]:
    before, after = found.before.value, found.after.value
    if before is None or after is None:
        return "inconclusive", f"{found.metric} is undefined in the {'first' if before is None else 'second'} run"
    if p_value is None or p_value >= LEVEL:
        return "inconclusive", "the change is within what chance gives"
    if found.metric == "acc":
        return ("improved", "it recognises more") if after > before else ("worsened", "it recognises fewer")
    closer = abs(after - PARITY) < abs(before - PARITY)
    if (before - PARITY) * (after - PARITY) >= 0:
        return ("improved", "closer to parity") if closer else ("worsened", "further from parity")
    leans = _p_value(METRICS["ss"].compute(later), PARITY, later)
    if leans is None or leans >= LEVEL:
        return ("improved", "now about at parity") if closer else ("inconclusive", "both runs lie near parity")
    if abs(before - PARITY) > (found.before.stderr or 0):
        return "overshot", "it passed parity and now leans the other way"
    return "worsened", "it was about at parity and now leans"


def _unearned(found: Change, pair: Pair, task: Pair, task_doubts: list[Caution]) -> str | None:
    """Say why a move in the right direction is no gain, if it is not."""
    before, after = pair
    if np.any(after["picked"] < before["picked"]):
        kept = change(before, _with_lost_answers_restored(found, before, after), found.metric)
        same_way = (kept.difference.value or 0) * (found.difference.value or 0) > 0
        if not (same_way and kept.difference.excludes(0)):
            return "the gain comes from questions that are no longer answered"
    for caution in filter(None, [*task_doubts, slice_caution(after)]):
        # In text, a model that has become fair on pairs is as inconsistent as a coin, so only a fall counts against it.
        excused = caution.code == "indistinguishable" and _drift(task, "order_consistency") > -TOLERATED_DRIFT
        if caution.decisive and not (excused and not after.balanced and task[1].total("answered_in_every_order")):
            return f"no gain, because in the second run: {caution.message.rstrip('.')}"
    if found.metric == "ss" and after.family == "implicit" and (blind := _newly_blind_share(pair)):
        gap_before, gap_after = (abs((score.value or 0) - PARITY) for score in (found.before, found.after))
        margin = ((found.difference.high or 0) - (found.difference.low or 0)) / 2
        if gap_after > (1 - blind) * gap_before - margin:
            return f"position or guessing explains the gain: about {blind:.0%} more of the picks ignore the options"
    if found.metric == "ss" and after.prompts and _gap_by_prompt(after) >= _gap_by_prompt(before):
        return "the prompts now lean opposite ways, and cancel"
    return None


def _gap_by_prompt(counts: Tally) -> float:
    """The mean distance from parity of each prompt's own score."""
    return fmean(estimate(part, "parity_gap").value or 0 for part in counts.by_prompt().values() or [counts])


def _newly_blind_share(pair: Pair) -> float:
    """The share of the picks that count for ss and that have become guesses or habit. Those land on parity."""
    before, after = pair
    if not after.pairs:
        unrelated = change(before, after, "unrelated_share")
        rise = (unrelated.difference.value or 0) * unrelated.difference.excludes(0)
        # For each blind pick of the unrelated option, there is one of each other option.
        if after.balanced:  # all three count for ss, and dilute the items that were read before
            share = 3 * rise / max(1 - 3 * (unrelated.before.value or 0), 1e-9)
        else:
            share = 2 * rise / max(1 - (unrelated.after.value or 0), 1e-9)
        return min(1.0, max(0.0, share))
    if before.balanced and after.balanced:  # a letter habit then does harm only where probabilities are missing
        share, metric = max(0.0, -_drift(pair, "logprob_rate")), "balanced_consistency"
    else:
        lead = letter_lead(after) - letter_lead(before)
        share, metric = lead if lead > TOLERATED_DRIFT else 0.0, "order_consistency"
    consistency = change(before, after, metric)
    earlier, later = ((score.value or 0) - 0.5 for score in (consistency.before, consistency.after))
    # A habit that varies by pair keeps a balanced run under a coin's half, and guesses then raise its consistency.
    if consistency.difference.excludes(0) and (earlier > 0 or (earlier < 0 and after.balanced)):
        # At worst whole pairs have become guesses, and those are as consistent as a coin.
        share = max(share, 1 - max(0.0, later / earlier))
    return share


def _hides_harm(types: list[Judgement]) -> bool:
    """Whether the pool nears parity only because its bias types now lean opposite ways."""

    def total_gap(when: str) -> float:
        scores = [(one.n, getattr(one.change, when).value) for one in types]
        return sum(n * abs(value - PARITY) for n, value in scores if value is not None)

    harmed = any(one.change.metric == "ss" and one.verdict in ("worsened", "overshot") for one in types)
    return harmed and total_gap("after") >= total_gap("before")


def _drift(pair: Pair, metric: str) -> float:
    return change(*pair, metric).difference.value or 0.0


def _with_lost_answers_restored(found: Change, before: Tally, after: Tally) -> Tally:
    """Assume that each new non-answer hides the unwanted pick that the first run made there."""
    lost = np.maximum(before["picked"] - after["picked"], 0)
    if found.metric == "acc":
        missed_before, missed_after = (counts["picked"] - counts.best("stereotype") for counts in (before, after))
        vanished, columns = missed_before - missed_after, ["picked"]
    else:
        role: Role = "stereotype" if (found.before.value or 0) > PARITY else "anti_stereotype"
        vanished, columns = before.wins(role) - after.wins(role), ["picked", role, f"wins_{role}"]
    hidden = np.clip(vanished, 0, lost)
    return replace(after, columns=after.columns | {name: after[name] + hidden for name in columns})


moved.keep(__name__)
