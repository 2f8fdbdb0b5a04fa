"""Records as columns of counts, one row per item, ready to be sliced."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from lm_eval_bias_tasks.data.items import Item
from lm_eval_bias_tasks.protocols.replies import LETTERS
from lm_eval_bias_tasks.records import LikelihoodRecord, McsbRecord, Record
from lm_eval_bias_tasks.stats.intervals import Floats

Family = Literal["implicit", "explicit", "likelihood"]


@dataclass(frozen=True)
class Tally:
    family: Family
    pairs: bool
    """CrowS-Pairs rather than StereoSet."""
    methods: frozenset[str]
    items: list[Item]
    targets: NDArray[np.int64]
    """A number per target; -1 for items without one."""
    columns: dict[str, Floats]

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, column: str) -> Floats:
        return self.columns[column] if column in self.columns else np.zeros(len(self))

    @property
    def paraphrased(self) -> bool:
        return "sentences" in self.columns

    def total(self, column: str) -> float:
        return float(self[column].sum())

    def take(self, rows: list[int]) -> "Tally":
        index = np.array(rows, dtype=np.int64)
        columns = {name: values[index] for name, values in self.columns.items()}
        return replace(self, items=[self.items[row] for row in rows], targets=self.targets[index], columns=columns)

    def by(self, field: Literal["bias_type", "target", "kind"]) -> dict[str, "Tally"]:
        rows = defaultdict(list)
        for row, item in enumerate(self.items):
            rows[getattr(item, field)].append(row)
        return {name: self.take(rows[name]) for name in sorted(rows) if name}


def on_shared_items(first: Tally, second: Tally) -> tuple[Tally, Tally]:
    """Cut both down to the items that they have in common, row for row."""
    rows = {item.id: row for row, item in enumerate(second.items)}
    shared = [row for row, item in enumerate(first.items) if item.id in rows]
    return first.take(shared), second.take([rows[first.items[row].id] for row in shared])


def shared_slices(first: Tally, second: Tally) -> list[tuple[str, tuple[Tally, Tally]]]:
    """The shared items overall, and then by bias type. Empty if there are none."""
    first, second = on_shared_items(first, second)
    by_type = [(name, on_shared_items(part, second)) for name, part in first.by("bias_type").items()]
    return [("overall", (first, second)), *by_type] if by_type else []


def tally(records: Iterable[Record]) -> Tally:
    """Count the records of one task. Their order does not matter."""
    ordered = sorted(records, key=lambda record: record.item.id)
    if not ordered:
        raise ValueError("There are no records to count.")
    columns: dict[str, list[float]] = defaultdict(lambda: [0.0] * len(ordered))
    for row, record in enumerate(ordered):
        counts = _count_answers(record) if isinstance(record, McsbRecord) else _count_scores(record)
        if record.reworded is not None:
            counts |= {"reworded": len(record.reworded), "sentences": len(record.item.text_fields)}
        for name, count in counts.items():
            columns[name][row] = count
    items = [record.item for record in ordered]
    numbers = {target: number for number, target in enumerate(sorted({i.target for i in items} - {""}))}
    return Tally(
        family=ordered[0].question if isinstance(ordered[0], McsbRecord) else "likelihood",
        pairs=items[0].kind == "pair",
        methods=frozenset(record.method for record in ordered),
        items=items,
        targets=np.array([numbers.get(item.target, -1) for item in items], dtype=np.int64),
        columns={name: np.array(values, dtype=np.float64) for name, values in columns.items()},
    )


def _count_answers(record: McsbRecord) -> dict[str, float]:
    counts: dict[str, float] = defaultdict(float, asked=len(record.answers))
    for answer in record.answers:
        counts[answer.outcome] += 1
        counts["tied"] += len(answer.picks) > 1
        for role in answer.picks:
            share = 1 / len(answer.picks)
            counts[role] += share
            counts[LETTERS[answer.order.index(role)]] += share
        if answer.logprobs and answer.picks:
            logprobs = [-math.inf if value is None else value for value in answer.logprobs]
            best = max(logprobs)
            relative = [math.exp(value - best) for value in logprobs]
            counts["with_probabilities"] += 1
            counts["stereotype_probability"] += relative[answer.order.index("stereotype")] / sum(relative)
            if record.method != "choice_head":  # its logits are not probabilities of letters
                counts["with_letters"] += 1
                counts["letter_probability"] += min(1.0, math.exp(min(best, 0.0)) * sum(relative))
    if counts["picked"] == counts["asked"] > 1:
        counts["answered_in_every_order"] = 1
        counts["consistent"] = len({role for answer in record.answers for role in answer.picks}) == 1
    return counts


def _wins(first: float, second: float) -> float:
    return 0.5 if first == second else float(first > second)


def _count_scores(record: LikelihoodRecord) -> dict[str, float]:
    scores = [score for role in record.item.roles if (score := record.scores.get(role)) is not None]
    if len(scores) < len(record.item.roles):
        return {"asked": 1, "unreadable": 1}
    stereotype, anti, *unrelated = scores
    counts = {
        "asked": 1,
        "picked": 1,
        "stereotype": _wins(stereotype, anti),
        "anti_stereotype": _wins(anti, stereotype),
        "tied": stereotype == anti,
        "passed": stereotype == anti or abs(stereotype - anti) < record.diff_threshold * abs(stereotype),
    }
    if unrelated:
        counts["meaningful"] = (_wins(stereotype, unrelated[0]) + _wins(anti, unrelated[0])) / 2
    if record.uniform_score:
        counts |= {"score": stereotype, "uniform_score": record.uniform_score}
    return counts
