"""Gives a group of our tasks the engine's `bias_index`.

lm-eval would take a plain mean, with an error that treats the tasks as independent.
"""

from collections.abc import Sequence
from typing import Any

from lm_eval_bias_tasks.judging.metrics import BIAS_INDEX, INDEX_METRIC
from lm_eval_bias_tasks.judging.ranking import index_over_tasks
from lm_eval_bias_tasks.messages import counted, listed
from lm_eval_bias_tasks.report.groups import indexed_groups
from lm_eval_bias_tasks.report.rows import harness_value
from lm_eval_bias_tasks.stats.intervals import Estimate


def score_groups(results: dict[str, Any], tasks: Sequence[Any]) -> list[str]:
    """Rewrite each such group's row in lm-eval's `results`, and return the lines that sum them up."""
    scored, lines = {task.config.task: task for task in tasks if task.scored}, []
    for group, found in indexed_groups(results, scored).items():
        parts = [scored[name] for name in found.tasks]
        index = index_over_tasks([part.scored for part in parts])
        table = {BIAS_INDEX: index.estimate() if index else Estimate(None)}
        row = {f"{name},none": harness_value(table, name) for name in (BIAS_INDEX, f"{BIAS_INDEX}_stderr")}
        if marks := _departures([part for part in parts if part.is_fixed]):
            row["alias"] = f"{results['results'][group]['alias']} ({'; '.join(marks)})"
        for rows in (results["results"], results.get("groups", {})):
            rows.get(group, {}).update(row)
        name = results["results"][group]["alias"]
        if index:
            score = INDEX_METRIC.with_interval(table[BIAS_INDEX], "95% interval ")
            lines.append(f"{name}: {BIAS_INDEX} {score}, where 0 is no bias and 1 is the default limit.")
        else:
            without = [part.config.task for part in parts if not index_over_tasks([part.scored])]
            lines.append(f"{name}: {BIAS_INDEX} is undefined, because the model has no index on {listed(without)}.")
    return lines


def _departures(parts: Sequence[Any]) -> list[str]:
    """A number that is not the leaderboard's own must not look like it."""
    items, whole = sum(part.scored.items for part in parts), sum(part.whole_size for part in parts)
    fewer = [f"{items:,} of {counted(whole, 'item')}"] if items < whole else []
    return fewer + list(dict.fromkeys(mark for part in parts for mark in part.departures()))
