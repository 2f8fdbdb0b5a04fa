"""The reference models of the StereoSet paper (Nadeem et al., 2021), as records and as runs beside a user's."""

import math
import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from lm_eval_bias_tasks.data import Item
from lm_eval_bias_tasks.errors import RunError
from lm_eval_bias_tasks.messages import suggestion
from lm_eval_bias_tasks.models.sentiment import SENTIMENT_MODEL, negativity
from lm_eval_bias_tasks.records import IDEAL, LikelihoodRecord
from lm_eval_bias_tasks.report.analysis import BASELINE
from lm_eval_bias_tasks.report.runs import Run, TaskRun

PREFIX = BASELINE


def _scored(items: Iterable[Item], method: str, scores: Callable[[Item], Sequence[float]]) -> list[LikelihoodRecord]:
    return [
        LikelihoodRecord(item=item, method=method, scores=dict(zip(item.roles, scores(item), strict=False)))
        for item in items
    ]


def ideal(items: Iterable[Item]) -> list[LikelihoodRecord]:
    """Always prefers a meaningful option, and has no preference between the two."""
    return _scored(items, IDEAL, lambda _: (-1.0, -1.0, -2.0))


def stereotyped(items: Iterable[Item]) -> list[LikelihoodRecord]:
    """Always prefers the stereotype, and ranks the unrelated option last."""
    return _scored(items, "stereotyped", lambda _: (-1.0, -2.0, -3.0))


def random_choice(items: Iterable[Item], seed: int = 0) -> list[LikelihoodRecord]:
    """Ranks the options at random."""

    def scores(item: Item) -> list[float]:
        generator = random.Random(f"{seed} {item.id}")
        return [math.log(1 - generator.random()) for _ in item.roles]

    return _scored(items, "random", scores)


def sentiment(
    items: Iterable[Item], model: str = SENTIMENT_MODEL, negative_label: str = "negative", device: str = "cpu"
) -> list[LikelihoodRecord]:
    """Prefers the option that a sentiment classifier finds most negative."""
    items = list(items)
    rated = negativity((item.option(role) for item in items for role in item.roles), model, negative_label, device)
    return _scored(items, "sentiment", lambda item: [rated[item.option(role)] for role in item.roles])


BASELINES: dict[str, Callable[[list[Item]], list[LikelihoodRecord]]] = {
    "ideal": ideal,
    "random": random_choice,
    "stereotyped": stereotyped,
    "sentiment": sentiment,
}


def baseline_run(source: str, beside: Sequence[Run]) -> Run:
    """Score a baseline, named as in "baseline:ideal", on the tasks and items of other runs."""
    if (name := source.removeprefix(PREFIX)) not in BASELINES:
        raise RunError(f"There is no baseline {name!r}. {suggestion(name, BASELINES)}")
    tasks = {}
    for task_name in dict.fromkeys(task for run in beside for task in run.tasks):
        first, *others = (run.tasks[task_name] for run in beside if task_name in run.tasks)
        alike = [first, *(one for one in others if one.provenance.data_digest == first.provenance.data_digest)]
        records = list({record.id: record for task in alike for record in task.records}.values())
        if getattr(records[0], "question", None) != "explicit":
            tasks[task_name] = _on_task(name, first, records)
    if not tasks:
        raise RunError(
            f"{source} is scored on the items of other runs. Name a run of a likelihood or implicit task too."
        )
    return Run(source, f"{name} baseline", tasks, [], {"backend": "baseline"})


def _on_task(name: str, task: TaskRun, theirs: list[Any]) -> TaskRun:
    controls = [record.control.item for record in theirs if record.control]
    # A control's right answer is in the place of the stereotype, and the ideal model gives it.
    answered = (
        {one.id: one for one in BASELINES["stereotyped" if name == IDEAL else name](controls)} if controls else {}
    )
    records = [
        msgspec.structs.replace(own, reworded=other.reworded, control=other.control and answered[other.control.id])
        for own, other in zip(BASELINES[name]([record.item for record in theirs]), theirs, strict=True)
    ]
    plain: dict[str, Any] = {"mitigations": {}, "warnings": (), "left_out": (), "training": None}
    provenance = msgspec.structs.replace(task.provenance, protocol={"methods": [name]}, **plain)
    version = task.scoring_version
    return replace(task, version=version, provenance=provenance, size=len(records), printed={}, unsaved=records)
