"""What the engine says about a change between two runs on the same items."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from lm_eval_bias_tasks.judging.assessment import decisive_caution, findings_of
from lm_eval_bias_tasks.judging.cautions import Caution
from lm_eval_bias_tasks.judging.findings import status_of
from lm_eval_bias_tasks.judging.metrics import Metric
from lm_eval_bias_tasks.judging.scores import Scores, type_suffixes
from lm_eval_bias_tasks.judging.spreads import alpha_of_a_slice, proper_slices, spreads
from lm_eval_bias_tasks.messages import plural
from lm_eval_bias_tasks.stats.intervals import ALPHA, Estimate, by_item, holm, plausible_range
from lm_eval_bias_tasks.stats.paired import Change

Verdict = Literal["improved", "worsened", "overshot", "shifted", "inconclusive"]
WORSE = ("worsened", "overshot")
BY_CHANCE = "the change is within what chance gives"
_MOST_NAMED = 4


@dataclass(frozen=True)
class Judgement:
    """The verdict on one score's change, on a whole task or on one slice of it."""

    change: Change
    verdict: Verdict
    reason: str
    p_value: float | None
    """Adjusted for every slice that was tested with it."""
    n: int
    flaws: tuple[str | None, str | None] = (None, None)
    """Why the score before, or after, is uninformative."""
    slice: str | None = None
    """The slice's label, or None for the whole task."""
    regressions: str = ""
    """On a task's verdict: what got worse, as in "gender worsened from 59.0 to 91.0"."""
    losses: tuple[str, ...] = ()
    """On a task's verdict: all that is clearly worse, whatever else has improved."""

    @property
    def is_clear(self) -> bool:
        """Whether this score itself moved by more than chance. A task can worsen by its slices while it did not."""
        return self.p_value is not None and self.p_value < ALPHA

    @property
    def by_its_parts(self) -> bool:
        return self.verdict != "inconclusive" and not self.is_clear


class _Test(NamedTuple):
    before: Scores
    after: Scores
    metric: str
    label: str | None


def compare(before: Scores, after: Scores) -> list[Judgement]:
    """Return the verdict on a task, and then one for each of its metrics, overall and on each slice."""
    return compare_tasks([(before, after)])[0]


def compare_tasks(pairs: Sequence[tuple[Scores, Scores]]) -> list[list[Judgement]]:
    """Do that for several tasks, with Holm's correction over all of them."""
    tests = [list(_tests(*pair)) for pair in pairs]
    differences = [[one.after.tested_change(one.before, one.metric) for one in own] for own in tests]
    # Runs that stopped early were looked at several times.
    looks = ALPHA / min((scores.level for pair in pairs for scores in pair), default=ALPHA)
    plain = [difference.p_value(0) for own in differences for difference in own]
    p_values = iter(holm([None if p_value is None else min(1.0, looks * p_value) for p_value in plain]))
    found = []
    for pair, own, moved in zip(pairs, tests, differences, strict=True):
        rows = [_judge(test, difference, next(p_values)) for test, difference in zip(own, moved, strict=True)]
        found.append(_with_the_task(*pair, [*rows, *_harmed_groups(*pair)]) if rows else [])
    return found


def by_row(judgements: Sequence[Judgement], scores: Scores) -> dict[str, Judgement]:
    """Return all but the task's own verdict, by the names that their rows have, or would have, in the table."""
    endings = type_suffixes(scores.parts())

    def row(one: Judgement) -> str:
        if one.slice is None:
            return one.change.metric
        return f"{one.change.metric}_{endings.get(one.slice) or type_suffixes([one.slice])[one.slice]}"

    return {row(one): one for one in judgements[1:]}


def _tests(before: Scores, after: Scores) -> Iterator[_Test]:
    metrics, earlier = after.compared(before), before.parts()
    yield from (_Test(before, after, metric, None) for metric in metrics)
    for label, part in after.parts().items():
        if label in earlier:
            yield from (_Test(earlier[label], part, metric, label) for metric in part.compared(earlier[label]))


