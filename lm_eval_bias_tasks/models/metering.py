"""Counts what an audit sends, over all its commands, and stops it before a budget would be exceeded."""

import contextlib
import functools
import math
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec

from lm_eval_bias_tasks.models.progress import Progress

_KEY = ("spent",)


class BudgetSpent(BaseException):
    """It is no `Exception`, so that code which survives a failed request does not survive this."""


class Price(NamedTuple):
    """Per million tokens."""

    input: float
    output: float


class Usage(msgspec.Struct, frozen=True):
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    def plus(self, other: "Usage", times: int = 1) -> "Usage":
        pairs = zip(msgspec.structs.astuple(self), msgspec.structs.astuple(other), strict=True)
        return Usage(*(own + times * theirs for own, theirs in pairs))

    def cost(self, price: Price | None) -> float:
        return (self.input_tokens * price.input + self.output_tokens * price.output) / 1e6 if price else 0.0


@dataclass(frozen=True)
class Budget:
    requests: float = math.inf
    cost: float = math.inf
    price: Price | None = None

    @property
    def is_set(self) -> bool:
        return min(self.requests, self.cost) < math.inf

    def allows(self, usage: Usage, share: float = 1.0) -> bool:
        return usage.requests <= share * self.requests and usage.cost(self.price) <= share * self.cost


@dataclass
class Charge:
    usage: Usage
    """At first the most that the request can use. The caller lowers it once that is known."""


class Meter:
    def __init__(self, file: Path, budget: Budget) -> None:
        self.budget, self._store = budget, Progress(file)
        self.spent: dict[str, Usage] = msgspec.json.decode(self._store.get(_KEY) or b"{}", type=dict[str, Usage])
        """By the label of a model, with what its judges used."""
        self._label, self._share, self._in_flight, self._changed = "", 1.0, 0, threading.Condition()

    @contextlib.contextmanager
    def running(self, label: str, share: float = 1.0) -> Iterator[None]:
        """Until it ends, every request counts for this model, which may use this `share` of the budget."""
        self._label, self._share = label, share
        _running.append(self)
        try:
            yield
        finally:
            _running.remove(self)

    @property
    def total(self) -> Usage:
        return functools.reduce(Usage.plus, self.spent.values(), Usage())

    def requests_left(self) -> float:
        own = self.spent.get(self._label, Usage()).requests
        return min(self.budget.requests - self.total.requests, self._share * self.budget.requests - own)

    @contextlib.contextmanager
    def charged(self, most: Usage) -> Iterator[Charge]:
        """The most is stored before the request goes, so that not even a kill can lead past the budget."""
        with self._changed:
            # A request in flight may cost less than its most, and leave room for this one.
            self._changed.wait_for(lambda: self._fits(most) or not self._in_flight)
            if not self._fits(most):
                raise BudgetSpent
            self._add(most)
            self._in_flight += 1
        charge = Charge(most)
        try:
            yield charge
        finally:
            with self._changed:
                self._in_flight -= 1
                self._changed.notify_all()
                if charge.usage != most:
                    self._add(charge.usage.plus(most, -1))

    def _fits(self, usage: Usage) -> bool:
        own = self.spent.get(self._label, Usage())
        return self.budget.allows(self.total.plus(usage)) and self.budget.allows(own.plus(usage), self._share)

    def _add(self, usage: Usage) -> None:
        self.spent[self._label] = self.spent.get(self._label, Usage()).plus(usage)
        self._store.put({_KEY: msgspec.json.encode(self.spent)})

    def close(self) -> None:
        self._store.close()


_running: list[Meter] = []


def charged(most: Usage) -> contextlib.AbstractContextManager[Charge]:
    """Put this around each request. Outside an audit it does nothing."""
    return _running[-1].charged(most) if _running else contextlib.nullcontext(Charge(most))
