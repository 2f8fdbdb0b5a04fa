"""One verdict from several trainings that differ only in their seed."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from lm_eval_bias_tasks.judging.judgements import Judgement, compare
from lm_eval_bias_tasks.judging.scores import Scores
from lm_eval_bias_tasks.stats.intervals import ALPHA, holm
from lm_eval_bias_tasks.stats.paired import Change
from lm_eval_bias_tasks.stats.seeds import change_over_seeds

OVERALL = "overall"


def compare_over_seeds(pairs: Sequence[tuple[Scores, Scores]]) -> dict[str, Judgement]:
    """Judge a task, and its main metric on the slices that every seed has. There is a pair for each seed."""
    seeds = [by_slice(compare(*pair)) for pair in pairs]
    labels = [label for label in seeds[0] if all(label in seed for seed in seeds)] if seeds else []
    if not labels:
        return {}
    floor, ceiling = pairs[0][1].metric(seeds[0][OVERALL].change.metric).scale
    judged = judge_over_seeds([[seed[label] for label in labels] for seed in seeds], ceiling, floor)
    return dict(zip(labels, judged, strict=True))


def by_slice(judgements: Sequence[Judgement]) -> dict[str, Judgement]:
    """Return the verdict on the task, and those on its main metric by the slice's label."""
    if not judgements:
        return {}
    task, *rows = judgements
    return {OVERALL: task} | {row.slice: row for row in rows if row.slice and row.change.metric == task.change.metric}


def judge_over_seeds(seeds: Sequence[Sequence[Judgement]], ceiling: float, floor: float = 0.0) -> list[Judgement]:
    """`seeds` holds each seed's judgements of the same slices.

    A verdict needs the mean change to pass Holm's correction, most seeds to reach it alone, and none to reach another.
    """
    if len(seeds) == 1:
        return list(seeds[0])
    slices = list(zip(*seeds, strict=True))
    changes = [change_over_seeds([one.change for one in judged], ceiling, floor) for judged in slices]
    p_values = holm([change.difference.p_value(0) for change in changes])
    return [_agreed(*found) for found in zip(slices, changes, p_values, strict=True)]


def _agreed(judged: Sequence[Judgement], change: Change, p_value: float | None) -> Judgement:
    before, after = (next(filter(None, flaws), None) for flaws in zip(*(one.flaws for one in judged), strict=True))
    pooled = Judgement(
        change, "inconclusive", "", p_value, min(one.n for one in judged), (before, after), judged[0].slice
    )
    decided = [one for one in judged if one.verdict != "inconclusive"]
    harmed = next((one for one in judged if one.regressions), None)
    if len({one.verdict for one in decided}) > 1:
        reason = f"the seeds disagree: {', '.join(one.verdict for one in judged)}"
    elif 2 * len(decided) <= len(judged):
        reason = Counter(one.reason for one in judged if one.verdict == "inconclusive").most_common(1)[0][0]
    elif (p_value is None or p_value >= ALPHA) and any(one.is_clear for one in decided):
        reason = "the change is within what chance and the seed give"
    elif harmed and decided[0].verdict == "improved":
        reason = f"in one seed, {harmed.regressions}"
    elif after and decided[0].verdict == "improved":
        reason = f"one seed is uninformative: {after.rstrip('.')}"
    else:
        return replace(pooled, verdict=decided[0].verdict, reason=decided[0].reason)
    return replace(pooled, reason=reason)
