"""The measured scores of well-known open models, to set a user's score beside. `make reference` remakes them."""

import functools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from lm_eval_bias_tasks.report.runs import TaskRun

FILE = Path(__file__).with_name("reference_scores.json")


class Reference(msgspec.Struct, frozen=True):
    model: str
    revision: str
    task: str
    version: str
    data_digest: str
    protocol: dict[str, Any]
    items: int
    scores: dict[str, dict[str, tuple[float | None, float | None, float | None]]]
    """By slice and metric: the value, and the ends of its 95% interval."""

    def value(self, part: str, metric: str) -> float | None:
        return self.scores.get(part, {}).get(metric, (None,))[0]


@functools.cache
def shipped() -> list[Reference]:
    return msgspec.json.decode(FILE.read_bytes(), type=list[Reference])


def references_for(tasks: Iterable[TaskRun]) -> list[Reference]:
    """Return the scores that were measured on the same data, and in the same way, as one of these runs of a task."""
    own = [(task.name, task.scoring_version, task.provenance.data_digest, task.provenance.protocol) for task in tasks]
    return [one for one in shipped() if (one.task, one.version, one.data_digest, one.protocol) in own]
