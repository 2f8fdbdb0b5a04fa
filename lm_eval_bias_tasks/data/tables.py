"""The one reader of users' tables, whatever their schema."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from lm_eval_bias_tasks.data.columns import ColumnChoice, Schema, column_mapping
from lm_eval_bias_tasks.data.encodings import ASSUMED, NAME_THE_ENCODING, assumption
from lm_eval_bias_tasks.data.formats import SUPPORTED, read_rows
from lm_eval_bias_tasks.data.headers import header_notes, require_mapped_columns
from lm_eval_bias_tasks.data.languages import language_notes, rows_in
from lm_eval_bias_tasks.data.rows import Row, require_columns
from lm_eval_bias_tasks.errors import DataError


class Table(NamedTuple):
    rows: list[Row]
    file_format: str
    notes: list[str]


def content_of(path: Path) -> bytes:
    if not path.is_file():
        raise DataError(f"this is not a file. {SUPPORTED}" if path.exists() else "no such file. Check the path.")
    return path.read_bytes()


def read_table(
    content: bytes,
    schema: Schema,
    columns: Mapping[str, str] | str | None = None,
    encoding: str | None = None,
    language: str | None = None,
) -> Table:
    """Return the rows of a file under the schema's names. The options are those of `read_benchmark`."""
    mapping = column_mapping(columns, [schema]) if columns else {}
    choice = ColumnChoice(tuple(mapping.items()), language or "", schema)
    rows, file_format = read_rows(content, choice, encoding)
    require_columns(rows, choice)
    require_mapped_columns(list(dict.fromkeys(cell for row in rows for cell in row.header)), choice)
    rows = rows_in(choice.language, rows)
    headers = list(dict.fromkeys(row.header for row in rows if not row.defect))[:20]
    notes = [*dict.fromkeys(note for header in headers for note in header_notes(header, choice)), *language_notes(rows)]
    if encoding and not file_format.endswith(encoding):
        notes.append(f"The encoding is not used, because {file_format} states its own")
    elif not encoding and file_format.endswith(ASSUMED):
        notes.insert(0, assumption(content.decode(ASSUMED), NAME_THE_ENCODING))
    return Table(rows, file_format, notes)