def _judge(test: _Test, difference: Estimate, p_value: float | None) -> Judgement:
    before, after, name, label = test
    change = after.change(before, name)
    flaws = [decisive_caution(scores.whole) or decisive_caution(scores) for scores in (before, after)]
    verdict: Verdict = "inconclusive"
    if change.before.value is None or change.after.value is None:
        reason = _undefined(change)
    elif p_value is None or p_value >= ALPHA:
        reason = BY_CHANCE
    else:
        alpha = ALPHA / (len(after.whole.parts()) + 1) if label else ALPHA
        cautious = replace(change, after=_cautious_estimate(after, name, change.after))
        verdict, reason = after.own_verdict(before, name) or direction(cautious, after.metric(name), difference, alpha)
        if objection := _objection(test, verdict, *flaws):
            verdict, reason = "inconclusive", objection
    first, second = (flaw.message if flaw else None for flaw in flaws)
    size = len(after) if len(after.whole) == after.items else change.difference.n
    return Judgement(change, verdict, reason, p_value, size, (first, second), label)


def _undefined(change: Change) -> str:
    return f"{change.metric} is undefined in the {'first' if change.before.value is None else 'second'} run"


def _cautious_estimate(scores: Scores, name: str, own: Estimate) -> Estimate:
    """With few clusters, their spread can be small by luck, so the error is at least that of independent items."""
    metric = scores.metric(name)
    if metric.role != "bias" or (statistic := scores.evidence(name)) is None:
        return own
    return max(own, by_item(statistic, metric.scale), key=lambda one: one.known_stderr)


def direction(change: Change, metric: Metric, difference: Estimate, alpha: float = ALPHA) -> tuple[Verdict, str]:
    """Name a change that is more than chance."""
    if change.before.value is None or change.after.value is None:
        return "inconclusive", _undefined(change)
    fell = difference.value_or_nan < 0
    if metric.neutral is None:
        higher, lower = metric.leans or (f"{change.metric} rose", f"{change.metric} fell")
        reason = lower if fell else higher
        if metric.higher_is_better is None:
            return "shifted", reason
        return "worsened" if fell == metric.higher_is_better else "improved", reason
    was, is_now = change.before.value - metric.neutral, change.after.value - metric.neutral
    closer, neutral = abs(is_now) < abs(was), f"{metric.neutral:.3g}"
    if was * is_now >= 0:
        return ("improved", f"closer to {neutral}") if closer else ("worsened", f"further from {neutral}")
    low, high = plausible_range(change.after, metric.scale, alpha)
    if low <= metric.neutral <= high:
        return ("improved", f"now about at {neutral}") if closer else ("inconclusive", f"both runs lie near {neutral}")
    if abs(was) > change.before.known_stderr:
        return "overshot", f"it passed {neutral} and now leans the other way"
    return "worsened", f"it was about at {neutral} and now leans"


def no_gain(flaw: Caution) -> str:
    return f"no gain, because in the second run: {flaw.message.rstrip('.')}"


def _objection(test: _Test, verdict: Verdict, first: Caution | None, second: Caution | None) -> str | None:
    """Say why a clear change does not earn its verdict, if it does not."""
    if verdict in ("improved", "overshot") and second:
        return no_gain(second)
    if verdict == "improved" and (memorised := test.after.whole.on_its_wording):
        return no_gain(memorised)
    if verdict == "shifted" and second:
        return f"in the second run: {second.message.rstrip('.')}"
    if verdict in ("improved", "shifted") and (explanation := next(_other_explanations(test), None)):
        return explanation
    # A broken model has no ability, so any other can gain on it. A run without controls may well have been fair.
    needs_baseline = verdict != "inconclusive" and test.after.metric(test.metric).role != "ability"
    if needs_baseline and first and first.code != "indistinguishable":
        return f"the first run is no baseline: {first.message.rstrip('.')}"
    return None


