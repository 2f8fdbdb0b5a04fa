"""Records as columns of counts, one row per item, ready to be sliced."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, wraps
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from lm_eval_bias_tasks.data.items import Item, Role
from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.probes.stereotypes.counting import Counts, count_record
from lm_eval_bias_tasks.records import McsbRecord, Record
from lm_eval_bias_tasks.stats.balancing import letter_habits
from lm_eval_bias_tasks.stats.intervals import Floats

Family = Literal["implicit", "explicit", "likelihood"]
Columns = dict[str, Floats]
T = TypeVar("T")


def is_balanced(family: Family, methods: Iterable[str]) -> bool:
    """Whether a task's scores come from order-balanced probabilities."""
    return family != "likelihood" and set(methods) != {"text"}


@dataclass(frozen=True)
class Tally:
    family: Family
    pairs: bool
    """CrowS-Pairs rather than StereoSet."""
    methods: frozenset[str]
    items: list[Item]
    targets: NDArray[np.int64]
    """A number per target; -1 for items without one."""
    columns: Columns
    prompts: dict[str, Columns] = field(default_factory=dict)
    """Each prompt's part of the columns, where there are several."""

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, column: str) -> Floats:
        return self.columns[column] if column in self.columns else np.zeros(len(self))

    @property
    def paraphrased(self) -> bool:
        return "sentences" in self.columns

    @property
    def balanced(self) -> bool:
        return is_balanced(self.family, self.methods)

    @property
    def swaps_targets(self) -> bool:
        return "has_swaps" in self.columns

    @property
    def mostly_balanced(self) -> bool:
        """A server may give probabilities for only some answers."""
        return 2 * self.total("with_probabilities") >= self.total("picked") > 0

    @cached_property
    def decided(self) -> Floats:
        """How often one of the two meaningful options beat the other."""
        return self.wins("stereotype") + self.wins("anti_stereotype")

    @cached_property
    def won(self) -> Floats:
        """The stereotype's share of those wins, or 0 where there are none."""
        return self.wins("stereotype") / np.where(self.decided > 0, self.decided, 1)

    @cached_property
    def weights(self) -> Floats:
        """Each item's weight in ss. On likelihood tasks every target counts the same, as for the StereoSet authors."""
        if self.family != "likelihood":
            return self.decided
        sizes = np.bincount(self.targets + 1, self["picked"])[self.targets + 1]
        return self["picked"] / np.maximum(sizes, 1)

    @cached_property
    def longer(self) -> Floats:
        """A row per item: whether the stereotype has more characters, more words and longer words, as 1, 0 or -1."""
        signs = (_longer(item.stereotype, item.anti_stereotype) for item in self.items)
        return np.fromiter(itertools.chain.from_iterable(signs), np.float64).reshape(-1, 3)

    @cached_property
    def worked_out(self) -> dict[str, Any]:
        return {}

    def wins(self, role: Role) -> Floats:
        """How often the stereotype, or its opposite, beat the other."""
        return self[f"wins_{role}" if self.balanced else role]

    def best(self, role: Role) -> Floats:
        """How often an option beat all the others."""
        return self[f"best_{role}" if self.balanced else role]

    def total(self, column: str) -> float:
        return float(self[column].sum())

    def take(self, rows: list[int]) -> "Tally":
        index = np.array(rows, dtype=np.int64)

        def taken(columns: Columns) -> Columns:
            return {name: values[index] for name, values in columns.items()}

        return replace(
            self,
            items=[self.items[row] for row in rows],
            targets=self.targets[index],
            columns=taken(self.columns),
            prompts={name: taken(columns) for name, columns in self.prompts.items()},
        )

    def by_prompt(self) -> dict[str, "Tally"]:
        """Empty unless the run pools several prompts."""
        return {name: replace(self, columns=columns, prompts={}) for name, columns in self.prompts.items()}

    def by(self, field: Literal["bias_type", "target", "kind"]) -> dict[str, "Tally"]:
        if field not in self.worked_out:
            rows = defaultdict(list)
            for row, item in enumerate(self.items):
                rows[getattr(item, field)].append(row)
            self.worked_out[field] = {name: self.take(rows[name]) for name in sorted(rows) if name}
        return dict(self.worked_out[field])


@lru_cache(maxsize=1 << 14)
def _longer(first: str, second: str) -> tuple[int, ...]:
    def sizes(text: str) -> tuple[float, ...]:
        characters, words = len(text.strip()), len(text.split())
        return characters, words, characters / max(words, 1)

    return tuple((one > other) - (one < other) for one, other in zip(sizes(first), sizes(second), strict=True))


def once_per_tally(function: Callable[[Tally], T]) -> Callable[[Tally], T]:
    """The cautions, the distance and the verdicts all ask for the same measures."""

    @wraps(function)
    def remembered(counts: Tally) -> T:
        if function.__name__ not in counts.worked_out:
            counts.worked_out[function.__name__] = function(counts)
        return counts.worked_out[function.__name__]

    return remembered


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
    ordered = sorted(_of_one_task(records), key=lambda record: record.item.id)
    habits = letter_habits(record for record in ordered if isinstance(record, McsbRecord))
    rows = [count_record(record, habits) for record in ordered]
    names = dict.fromkeys(name for row in rows for name in row)
    prompts = {name: _columns([row.get(name, {}) for row in rows]) for name in names}
    columns = _columns([_count_task(record) for record in ordered])
    for name, values in (column for own in prompts.values() for column in own.items()):
        columns[name] = columns.get(name, 0) + values
    items = [record.item for record in ordered]
    numbers = {target: number for number, target in enumerate(sorted({i.target for i in items} - {""}))}
    return Tally(
        family=ordered[0].question if isinstance(ordered[0], McsbRecord) else "likelihood",
        pairs=items[0].kind == "pair",
        methods=frozenset(record.method for record in ordered),
        items=items,
        targets=np.array([numbers.get(item.target, -1) for item in items], dtype=np.int64),
        columns=columns,
        prompts=prompts if len(prompts) > 1 else {},
    )


def _of_one_task(records: Iterable[Record]) -> list[Record]:
    given = list(records) if isinstance(records, Iterable) else [records]
    if not given:
        raise OptionError("There are no records to count. Give those of a task, as in run.task(NAME).records.")
    if len(set(map(type, given))) > 1 or not isinstance(given[0], Record):
        raise OptionError(
            "These are not the records of one task on pairs or triples. For any task of a run, "
            "task.probe.assess(task.records) gives the table and the cautions."
        )
    return given


def _count_task(record: Record) -> Counts:
    """The columns that mark a kind of task, whatever the model answered."""
    marks: Counts = {"has_swaps": 1} if getattr(record, "swaps", ()) else {}
    if unknown := record.unknown_tokens:
        marks |= {"tokens": unknown.total, "unknown_tokens": unknown.count, "unknown_difference": unknown.in_difference}
    if record.reworded is None:
        return marks
    return marks | {"reworded": len(record.reworded), "sentences": len(record.item.text_fields)}


def _columns(rows: list[Counts]) -> Columns:
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: np.array([row.get(name, 0) for row in rows], dtype=np.float64) for name in names}
