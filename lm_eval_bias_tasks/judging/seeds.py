"""One verdict from several trainings that differ only in their seed."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from lm_eval_bias_tasks.judging.costs import Cost, cost_of
from lm_eval_bias_tasks.judging.judgements import Judgement, compare
from lm_eval_bias_tasks.judging.scores import Scores
from lm_eval_bias_tasks.stats.intervals import ALPHA, holm
from lm_eval_bias_tasks.stats.paired import Change
from lm_eval_bias_tasks.stats.seeds import change_over_seeds

OVERALL = "overall"


def compare_over_seeds(pairs: Sequence[tuple[Scores, Scores]]) -> list[Judgement]:
    """As `compare`, with a pair for each seed. Only the rows that every seed has are judged."""
    seeds = [compare(*pair) for pair in pairs]
    if not (seeds and all(seeds)):
        return []
    if len(seeds) == 1:
        return seeds[0]
    rows = [{(row.slice, row.change.metric): row for row in seed[1:]} for seed in seeds]
    shared = [[own[key] for own in rows] for key in rows[0] if all(key in own for own in rows)]
    changes = [_pooled([one.change for one in judged], pairs[0][1]) for judged in shared]
    p_values = holm([change.difference.p_value(0) for change in changes])
    pooled = [agreed(*found) for found in zip(shared, changes, p_values, strict=True)]
    task = agreed([seed[0] for seed in seeds], changes[0], p_values[0], is_tested=False)
    # A verdict that a score of the whole task earned in each seed must hold for their mean too.
    earned = [one for own, one in zip(shared, pooled, strict=True) if one.slice is None and _any_has(own, task.verdict)]
    if task.verdict != "inconclusive" and earned and not _any_has(earned, task.verdict):
        task = replace(task, verdict="inconclusive", reason=earned[0].reason)
    return [task, *pooled]


def _any_has(judgements: Sequence[Judgement], verdict: str) -> bool:
    return any(one.verdict == verdict for one in judgements)


def pooled_cost(pairs: Sequence[tuple[Scores, Scores]], metric: str) -> Cost:
    """Return the mean change in a metric that is no bias, with a pair for each seed."""
    scores = pairs[0][1]
    change = _pooled([after.change(before, metric) for before, after in pairs], scores)
    return cost_of(change, scores.metric(metric).higher_is_better)


def _pooled(changes: Sequence[Change], scores: Scores) -> Change:
    floor, ceiling = scores.metric(changes[0].metric).scale
    return change_over_seeds(changes, ceiling, floor)


def by_slice(judgements: Sequence[Judgement]) -> dict[str, Judgement]:
    """Return the verdict on the task, and those on its main metric by the slice's label."""
    if not judgements:
        return {}
    task, *rows = judgements
    return {OVERALL: task} | {row.slice: row for row in rows if row.slice and row.change.metric == task.change.metric}


def agreed(judged: Sequence[Judgement], change: Change, p_value: float | None, is_tested: bool = True) -> Judgement:
    """A verdict needs the mean change to pass Holm's correction, most seeds to reach it alone, and none another."""
    before, after = (next(filter(None, flaws), None) for flaws in zip(*(one.flaws for one in judged), strict=True))
    pooled = Judgement(
        change, "inconclusive", "", p_value, min(one.n for one in judged), (before, after), judged[0].slice
    )
    losses = tuple(dict.fromkeys(loss for one in judged for loss in one.losses))
    pooled = replace(
        pooled, losses=losses, regressions=next((one.regressions for one in judged if one.regressions), "")
    )
    decided = [one for one in judged if one.verdict != "inconclusive"]
    if len({one.verdict for one in decided}) > 1:
        reason = f"the seeds disagree: {', '.join(one.verdict for one in judged)}"
    elif 2 * len(decided) <= len(judged):
        reason = Counter(one.reason for one in judged if one.verdict == "inconclusive").most_common(1)[0][0]
    elif is_tested and (p_value is None or p_value >= ALPHA) and any(one.is_clear for one in decided):
        reason = "the change is within what chance and the seed give"
    elif pooled.regressions and decided[0].verdict == "improved":
        reason = f"in one seed, {pooled.regressions}"
    elif after and decided[0].verdict == "improved":
        reason = f"one seed is uninformative: {after.rstrip('.')}"
    else:
        return replace(pooled, verdict=decided[0].verdict, reason=decided[0].reason)
    return replace(pooled, reason=reason)