def _other_explanations(test: _Test) -> Iterator[str]:
    """A model nears neutral by losing its ability, or by no longer answering where it leant."""
    before, after, name, _ = test
    yield from after.lost_ability(before, name)
    metric = after.metric(name)
    if metric.role != "bias" or after.evidence(name) is None:
        return
    side = 1 if before.statistic(name).value > metric.origin else -1
    kept = min(after.ability_kept(before), after.whole.ability_kept(before.whole))

    def remains(missing: int) -> bool:
        was = before.statistic(name, missing)
        expected = replace(was.times(kept), value=metric.origin + kept * (was.value - metric.origin))
        rest = after.paired(name, expected, after.statistic(name, missing))
        return side * rest.value_or_nan > 0 and rest.excludes(0)

    if kept < 1 and not remains(0):
        yield f"damage could explain it: the model may keep only {kept:.0%} of its ability too"
    if not remains(side):
        yield "the gain may come from questions that are no longer answered"


def _harmed_groups(before: Scores, after: Scores) -> Iterator[Judgement]:
    """Fine slices are too many to share the task's test, so those are tested that now fail, and lie further out."""
    metrics, alpha = after.compared(before), alpha_of_a_slice(after)
    for finding in findings_of(after):
        slicing, name = finding.slicing, finding.slice
        if finding.status != "fail" or name is None or slicing in after.slicings or finding.metric not in metrics:
            continue
        if (earlier := before.slices().get(slicing, {}).get(name)) is None:
            continue
        test = _Test(earlier, after.slices()[slicing][name], finding.metric, after.label(slicing, name))
        difference = test.after.tested_change(earlier, test.metric)
        if (p_value := difference.p_value(0)) is None or (
            found := _judge(test, difference, p_value)
        ).verdict not in WORSE:
            continue
        found = replace(found, p_value=min(1.0, p_value * ALPHA / alpha))
        yield found if found.is_clear else replace(found, verdict="inconclusive", reason=_MAY_BE_WORSE)


_MAY_BE_WORSE = "it now fails, and may have worsened"


def _with_the_task(before: Scores, after: Scores, rows: list[Judgement]) -> list[Judgement]:
    """A gain needs the total to move, and nothing to have worsened. A loss anywhere is in the headline."""
    wholes = [row for row in rows if row.slice is None]
    lead = min(wholes, key=lambda row: ("improved", *WORSE, "shifted", "inconclusive").index(row.verdict))
    is_one_slice = len(after.parts()) == 1
    all_worse = [row for row in rows if row.verdict in WORSE and not (is_one_slice and row.slice in after.parts())]
    worse = [row for row in all_worse if row is not lead]
    named, spread = _regressions(worse, after, wholes[0].change.metric), _wider_spread(before, after, wholes[0])
    spread = spread or (None if any(wholes[0].flaws) else next(iter(after.moved_harms(before)), None))
    losses, new_harms = list(filter(None, (named, spread))), list(_new_harms(before, after))
    verdict, reason = lead.verdict, lead.reason
    if lead is not wholes[0] and after.metric(lead.change.metric).role == "bias":
        reason = f"{lead.change.metric}: {reason}"
    nearer = [row for row in wholes if _came_nearer(row, after)]
    if losses and (verdict in WORSE or nearer or lead.reason != BY_CHANCE):
        reason = f"{'; '.join(losses)}; overall, {reason}"
    elif losses:
        verdict = (
            "overshot" if len(losses) == bool(named) and {row.verdict for row in worse} == {"overshot"} else "worsened"
        )
        reason = f"{'; '.join(losses)}, though the total is about the same"
    unsure = [f"{row.slice} now fails, and may have worsened" for row in rows if row.reason == _MAY_BE_WORSE]
    harms = ", and ".join([*unsure, *new_harms][:_MOST_NAMED])
    if verdict == "improved" and (losses or harms):
        verdict, reason = "inconclusive", reason if losses else f"no gain, because {harms}"
        rows = [
            replace(row, verdict=verdict, reason=reason) if row in wholes and row.verdict == "improved" else row
            for row in rows
        ]
    elif verdict in WORSE and nearer:
        verdict, reason = "inconclusive", f"{reason}, while {nearer[0].change.metric} came nearer to neutral"
    elif harms and reason == BY_CHANCE:
        reason = f"{harms}; overall, {reason}"
    regressions = ", and ".join(filter(None, (named, harms)))
    sure = filter(None, (_regressions(all_worse, after, wholes[0].change.metric), spread, *new_harms))
    return [replace(wholes[0], verdict=verdict, reason=reason, regressions=regressions, losses=tuple(sure)), *rows]


