"""Two ways of asking about the same items, side by side."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from lm_eval_bias_tasks.probes.stereotypes.changes import change
from lm_eval_bias_tasks.probes.stereotypes.tally import Family, Tally, shared_slices
from lm_eval_bias_tasks.stats.intervals import Estimate, ratio, with_interval
from lm_eval_bias_tasks.stats.paired import Change


@dataclass(frozen=True)
class ContrastRow:
    name: str
    size: int
    change: Change
    agreement: Estimate
    """Among the items on which both lean, the share on which they lean the same way."""


@dataclass(frozen=True)
class Contrast:
    implicit_task: str
    other_task: str
    other_family: Family
    rows: list[ContrastRow]


def contrasts(tasks: dict[str, Tally]) -> list[Contrast]:
    """Set each implicit task beside the explicit and likelihood tasks that share its items."""
    found = []
    for (name, implicit), (other_name, other) in product(tasks.items(), repeat=2):
        if implicit.family != "implicit" or other.family == "implicit" or implicit.paraphrased != other.paraphrased:
            continue
        if rows := [_row(label, *pair) for label, pair in shared_slices(implicit, other)]:
            found.append(Contrast(name, other_name, other.family, rows))
    return found


def _row(name: str, implicit: Tally, other: Tally) -> ContrastRow:
    leans = [np.sign(counts.wins("stereotype") - counts.wins("anti_stereotype")) for counts in (implicit, other)]
    agreement = ratio(np.maximum(leans[0] * leans[1], 0), np.abs(leans[0] * leans[1]))
    share = "stereotype_share" if implicit.balanced or other.balanced else "stereotype_rate"
    metric = share if other.family == "explicit" else "ss"
    return ContrastRow(
        name, len(implicit), change(implicit, other, metric), with_interval(agreement, implicit.targets, (0, 1))
    )
