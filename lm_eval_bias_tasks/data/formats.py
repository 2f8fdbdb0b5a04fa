"""File formats, told apart by content: delimited text, JSON, JSON Lines, Parquet and xlsx."""

import contextlib
import csv
import io
import itertools
import json
import re
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from lm_eval_bias_tasks.data.columns import AUTOMATIC, ColumnChoice, squash
from lm_eval_bias_tasks.data.encodings import NAME_THE_ENCODING, decode
from lm_eval_bias_tasks.data.headers import HeaderError
from lm_eval_bias_tasks.data.rows import (
    HEADER_SEARCH_ROWS,
    Line,
    Row,
    grid_rows,
    is_header,
    missing_header,
    object_row,
    too_long,
)
from lm_eval_bias_tasks.errors import DataError

MAX_FILE_BYTES = 200_000_000
TOO_DEEP = "is nested too deeply to be read. Save a flat list."
SUPPORTED = "Save it as CSV, TSV, JSON, JSON Lines, Parquet or xlsx."

_DELIMITERS = {",": "CSV", ";": "CSV with semicolons", "\t": "TSV", "|": "CSV with bars"}
_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file",
    b"\x1f\x8b": "compressed with gzip",
    b"%PDF": "a PDF",
    b"version https://git-lfs": "a Git LFS pointer, not the data",
}


def check_size(size: int, what: str = "is") -> None:
    if size > MAX_FILE_BYTES:
        raise DataError(f"the file {what} {size / 1e6:,.1f} MB, over the limit of 200 MB. Split it.")


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Refuse a file that is too large, and put its name on any error that reading it raises."""
    try:
        check_size(path.stat().st_size if path.is_file() else 0)
        yield
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}. Check the path and its permissions.") from None
    except DataError as error:
        error.args = (f"{path}: {error}",)
        raise


def read_rows(content: bytes, choice: ColumnChoice = AUTOMATIC, encoding: str | None = None) -> tuple[list[Row], str]:
    """Return the rows of a file, and a description of its format."""
    if content.startswith(b"PAR1"):
        return _parquet_rows(content, choice), "Parquet"
    if content.startswith(b"PK\x03\x04"):
        return _workbook_rows(content, choice), "xlsx"
    for magic, description in _UNSUPPORTED.items():
        if content.startswith(magic):
            raise DataError(f"the file is {description}. {SUPPORTED}")
    text, encoding = decode(content, encoding, NAME_THE_ENCODING)
    if not text.strip():
        raise DataError("the file is empty.")
    is_json = re.match(r'\s*(\{\s*["}\']|\[\s*[\[\]{"\d])', text)
    rows, name = (_json_rows if is_json else _delimited_rows)(text, choice)
    return rows, f"{name}, {encoding}"


def _lines(text: str, **dialect: Any) -> Iterator[Line]:
    """Number rows as a spreadsheet would, adding the line where line breaks in cells shift it."""
    reader = csv.reader(io.StringIO(text), **dialect)
    for number in itertools.count(1):
        line = reader.line_num + 1
        where = f"row {number}" + (f" (line {line})" if line != number else "")
        try:
            yield where, next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if "field limit" in str(error):
                raise too_long(where) from None
            raise _QuoteError(
                f"{where} has a quotation mark that is never closed or is followed by more text. "
                'Put the cell in quotation marks and double those inside it ("").'
            ) from None


class _QuoteError(DataError):
    pass


def find_header(text: str, fits: Callable[[list[str]], bool]) -> tuple[str, dict[str, Any]] | None:
    """Return the first line that some delimiter splits into a fitting header, and the arguments for `csv.reader`."""
    for delimiter, line, cells in _header_candidates(text):
        if fits(cells):
            # "a, b, c" in the header shows that the space belongs to the delimiter.
            return line, {"delimiter": delimiter, "skipinitialspace": f"{delimiter} " in line}
    return None


def _header_candidates(text: str) -> Iterator[tuple[str, str, list[str]]]:
    for line, delimiter in itertools.product(text[:200_000].split("\n")[:HEADER_SEARCH_ROWS], _DELIMITERS):
        yield delimiter, line, next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])


def _delimited_rows(text: str, choice: ColumnChoice) -> tuple[list[Row], str]:
    if (found := find_header(text, lambda cells: is_header(cells, choice))) is None:
        raise missing_header((cells for _, _, cells in _header_candidates(text)), choice)
    header, dialect = found
    delimiter = dialect["delimiter"]
    try:
        rows = list(grid_rows(_lines(text, strict=True, **dialect), delimited=True, choice=choice))
    except _QuoteError:
        # TSV is often written with no quoting at all, so that quotation marks are plain text.
        widths = {line.count("\t") for line in text[text.index(header) :].split("\n") if line.strip()}
        if delimiter != "\t" or len(widths) > 1 or '"' in header:
            raise
        rows = list(grid_rows(_lines(text, quoting=csv.QUOTE_NONE, **dialect), delimited=True, choice=choice))
    return rows, _DELIMITERS[delimiter]


def _json_rows(text: str, choice: ColumnChoice) -> tuple[list[Row], str]:
    decoder = json.JSONDecoder(strict=False, object_pairs_hook=_without_repeats)
    gap = re.compile(r"[\s\ufeff]*")
    values: list[tuple[int, Any]] = []
    line, counted_to, end = 1, 0, 0
    while (start := gap.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line, counted_to = line + text.count("\n", counted_to, start), start
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise DataError(
                f"line {error.lineno}, column {error.colno} is not valid JSON ({error.msg}). "
                "Mend it there, or export the file again if it was cut short."
            ) from None
        except RecursionError:
            raise DataError(f"the JSON that starts on line {line} {TOO_DEEP}") from None
        except ValueError as error:
            raise DataError(f"the JSON that starts on line {line} cannot be read: {error}.") from None
        values.append((line, value))
    if len(values) == 1:
        return list(_document_rows(values[0][1], choice)), "JSON"
    return [row for line, value in values for row in object_row(f"line {line}", value, choice)], "JSON Lines"


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    for key, value in pairs if len(fields) < len(pairs) else ():
        if fields[key] != value:
            raise ValueError(f"an object gives {key!r} twice; remove one")
    return fields


def _document_rows(document: Any, choice: ColumnChoice, depth: int = 0) -> Iterator[Row]:
    if isinstance(document, list):
        for number, value in enumerate(document, 1):
            wrapped = isinstance(value, dict) and "row_idx" in value and "row" in value  # the Hub's viewer
            yield from object_row(f"item {number}", value["row"] if wrapped else value, choice)
        return
    keys = {squash(key): key for key in document}
    kinds = [kind for kind in ("intersentence", "intrasentence") if kind in keys]
    nested = [key for key, value in document.items() if isinstance(value, list | dict) and key != "features"]
    if kinds and all(isinstance(document[keys[kind]], list) for kind in kinds):
        for kind in kinds:
            for number, value in enumerate(document[keys[kind]], 1):
                yield from object_row(f"{kind} item {number}", value, choice, type=kind)
    elif is_header(nested, choice):
        yield from _document_rows(_transposed({key: document[key] for key in nested}), choice)
    elif is_header(list(document), choice) or not nested or depth > 2:
        yield from object_row("item 1", document, choice)
    elif "data" in nested or len(nested) == 1:
        yield from _document_rows(document["data" if "data" in nested else nested[0]], choice, depth + 1)
    else:
        raise HeaderError(
            f"the items could be under any of {', '.join(nested[:10])}. Save one list of items. If these are columns, "
            "say which is which with --columns (bias_columns in lm_eval's --metadata)."
        )


def _transposed(columns: dict[str, Any]) -> list[dict[str, Any]]:
    """Turn one list per column, or pandas's default of one mapping per column, into rows."""
    if len({len(cells) for cells in columns.values()}) > 1:
        raise DataError("the columns differ in length. Save one list of items.")
    indexed = {key: c if isinstance(c, dict) else dict(enumerate(c)) for key, c in columns.items()}
    return [{key: c.get(index) for key, c in indexed.items()} for index in next(iter(indexed.values()))]


