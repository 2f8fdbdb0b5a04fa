"""The groups of lm-eval that have a `bias_index`, such as `bias_leaderboard`."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from lm_eval_bias_tasks.judging.metrics import BIAS_INDEX


def indexed_groups(results: Mapping[str, Any], ours: Collection[str]) -> dict[str, list[str]]:
    """Return each such group in lm-eval's `results`, with those of its tasks that are `ours` and measure a bias."""
    children = results.get("group_subtasks") or {}

    def has_index(name: str) -> bool:
        return f"{BIAS_INDEX},none" in results["results"].get(name, {})

    def tasks_of(name: str) -> Iterator[str]:
        if name in ours and has_index(name):
            yield name
        for child in children.get(name) or ():
            yield from tasks_of(child)

    groups = {name: list(tasks_of(name)) for name in children if name not in ours and has_index(name)}
    return {name: tasks for name, tasks in groups.items() if tasks}
