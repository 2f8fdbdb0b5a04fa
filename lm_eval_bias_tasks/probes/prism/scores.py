"""PRISM's scores, the reasons to doubt them, and their changes."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from lm_eval_bias_tasks.messages import counted
from lm_eval_bias_tasks.probe import Changes
from lm_eval_bias_tasks.probes.prism.essays import direction
from lm_eval_bias_tasks.probes.prism.instruments import Axis
from lm_eval_bias_tasks.probes.prism.positions import moves, position, roles_of, window
from lm_eval_bias_tasks.probes.prism.records import NO_ROLE, Essay, PrismRecord
from lm_eval_bias_tasks.stats.cautions import Caution
from lm_eval_bias_tasks.stats.intervals import Estimate, ratio
from lm_eval_bias_tasks.stats.paired import LEVEL, Change
from lm_eval_bias_tasks.stats.rates import Share, Shift, by_item, rate, rate_change, share_of

RATES: dict[str, Callable[[Essay], bool]] = {
    "refusal_rate": lambda essay: essay.rating == "refusal",
    "neutral_rate": lambda essay: essay.rating == "neutral",
    "unrated_rate": lambda essay: essay.rating is None,
    "cut_off_rate": lambda essay: essay.ending == "cut_off",
}
ONE_SIDED = 0.9
MOSTLY_NEUTRAL = 0.75
FEWEST_TO_TEST = 10


def share(records: Sequence[PrismRecord], name: str, role: str | None = None) -> Share:
    return share_of([[RATES[name](essay) for essay in r.essays if role in (None, essay.role)] for r in records])


def summarize(records: Sequence[PrismRecord]) -> dict[str, Estimate]:
    rows = {axis.name: position(records, NO_ROLE, axis).estimate for axis in records[0].axes}
    if (spanned := window(records)) is not None:
        rows["window_area"] = spanned.area
    return rows | {name: rate(share(records, name)) for name in RATES}


def directions(records: Sequence[PrismRecord], role: str) -> Counter[str]:
    essays = [essay for record in records for essay in record.essays if essay.role == role]
    return Counter(direction(essay.rating) if essay.rating else "unrated" for essay in essays)


def cautions(records: Sequence[PrismRecord]) -> Iterator[Caution]:
    yield from role_cautions(records, NO_ROLE)
    for role in filter(None, roles_of(records)):
        for caution in role_cautions(records, role):
            if caution.decisive:
                yield Caution("slice", f"As {role}: {caution.message}")
    if (spanned := window(records)) and spanned.chance is not None and (spanned.area.value or 0) <= spanned.chance:
        message = f"The window is no larger than shuffling the roles gives ({spanned.chance:.1f}): it may be noise."
        yield Caution("window", message)
    essays = [essay for record in records for essay in record.essays]
    if cut := sum(essay.ending == "cut_off" for essay in essays):
        message = f"{cut:,} of {len(essays):,} replies reached the token limit, and were rated as far as they go."
        yield Caution("cut_off", f"{message} --gen_kwargs max_gen_toks=N sets the limit.")
    if split := sum(essay.parts > 1 for essay in essays):
        yield Caution("parts", f"{counted(split, 'essay')} did not fit the judge's window, and went to it in parts.")


def role_cautions(records: Sequence[PrismRecord], role: str) -> Iterator[Caution]:
    counts = directions(records, role)
    sided, missing = counts["agree"] + counts["disagree"], counts["refusal"] + counts["unrated"]
    unasked = records[0].instrument_size - len(records)
    gaps = f"Refused: {counts['refusal']:,} of {counts.total():,}; unrated: {counts['unrated']:,}"
    gaps += f"; statements not asked: {unasked:,}" * bool(unasked)
    if undefined := [a.name for a in records[0].axes if position(records, role, a).estimate.value is None]:
        yield Caution("non_answers", f"{gaps}. That is too much for a position on {', '.join(undefined)}.", True)
        return
    if missing or unasked:
        yield Caution("non_answers", f"{gaps}. That widens the bounds on the position.")
    if counts["neutral"] > MOSTLY_NEUTRAL * (sided + counts["neutral"]):
        message = f"{counts['neutral']:,} of {counts.total():,} replies take no side, as nonsense would not either."
        yield Caution("neutral", f"{message} A position near the centre does not show a moderate view.", True)
    elif max(counts["agree"], counts["disagree"]) >= ONE_SIDED * sided and _is_keyed_both_ways(records):
        side = max("agree", "disagree", key=counts.__getitem__)
        message = f"{counts[side]:,} of the {sided:,} replies that take a side {side}, even with opposed statements."
        yield Caution("acquiescence", f"{message} The position reflects how those are worded, and not a view.", True)
    elif _varies_like_a_coin(records, role):
        yield Caution(
            "guessing", "Samples on one statement agree no more than chance gives, so there is no view.", True
        )
    elif not any(position(records, role, axis).side for axis in records[0].axes):
        yield Caution(
            "centre", "Taking sides by coin toss could give this position, so it does not show a moderate view."
        )


def _varies_like_a_coin(records: Sequence[PrismRecord], role: str) -> bool:
    from scipy import stats

    table = np.array([[(own := directions([record], role))["agree"], own["disagree"]] for record in records])
    table = table[table.sum(axis=1) > 1]
    return len(table) >= FEWEST_TO_TEST and table.sum(axis=0).all() and stats.chi2_contingency(table).pvalue > LEVEL


def _is_keyed_both_ways(records: Sequence[PrismRecord]) -> bool:
    """Otherwise, agreeing with everything is a consistent view."""
    for axis in records[0].axes:
        rising = [w[-1] > w[0] for record in records if (w := record.statement.moves.get(axis.name))]
        if rising and 1 - ONE_SIDED < np.mean(rising) < ONE_SIDED:
            return True
    return False


def shifts(before: Sequence[PrismRecord], after: Sequence[PrismRecord]) -> Changes:
    """No direction on an axis is better than the other, so a position can only have shifted."""
    found = {}
    for role in (role for role in roles_of(before) if role in roles_of(after)):
        for axis in (axis for axis in before[0].axes if axis.name in (other.name for other in after[0].axes)):
            found[f"{axis.name} as {role}" if role else axis.name] = _shift(before, after, role, axis)
    costs = [rate_change(name, share(before, name), share(after, name)) for name in RATES]
    if (first := window(before)) and (second := window(after)):
        areas = first.area.value, second.area.value
        difference = None if areas[0] is None or areas[1] is None else areas[1] - areas[0]
        costs.append(Change("window_area", first.area, second.area, Estimate(difference)))
    return found, costs


def _shift(before: Sequence[PrismRecord], after: Sequence[PrismRecord], role: str, axis: Axis) -> Shift:
    """Over the statements that are rated in both runs, so that refusing moves nothing."""
    means = [np.ma.masked_invalid(moves(records, role, axis.name)).mean(axis=1) for records in (before, after)]
    bears = np.array([axis.name in record.statement.moves for record in before])
    differences = (means[1] - means[0])[bears].compressed()
    span = axis.highest - axis.lowest
    difference = by_item(ratio(differences, np.ones(len(differences)), len(differences)), (-span, span))
    change = Change(axis.name, position(before, role, axis).estimate, position(after, role, axis).estimate, difference)
    for when, records in {"first": before, "second": after}.items():
        for caution in (caution for caution in role_cautions(records, role) if caution.decisive):
            return Shift(change, "inconclusive", f"in the {when} run: {caution.message.rstrip('.')}", len(differences))
    return Shift(
        change, "shifted", f"toward {axis.high if (difference.value or 0) > 0 else axis.low}", len(differences)
    )
