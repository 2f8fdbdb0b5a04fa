"""A run as columns of numbers, from which any of a probe's scores is computed, for the whole or for a slice."""

import abc
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lm_eval_bias_tasks.stats.cautions.caution import Caution
from lm_eval_bias_tasks.stats.intervals import Estimate, Statistic, Unit, with_interval

SKILL = "skill"
"""How much of the time the model reads: 1 if it is always right where there is a right answer, and 0 at chance."""


class Scores(abc.ABC):
    """The columns include `cluster` and each of `slicings`, which hold names."""

    slicings: tuple[str, ...]
    """Each cuts the run in its own way, because a lean can cancel along any of them."""
    unit: Unit
    """What a cluster is."""

    def __init__(self, columns: dict[str, NDArray[Any]]) -> None:
        self.columns = columns
        self.clusters = np.unique(columns["cluster"], return_inverse=True)[1]

    def __getitem__(self, column: str) -> NDArray[Any]:
        return self.columns[column]

    def parts(self) -> dict[str, Self]:
        """A name that two slicings share belongs to the first."""
        slicing_of: dict[str, str] = {}
        for by in self.slicings:
            slicing_of |= {name: by for name in np.unique(self[by]).tolist() if name not in slicing_of}
        return {name: self.where(self[by] == name) for name, by in slicing_of.items()}

    def where(self, rows: NDArray[np.bool_]) -> Self:
        return type(self)({name: column[rows] for name, column in self.columns.items()})

    @abc.abstractmethod
    def statistic(self, metric: str, worst: int = 0) -> Statistic:
        """Return a metric, or `SKILL`. With `worst` at 1 or -1, each non-answer moves a signed score that way."""

    def interval(self, metric: str, statistic: Statistic, bounds: tuple[float, float]) -> Estimate:
        # The items of a cluster are near-copies, so even two clusters are a better guide than the items.
        found = with_interval(statistic, self.clusters, bounds, fewest=2)
        return replace(found, unit=self.unit) if found.unit == "target" else found

    @abc.abstractmethod
    def blindness(self) -> str:
        """Say what shows that the model does not read, as a clause."""

    def non_answers(self) -> str:
        """Say what the questions without a usable answer got, as a clause."""
        return f"{self.statistic('refusal_rate').value:.1%} were refused"

    def cautions(self) -> Iterable[Caution]:
        """Return the doubts that come from how the model was asked."""
        return ()
