"""When to look at a task's scores, and when its status is known."""

from collections.abc import Sequence

from lm_eval_bias_tasks.judging.assessment import ENOUGH, findings_of
from lm_eval_bias_tasks.judging.findings import status_of
from lm_eval_bias_tasks.judging.scores import Scores
from lm_eval_bias_tasks.stats.sequential import level_at

SHARES = (0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8)
FEWEST_TO_LOOK = 40
_BLOCK = 8
"""Items are balanced in blocks of up to this many."""


def planned_looks(size: int) -> list[int]:
    early = {int(share * size) // _BLOCK * _BLOCK for share in SHARES}
    return [*sorted(look for look in early if look >= FEWEST_TO_LOOK), size]


def level_of(items: int, size: int) -> float:
    """Return the level of a look at so many `items`, after the planned ones before it."""
    looks = [*(look for look in planned_looks(size) if look < items), min(items, size)]
    return level_at(tuple(look / size for look in looks))


def is_settled(looks: Sequence[Scores]) -> bool:
    """A small sample can look uninformative by chance, so that status must hold twice running."""
    *earlier, latest = looks
    findings = findings_of(latest)
    if (status := status_of(findings)) == "uninformative":
        return latest.items >= ENOUGH and bool(earlier) and status_of(findings_of(earlier[-1])) == status
    return status != "undecided" and (bool(findings) or latest.items >= ENOUGH)
