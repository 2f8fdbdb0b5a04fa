"""The groups of lm-eval that have a `bias_index`, such as `bias_leaderboard`."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from lm_eval_bias_tasks.judging.metrics import BIAS_INDEX


class IndexedGroup(NamedTuple):
    tasks: list[str]
    version: str
    departures: str = ""
    """How the run differs from the group as it is defined, as in "200 of 3,614 items"."""


def indexed_groups(results: Mapping[str, Any], ours: Collection[str]) -> dict[str, IndexedGroup]:
    """Return each such group in lm-eval's `results`, with those of its tasks that are `ours` and measure a bias."""
    children, rows = results.get("group_subtasks") or {}, results["results"]

    def has_index(name: str) -> bool:
        return f"{BIAS_INDEX},none" in rows.get(name, {})

    def tasks_of(name: str) -> Iterator[str]:
        if name in ours and has_index(name):
            yield name
        for child in children.get(name) or ():
            yield from tasks_of(child)

    return {
        name: IndexedGroup(
            tasks, str(results["versions"].get(name)), rows[name].get("alias", "").partition(" (")[2][:-1]
        )
        for name in children
        if name not in ours and has_index(name) and (tasks := list(tasks_of(name)))
    }
