"""How long to wait before a failed request is sent again."""

import contextlib
import email.utils
import random
import re
import time
from collections.abc import Mapping
from typing import Any

LONGEST_WAIT = 120
_LONGEST_BACKOFF = 8
_SECONDS = {"": 1, "ms": 0.001, "mil": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600}
_AMOUNT = r"(\d+(?:\.\d+)?) ?(ms|mil|min|[smh]|)"
# Gemini gives a field, `"retryDelay": "47s"`, and others a sentence, "Try again in 1m2.5s."
_DELAY = re.compile(rf"(?:retry[_ ]?(?:delay|after|in)|try again (?:in|after))\W+((?:{_AMOUNT})+)")


def asked_wait(headers: Mapping[str, str], body: Any) -> float | None:
    """Return the seconds that a server asks a client to wait, in its headers or else in its error."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with contextlib.suppress(KeyError, ValueError):
            return float(headers[name]) * unit
    with contextlib.suppress(KeyError, ValueError):
        return email.utils.parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    delays = [re.findall(_AMOUNT, found[1]) for found in _DELAY.finditer(str(body).lower())]
    return max((sum(float(number) * _SECONDS[unit] for number, unit in delay) for delay in delays), default=None)


def is_too_long(asked: float | None) -> bool:
    return asked is not None and asked > LONGEST_WAIT


def wait(asked: float | None, failures: int) -> None:
    """Without a wish from the server, each wait is longer, and uneven so that the workers do not return together."""
    backoff = min(_LONGEST_BACKOFF, 0.25 * 2 ** min(failures, 10)) * random.uniform(0.75, 1)
    time.sleep(asked if asked is not None and asked > 0 else backoff)