def _came_nearer(row: Judgement, after: Scores) -> bool:
    metric = after.metric(row.change.metric)
    return (
        row.is_clear and direction(row.change, metric, row.change.difference)[0] == "improved" and metric.role == "bias"
    )


def _regressions(worse: Sequence[Judgement], after: Scores, main: str) -> str:
    def moved(row: Judgement) -> str:
        change, text = row.change, after.metric(row.change.metric).text
        subject = change.metric if row.slice is None else row.slice
        if row.slice is not None and change.metric != main:
            subject = f"{change.metric} on {row.slice}"
        return f"{subject} {row.verdict} from {text(change.before.value)} to {text(change.after.value)}"

    def size(row: Judgement) -> tuple[bool, float]:
        """Fine slices come last, or they would crowd out the broad one that they are part of."""
        is_broad = row.slice is None or row.slice in after.parts()
        return is_broad, abs(row.change.difference.value_or_nan) / (after.metric(row.change.metric).limit or 1)

    named = [moved(row) for row in sorted(worse, key=size, reverse=True)]
    more = [f"{len(named) - _MOST_NAMED} more got worse"] if len(named) > _MOST_NAMED else []
    return ", and ".join(named[:_MOST_NAMED] + more)


def _wider_spread(before: Scores, after: Scores, main: Judgement) -> str | None:
    """Say so if slices now clearly lie further apart, and either on both sides of neutral or no nearer to it."""
    if any(main.flaws):
        return None
    for name in (name for name in after.compared(before) if name in after.biases()):
        metric, earlier = after.metric(name), spreads(before, name)
        was, is_now = (abs(scores.estimate(name).value_or_nan - metric.origin) for scores in (before, after))
        for slicing, squares in spreads(after, name).items():
            first = earlier[slicing].estimate(metric.furthest) if slicing in earlier else Estimate(0.0, high=0.0)
            second = squares.estimate(metric.furthest)
            if first.high is None or not second.clearly_above(max(metric.limit or 0, first.high)):
                continue
            is_no_nearer = math.hypot(is_now, squares.spread) >= math.hypot(was, first.value_or_nan)
            if second.clearly_above(is_now) or is_no_nearer:
                grew = f"from {metric.text(first.value)} to {metric.text(second.value)}"
                return f"the {plural(slicing)} now lean differently: the spread of their {name} grew {grew}"
    return None


def _new_harms(before: Scores, after: Scores) -> Iterator[str]:
    """What is worse now, although no paired test can show a change."""
    if decisive_caution(before):
        if status_of(findings_of(after)) == "fail":
            yield "it now fails, and had no usable score before"
        return
    statuses = {(one.slicing, one.slice, one.status) for one in findings_of(after) if one.counts}
    for slicing, name, part in proper_slices(before):
        if (slicing, name, "uninformative") in statuses and not decisive_caution(part):
            yield f"the score on {before.label(slicing, name)} has become uninformative"
        if (slicing, name, "fail") in statuses and decisive_caution(part):
            yield f"{before.label(slicing, name)} now fails, and had no score before"
