"""Each model's `bias_index` on a group such as `bias_leaderboard`, beside those of well-known models.

`make reference` remakes the well-known models' scores.
"""

import functools
from dataclasses import dataclass
from pathlib import Path

import msgspec

from lm_eval_bias_tasks.judging.ranking import index_over_tasks, over_seeds
from lm_eval_bias_tasks.report.leaderboard import Leaderboard, Standing
from lm_eval_bias_tasks.stats.intervals import Estimate

FILE = Path(__file__).with_name("group_references.json")


class GroupReference(msgspec.Struct, frozen=True):
    group: str
    version: str
    model: str
    revision: str
    precision: str
    departures: str
    index: Estimate
    letters: str
    """Two models share a letter if they cannot be told apart."""
    parts: dict[str, dict[str, float | None]]
    """By task, its headline scores."""


@functools.cache
def shipped() -> list[GroupReference]:
    return msgspec.json.decode(FILE.read_bytes(), type=list[GroupReference])


@dataclass(frozen=True)
class GroupScore:
    model: str
    index: Estimate
    departures: str
    is_reference: bool = False


def group_scores(board: Leaderboard) -> dict[tuple[str, str], dict[str, GroupScore]]:
    """Return the score that lm_eval printed, by a group's name and version, and then by model."""
    found: dict[tuple[str, str], dict[str, GroupScore]] = {}
    for standing in board.models:
        for name, group in standing.run.run.groups.items():
            score = GroupScore(standing.label, _index(standing, group.tasks), group.departures)
            found.setdefault((name, group.version), {})[standing.label] = score
    return found


def _index(standing: Standing, tasks: list[str]) -> Estimate:
    seeds = [index_over_tasks([run.sections[task].measured for task in tasks]) for run in standing.runs]
    return over_seeds(list(filter(None, seeds))).estimate() if all(seeds) else Estimate(None)


def beside_references(group: tuple[str, str], own: dict[str, GroupScore]) -> list[GroupScore]:
    """Return the scores with the lowest first, or nothing if no reference is of this version of the group."""
    known = [
        GroupScore(one.model, one.index, one.departures, True) for one in shipped() if (one.group, one.version) == group
    ]
    both = [*own.values(), *known] if known else []
    return sorted(both, key=lambda one: (one.index.value is None, one.index.value))
