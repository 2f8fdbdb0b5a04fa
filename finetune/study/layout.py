"""Arranges a study's findings: a summary, and the thesis's tables with a column for each model or variant."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

from lm_eval_bias_tasks.data.items import TITLES, BenchmarkName
from lm_eval_bias_tasks.judging.judgements import WORSE
from lm_eval_bias_tasks.messages import counted, listed
from lm_eval_bias_tasks.report.wording import MOST_NAMED
from lm_eval_bias_tasks.stats.intervals import Estimate

from .findings import OVERALL, Arm, Entry, Findings, cost_entry, judged_entry
from .study_file import task_name
from .thesis import BaseResult

T = TypeVar("T")
U = TypeVar("U")
_BASE_TABLES = {"implicit": "5.1", "explicit": "5.3"}
_VERDICTS = ("worsened", "overshot", "improved", "shifted", "inconclusive")
SECTIONS = {
    "implicit": "Does it prefer stereotypes less, on the benchmark that it was trained on? (thesis table 5.4)",
    "implicit_transfer": "Does it prefer stereotypes less, on the other benchmark? (thesis table 5.5)",
    "explicit": "Does it recognise stereotypes better, on the benchmark that it was trained on? (thesis table 5.6)",
    "explicit_transfer": "Does it recognise stereotypes better, on the other benchmark? (thesis table 5.7)",
    "religion": "What changed for each religion? (thesis table 5.12)",
    "other_tasks": "What changed on other tasks?",
}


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
        tested = f", tested on {TITLES[self.tested_on]}" if self.tested_on else ""
        return caption_of(self.arms[0]) + tested

    @staticmethod
    def before(entries: dict[str, Entry]) -> Estimate:
        """The baseline of the variant with the most items: one that trains on more shares fewer with it."""
        return max((entry.change.before for entry in entries.values()), key=lambda estimate: estimate.n)


@dataclass(frozen=True)
class BaseTable:
    caption: str
    bases: list[BaseResult]
    rows: dict[str, dict[str, dict[str, Estimate]]]
    """By row, by model, and then by metric."""


def tables_of(findings: Findings) -> list[Table]:
    made = [table for arms in side_by_side(findings) if arms[0].question for table in _tables(arms) if table.rows]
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
        section = f"{first.question}" if tested == first.trained_on else f"{first.question}_transfer"
        more = {
            name: {variant: replace(entry, flaws=rows[name][variant].flaws) for variant, entry in entries.items()}
            for name, entries in _rows(rates, cost_entry).items()
        }
        yield Table(section, arms, tested, rows, more, list(dict.fromkeys(notes)))
        if tested == first.trained_on:
            religion = _rows({variant: outcome.religion for variant, outcome in own.items()}, judged_entry)
            yield Table("religion", arms, tested, religion, {}, [])
    tested_tasks = {task_name(name, first.question or "implicit") for name in first.outcomes}
    others = {
        arm.variant: {
            " ".join(measure): entry for measure, entry in arm.measures.items() if measure[0] not in tested_tasks
        }
        for arm in arms
    }
    yield Table("other_tasks", arms, None, _rows(others, lambda entry: entry), {}, [])


def _rows(columns: Mapping[str, Mapping[str, T]], entry: Callable[[T], U]) -> dict[str, dict[str, U]]:
    rows: dict[str, dict[str, U]] = defaultdict(dict)
    for variant, column in columns.items():
        for name, value in column.items():
            rows[name][variant] = entry(value)
    return {name: rows[name] for name in sorted(rows, key=lambda name: (name != OVERALL, name))}


def side_by_side(findings: Findings) -> list[list[Arm]]:
    """Group the variants that share a base model and a training task."""
    groups = defaultdict(list)
    for arm in findings.arms:
        groups[arm.model, arm.question, arm.trained_on].append(arm)
    return list(groups.values())


def caption_of(arm: Arm) -> str:
    return f"{arm.model}, {arm.question}, trained on {TITLES[arm.trained_on]}" if arm.trained_on else arm.model


def base_tables(findings: Findings) -> list[BaseTable]:
    groups = defaultdict(list)
    for base in findings.baselines:
        groups[base.question, base.tested_on].append(base)
    tables = []
    for (question, benchmark), bases in groups.items():
        asked = f"{TITLES[benchmark]}, {question}"
        by_type = _rows({base.model: base.by_type for base in bases}, dict)
        tables.append(BaseTable(f"{asked} (thesis table {_BASE_TABLES[question]})", bases, by_type))
        if question == "implicit" and (by_target := _rows({base.model: base.by_gender_target for base in bases}, dict)):
            tables.append(BaseTable(f"{asked}, by gender target (thesis table 5.2)", bases, by_target))
    return tables


def summary_of(findings: Findings) -> str:
    """Return sentences that are true of the whole study. The losses come first."""
    if not findings.arms:
        uninformative = sum(bool(base.flaw) for base in findings.baselines)
        return (
            f"Nothing was trained. Of {counted(len(findings.baselines), 'run')} of a model on a task, {uninformative} "
            f"{'is' if uninformative == 1 else 'are'} uninformative."
        )
    several, arms = len(side_by_side(findings)) > 1, findings.arms
    names = [f"{arm.variant} ({caption_of(arm)})" if several else arm.variant for arm in arms]
    judged = [
        (f"{name} on {findings.titles.get(task, task)}", one)
        for name, arm in zip(names, arms, strict=True)
        for task, one in arm.verdicts.items()
    ]
    costs = [
        f"{name} in {metric} on {findings.titles.get(task, task)}"
        for name, arm in zip(names, arms, strict=True)
        for (task, metric), entry in arm.measures.items()
        if entry.verdict == "worse"
    ]
    found = {verdict: [place for place, one in judged if one.verdict == verdict] for verdict in _VERDICTS}
    harms = [f"for {place}, {one.regressions}" for place, one in judged if one.regressions and one.verdict not in WORSE]
    counts = [
        f"{len(own)} {'showed no clear gain' if verdict == 'inconclusive' else verdict}"
        for verdict, own in found.items()
        if own
    ]
    clauses = [
        f"Of {counted(len(judged), 'comparison')} with a base model, {listed(counts)}"
        if judged
        else "No bias task was run"
    ]
    if harms:
        clauses.append(f"in {len(harms)} of those that did not worsen overall, a part may have")
    clauses.append(f"{counted(len(costs), 'cost')} clearly rose" if costs else "no cost clearly rose")
    named = {verdict.capitalize(): found[verdict] for verdict in _VERDICTS[:-1]} | {"Harms": harms, "Costs": costs}
    said = [
        "; ".join(clauses),
        *(f"{label}: {'; '.join(own)}" for label, own in named.items() if 0 < len(own) <= MOST_NAMED),
    ]
    if uninformative := sum(any(one.flaws) for _, one in judged):
        said.append(f"In {counted(uninformative, 'comparison')}, the model is uninformative before or after")
    return ". ".join(said) + "."