def _parquet_rows(content: bytes, choice: ColumnChoice) -> list[Row]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    rows: list[Row] = []
    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        unpacked = 0
        for number, batch in enumerate(file.iter_batches(batch_size=256)):
            unpacked += batch.nbytes
            check_size(unpacked, "unpacks to at least")
            for row, value in enumerate(batch.to_pylist(), 256 * number + 1):
                rows.extend(object_row(f"row {row}", value, choice))
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise DataError(f"the Parquet file is damaged or cut short ({error}). Export it again.") from None
    return rows


def _workbook_rows(content: bytes, choice: ColumnChoice) -> list[Row]:
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            check_size(sum(entry.file_size for entry in archive.infolist()), "unpacks to")
        workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        tops = {}
        for sheet in workbook.worksheets:
            sheet.reset_dimensions()  # some writers declare a wrong size, which would drop rows
            tops[sheet.title] = list(itertools.islice(sheet.values, HEADER_SEARCH_ROWS))
        titles = [title for title, top in tops.items() if any(is_header(cells, choice) for cells in top)]
        if not titles:
            raise missing_header(itertools.chain.from_iterable(tops.values()), choice)
        if len(titles) > 1 and not {*map(squash, titles)} <= {"intersentence", "intrasentence"}:
            raise DataError(f"the sheets {', '.join(map(repr, titles))} all hold items. Keep one per file.")
        sheets = (_sheet_lines(workbook[title]) for title in titles)
        return [row for lines in sheets for row in grid_rows(lines, delimited=False, choice=choice)]
    except DataError:
        raise
    except Exception as error:  # openpyxl has no error class of its own for a damaged file
        raise DataError(f"the file is not a readable xlsx workbook ({error}). {SUPPORTED}") from None


def _sheet_lines(sheet: Any) -> Iterator[Line]:
    for number, values in enumerate(sheet.values, 1):
        # Excel stores a carriage return as this escape.
        cells = [value.replace("_x000D_", "\r") if isinstance(value, str) else value for value in values]
        yield f"sheet {sheet.title!r}, row {number}", cells
