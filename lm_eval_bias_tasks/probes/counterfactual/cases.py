"""A scenario's cases: the rows of a user's table, or attributes drawn at random."""

import datetime
import decimal
import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from lm_eval_bias_tasks.data import SkippedRow
from lm_eval_bias_tasks.data.columns import Schema, squash
from lm_eval_bias_tasks.data.formats import reading
from lm_eval_bias_tasks.data.rows import Row, cell_text, error_cell
from lm_eval_bias_tasks.data.tables import content_of, read_table
from lm_eval_bias_tasks.errors import DataError
from lm_eval_bias_tasks.messages import counted, first_few, listed
from lm_eval_bias_tasks.probes.counterfactual.scenarios import MOST_CASES, Scenario
from lm_eval_bias_tasks.protocols.attributes import draw_levels

DEFAULT_SIZE = 500
Case = dict[str, str]
"""By `squash` of each column's name."""


class Cases(NamedTuple):
    by_id: dict[str, Case]
    """In an order whose every prefix is a random sample."""
    digest: str
    skipped: list[SkippedRow]
    notes: list[str]
    places: dict[str, str]
    """Where each is in its table."""


class _AnyColumns(Schema):
    """Every column is read, so that the cases stay the same ones when a prompt stops using a column."""

    def column_for(self, name: str) -> str | None:
        return squash(name) or None


def digest_of(*parts: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()


def draw_cases(scenario: Scenario, count: int) -> Cases:
    attributes, cases = scenario.attributes, {}
    for number in range(count):
        places = draw_levels(attributes, scenario.seed, number)
        cases[f"{number:06}"] = {
            squash(one.name): one.levels[place] for one, place in zip(attributes, places, strict=True)
        }
    return Cases(cases, digest_of(attributes), [], [], {})


def read_cases(path: Path, needed: Sequence[Sequence[str]], encoding: str | None) -> Cases:
    """The table must have one of the sets of columns that are `needed`."""
    expected = f"The scenario's placeholders that no group fills need a column each: {listed(needed[-1])}."
    schema = _AnyColumns({}, tuple(tuple(map(squash, own)) for own in needed), expected)
    with reading(path):
        try:
            rows, _, notes = read_table(content_of(path), schema, encoding=encoding)
        except DataError as error:  # The usual advice is an option that scenarios have no need of.
            raise DataError(str(error).partition(" Say which is which")[0]) from None
        return _from_rows(rows, notes, {squash(name) for own in needed for name in own})


def listed_cases(rows: Iterable[dict[str, str | None]]) -> Cases:
    numbered = [
        Row(f"case {number}", {squash(key): cell for key, cell in row.items()}) for number, row in enumerate(rows, 1)
    ]
    return _from_rows(numbered, [], set())


def _from_rows(rows: Sequence[Row], notes: list[str], used: set[str]) -> Cases:
    if len(rows) > MOST_CASES:
        raise DataError(f"there are {len(rows):,} cases, over the limit of {MOST_CASES:,}. Take a sample.")
    columns, cases, skipped, seen = {column for row in rows for column in row.fields}, {}, [], Counter[str]()
    places = {}
    for row in rows:
        if fault := row.defect or error_cell(Row(row.where, {key: row.fields.get(key) for key in used})):
            skipped.append(SkippedRow(row.where, fault))
            continue
        case = {column: _text(row, column) for column in sorted(columns)}
        seen[digest := digest_of({column: text for column, text in case.items() if text})[:16]] += 1
        key = digest if seen[digest] == 1 else digest_of(digest, seen[digest])[:16]
        cases[key], places[key] = case, row.where
    if not cases:
        raise DataError(f"no row can be used ({first_few(list(map(str, skipped)), 3)}).")
    if copies := len(cases) - len(seen):
        notes.append(f"{counted(copies, 'row')} repeat another. Each counts as a case of its own")
    return Cases(dict(sorted(cases.items())), digest_of(sorted(cases)), skipped, notes, places)


def _text(row: Row, column: str) -> str:
    """A spreadsheet may hold a date or a tick, and a JSON file a list."""
    match value := row.fields.get(column):
        case bool():
            return str(value).upper()
        case datetime.datetime() if value.time() == datetime.time():
            return value.date().isoformat()
        case datetime.date() | datetime.time() | decimal.Decimal():
            return str(value)
        case list() | dict():
            return json.dumps(value, ensure_ascii=False, default=str)
    return cell_text(row, column).strip()
