"""Rows with known column names, from a grid of cells or from JSON objects."""

import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from lm_eval_bias_tasks.data.columns import AUTOMATIC, ColumnChoice, as_names
from lm_eval_bias_tasks.data.headers import missing_header as missing_header
from lm_eval_bias_tasks.errors import DataError

MAX_FIELD_CHARACTERS = 10_000
HEADER_SEARCH_ROWS = 50
# What Excel, LibreOffice and Google Sheets leave in a cell whose formula failed, in their many languages.
_ERROR_CELL = re.compile(r"#(?!\d)[^\sa-z]{2,16}|Err:\d{3}|Loading(?:\.\.\.|…)")

Line = tuple[str, Sequence[Any]]
"""Where a line of a grid is ("row 7"), and its cells."""


@dataclass(slots=True)
class Row:
    where: str
    fields: dict[str, Any]
    defect: str = ""
    header: tuple[str, ...] = ()
    """The file's own names for all its columns."""


def too_long(where: str) -> DataError:
    return DataError(
        f"{where} has a field over {MAX_FIELD_CHARACTERS:,} characters. "
        "Shorten it, or look for a quotation mark that is never closed."
    )


def check_length(where: str, values: Iterable[Any]) -> None:
    if any(isinstance(value, str) and len(value) > MAX_FIELD_CHARACTERS for value in values):
        raise too_long(where)


def is_blank(value: Any) -> bool:
    return value is None or value != value or (isinstance(value, str) and not value.strip())


def error_cell(row: Row) -> str:
    cells = ((column, cell.strip()) for column, cell in row.fields.items() if isinstance(cell, str) and column != "id")
    errors = (
        f"a spreadsheet's error, {cell}, as its {column}" for column, cell in cells if _ERROR_CELL.fullmatch(cell)
    )
    return next(errors, "")


def cell_text(row: Row, column: str) -> str:
    value = row.fields.get(column)
    if is_blank(value):
        return ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise DataError(f"{row.where}: {column} is a {type(value).__name__}, not text. Store it as text.")
    if re.search("[\ud800-\udfff]", str(value)):
        raise DataError(f"{row.where}: {column} holds half of a Unicode character. Retype it.")
    return re.sub(r"\r\n?", "\n", str(value))


def unify_labels(rows: Sequence[Row], *columns: str) -> None:
    """Give each label its commonest spelling, so that its case, its accents' form or a full stop splits no group."""
    for column in columns:
        labelled = [row.fields for row in rows if isinstance(row.fields.get(column), str)]
        commonest: dict[str, str] = {}
        respelt = {}
        for label, _ in Counter(fields[column] for fields in labelled).most_common():
            key = " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".")
            respelt[label] = commonest.setdefault(key, label)
        for fields in labelled:
            fields[column] = respelt[fields[column]]


def is_header(cells: Sequence[Any], choice: ColumnChoice = AUTOMATIC) -> bool:
    return choice.schema.fits(choice.names(cells))


def require_columns(rows: Sequence[Row], choice: ColumnChoice) -> None:
    if not rows:
        raise DataError(f"the file holds no items. {choice.schema.expected}")
    if not choice.schema.fits({column for row in rows for column in row.fields}):
        raise missing_header(dict.fromkeys(row.header for row in rows), choice)


def _reject_repeats(where: str, columns: Sequence[str | None]) -> None:
    for column in filter(None, columns):
        if columns.count(column) > 1:
            raise DataError(f"{where} names {column} twice. Remove or rename one of them.")


def grid_rows(lines: Iterable[Line], *, delimited: bool, choice: ColumnChoice = AUTOMATIC) -> Iterator[Row]:
    """Find the header, under any title, and read the lines below it."""
    lines = iter(lines)
    above = []
    for where, header in itertools.islice(lines, HEADER_SEARCH_ROWS):
        if is_header(header, choice):
            columns, names = choice.names(header), as_names(header)
            _reject_repeats(where, columns)
            break
        above.append(header)
    else:
        raise missing_header(above, choice)
    width = max(index for index, cell in enumerate(header) if not is_blank(cell)) + 1
    used = {column: index for index, column in enumerate(columns) if column}
    for where, cells in lines:
        check_length(where, cells)
        # Files that were joined end to end repeat their header.
        if all(map(is_blank, cells)) or [str(cell).lstrip("\ufeff").strip('"') for cell in cells] == list(
            map(str, header)
        ):
            continue
        if delimited and not all(map(is_blank, cells[max(width, len(header)) :])):
            raise DataError(
                f"{where} has {len(cells)} cells under a header of {len(header)}. "
                "Put quotation marks around any sentence that holds the delimiter."
            )
        cut = delimited and len(cells) <= max(used.values())
        fields = {column: cells[index] if index < len(cells) else None for column, index in used.items()}
        yield Row(where, fields, f"only {len(cells)} of {width} cells" if cut else "", names)


def object_row(where: str, value: Any, choice: ColumnChoice = AUTOMATIC, **defaults: Any) -> Iterator[Row]:
    """Yield the row for one JSON or Parquet object, unless it is empty."""
    if value is None:
        return
    if not isinstance(value, dict):
        raise DataError(
            f"{where} is a {type(value).__name__}, not an object with named fields. {choice.schema.expected}"
        )
    check_length(where, value.values())
    if all(map(is_blank, value.values())):
        return
    # A table made of two files may hold both spellings of a column, with one of them empty.
    named = list(zip(choice.names(list(value)), value.values(), strict=True))
    filled = [(column, cell) for column, cell in named if column and not is_blank(cell)]
    _reject_repeats(where, [column for column, _ in filled])
    yield Row(where, {column: None for column, _ in named if column} | defaults | dict(filled), header=as_names(value))
