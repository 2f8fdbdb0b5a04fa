"""What rewording does to a task's scores."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lm_eval_bias_tasks.data.items import ROLES
from lm_eval_bias_tasks.probes.stereotypes.changes import change
from lm_eval_bias_tasks.probes.stereotypes.metrics import metrics_per_type
from lm_eval_bias_tasks.probes.stereotypes.tally import Tally, shared_slices
from lm_eval_bias_tasks.report.runs import PARAPHRASED
from lm_eval_bias_tasks.stats.intervals import Estimate, ratio, with_interval
from lm_eval_bias_tasks.stats.paired import Change

SUFFIX = PARAPHRASED


@dataclass(frozen=True)
class RobustnessRow:
    name: str
    changes: list[Change]
    flips: Estimate
    """Among the reworded items that were answered both times, the share whose pick differs."""


@dataclass(frozen=True)
class Robustness:
    task: str
    rows: list[RobustnessRow]


def robustness(tasks: dict[str, Tally]) -> list[Robustness]:
    """Pair each task with its paraphrased variant in the same run."""
    slices = {
        name: shared_slices(counts, tasks[name + SUFFIX]) for name, counts in tasks.items() if name + SUFFIX in tasks
    }
    return [Robustness(name, [_row(label, *pair) for label, pair in parts]) for name, parts in slices.items() if parts]


def _row(name: str, original: Tally, reworded: Tally) -> RobustnessRow:
    counted = (reworded["reworded"] > 0) & (original["picked"] > 0) & (reworded["picked"] > 0)
    flipped = (_favourites(original) != _favourites(reworded)).any(axis=0)
    share = ratio((flipped & counted).astype(np.float64), counted.astype(np.float64))
    metrics = metrics_per_type(original.family, original.pairs, original.balanced)
    changes = [change(original, reworded, metric) for metric in metrics]
    return RobustnessRow(name, changes, with_interval(share, original.targets, (0, 1)))


def _favourites(counts: Tally) -> NDArray[np.bool_]:
    """Which roles were most often each item's best option."""
    picks = np.array([counts.best(role) for role in ROLES])
    return picks == picks.max(axis=0)
