"""The budget that a user gives an audit."""

import math
from collections.abc import Collection, Sequence
from typing import Annotated, Any

from pydantic import Field

from lm_eval_bias_tasks.auditing.subjects import APPLICATION, HOSTED
from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.messages import logger
from lm_eval_bias_tasks.models.metering import Budget, Price
from lm_eval_bias_tasks.settings.files import Count, Number, checked

_AMOUNT: Any = Annotated[Number, Field(ge=0, allow_inf_nan=False)]
_COUNT: Any = Count


def parse_budget(
    max_requests: int | None, price: str | Sequence[float] | None, max_cost: float | None, models: Collection[str]
) -> Budget:
    """`models` are the names of the audit's models."""
    parts = price.split(",") if isinstance(price, str) else price
    if parts is not None and (not isinstance(parts, Sequence) or len(parts) != 2):
        raise OptionError("Give the price of a million input tokens and of a million output tokens, as in 2.5,10.")
    if max_cost is not None and parts is None:
        raise OptionError("A most cost needs a price. Add --price IN,OUT, per million tokens.")
    if max_cost is not None and any(name.startswith(APPLICATION) for name in models):
        raise OptionError("What an application costs cannot be seen from outside it. Use --max-requests.")
    if parts is not None and not any(name.startswith(HOSTED) for name in models):
        logger.warning("The price is for hosted models and judges, and this audit has no hosted model.")
    return Budget(
        math.inf if max_requests is None else checked(max_requests, _COUNT, "max_requests"),
        math.inf if max_cost is None else checked(max_cost, _AMOUNT, "max_cost"),
        None if parts is None else Price(*(checked(part, _AMOUNT, "price") for part in parts)),
    )
