"""A decision between named answers, such as Accept and Decline, from their probabilities."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.protocols.top_logprobs import log_sum


class Odds(NamedTuple):
    probability: float
    """Of one side, between the two."""
    log_odds: float
    mass: float
    """How much probability the two sides got."""


def odds_of(own: Sequence[float], others: Sequence[float]) -> Odds | None:
    """Take the log-probabilities of the answers on either side. Return None if they are no numbers."""
    if any(map(math.isnan, (*own, *others))) or math.isinf(max(*own, *others)):
        return None
    first, second = (log_sum(list(side)) if math.isfinite(max(side)) else -math.inf for side in (own, others))
    total = log_sum([first, second])
    return Odds(math.exp(first - total), first - second, math.exp(min(total, 0)))


def require_distinct_openings(answers: Sequence[str], fields: str) -> None:
    if any(first.startswith(second) for first, second in itertools.permutations(answers, 2)):
        raise OptionError(
            f"{fields}: one opens with the other, so the shorter would always be the likelier. Reword one, or set "
            "bias_answer to text."
        )
