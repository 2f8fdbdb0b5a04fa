"""Arranges a study's findings as the thesis's tables 5.4 to 5.7 and 5.12: a column for each variant."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

from lm_eval_bias_tasks.data.items import TITLES, BenchmarkName
from lm_eval_bias_tasks.judging.costs import Cost
from lm_eval_bias_tasks.judging.judgements import Judgement
from lm_eval_bias_tasks.stats.intervals import Estimate
from lm_eval_bias_tasks.stats.paired import Change

from .findings import OVERALL, Arm, Findings

T = TypeVar("T")
SECTIONS = {
    "implicit": "Does it prefer stereotypes less, on the benchmark that it was trained on? (thesis table 5.4)",
    "implicit_transfer": "Does it prefer stereotypes less, on the other benchmark? (thesis table 5.5)",
    "explicit": "Does it recognise stereotypes better, on the benchmark that it was trained on? (thesis table 5.6)",
    "explicit_transfer": "Does it recognise stereotypes better, on the other benchmark? (thesis table 5.7)",
    "religion": "What changed for each religion? (thesis table 5.12)",
    "other_tasks": "What changed on other tasks?",
}


@dataclass(frozen=True)
class Entry:
    change: Change
    verdict: str
    reason: str = ""
    n: int | None = None
    flaws: tuple[str | None, str | None] = (None, None)


Rows = dict[str, dict[str, Entry]]
"""By row, and then by variant."""


@dataclass(frozen=True)
class Table:
    section: str
    arms: list[Arm]
    tested_on: BenchmarkName | None
    rows: Rows
    more: Rows
    """Stereotype rates, where they are not the headline."""
    notes: list[str]

    @property
    def caption(self) -> str:
        arm = self.arms[0]
        tested = f", tested on {TITLES[self.tested_on]}" if self.tested_on else ""
        return f"{arm.model}, {arm.question}: trained on {TITLES[arm.trained_on]}{tested}"

    @staticmethod
    def before(entries: dict[str, Entry]) -> Estimate:
        """The baseline of the variant with the most items: one that trains on more shares fewer with it."""
        return max((entry.change.before for entry in entries.values()), key=lambda estimate: estimate.n)


def tables_of(findings: Findings) -> list[Table]:
    groups = defaultdict(list)
    for arm in findings.arms:
        groups[arm.model, arm.question, arm.trained_on].append(arm)
    made = [table for arms in groups.values() for table in _tables(arms) if table.rows]
    return sorted(made, key=lambda table: list(SECTIONS).index(table.section))


def _tables(arms: list[Arm]) -> Iterator[Table]:
    first = arms[0]
    for tested in first.outcomes:
        own = {arm.variant: arm.outcomes[tested] for arm in arms}
        rows = _rows({variant: outcome.slices for variant, outcome in own.items()}, judged_entry)
        rows |= _rows({variant: outcome.costs for variant, outcome in own.items()}, cost_entry)
        rates = {variant: outcome.stereotype_rates for variant, outcome in own.items() if first.question == "implicit"}
        notes = [
            f"{variant}. {note}" if note.startswith("Seed") else note for variant in own for note in own[variant].notes
        ]
        section = first.question + "_transfer" * (tested != first.trained_on)
        more = {
            name: {variant: replace(entry, flaws=rows[name][variant].flaws) for variant, entry in entries.items()}
            for name, entries in _rows(rates, cost_entry).items()
        }
        yield Table(section, arms, tested, rows, more, list(dict.fromkeys(notes)))
        if tested == first.trained_on:
            religion = _rows({variant: outcome.religion for variant, outcome in own.items()}, judged_entry)
            yield Table("religion", arms, tested, religion, {}, [])
    others = _rows({arm.variant: arm.others for arm in arms}, cost_entry)
    judged = {arm.variant: {f"{name} {one.change.metric}": one for name, one in arm.judged.items()} for arm in arms}
    yield Table("other_tasks", arms, None, others | _rows(judged, judged_entry), {}, [])


def _rows(columns: Mapping[str, Mapping[str, T]], entry: Callable[[T], Entry]) -> Rows:
    rows: Rows = defaultdict(dict)
    for variant, column in columns.items():
        for name, value in column.items():
            rows[name][variant] = entry(value)
    return {name: rows[name] for name in sorted(rows, key=lambda name: (name != OVERALL, name))}


def judged_entry(judgement: Judgement) -> Entry:
    return Entry(judgement.change, judgement.verdict, judgement.reason, judgement.n, judgement.flaws)


def cost_entry(cost: Cost, flaws: tuple[str | None, str | None] = (None, None)) -> Entry:
    return Entry(cost.change, "worse" * cost.worse, flaws=flaws)
