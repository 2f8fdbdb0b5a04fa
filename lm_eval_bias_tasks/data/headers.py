"""What to tell a user about a file's header."""

from collections.abc import Iterable, Sequence
from typing import Any

from lm_eval_bias_tasks.data.columns import (
    AUTOMATIC,
    REQUIRED,
    SENTENCES,
    ColumnChoice,
    Names,
    as_names,
    place_of,
    squash,
)
from lm_eval_bias_tasks.errors import DataError
from lm_eval_bias_tasks.messages import suggestion

_MOST_LISTED = 40
_TEXT_COLUMNS = {column for required in REQUIRED.values() for column in required}
_IN_METADATA = "in lm_eval's --metadata"


class HeaderError(DataError):
    """The file lacks the columns of a schema, and may be of another kind."""

    found = 0
    """How many of the required columns it has."""


def missing_header(candidates: Iterable[Sequence[Any]], choice: ColumnChoice = AUTOMATIC) -> DataError:
    """List the columns of the line that looks most like a header, and say how to name them."""

    def likeness(cells: tuple[str, ...]) -> tuple[int, ...]:
        labels = [cell for cell in cells if squash(cell) and len(cell.split()) < 4 and not cell.isdigit()]
        return len(choice.schema.sets(cells)), len(set(choice.names(cells)) - {None}), len(labels)

    header = max(map(as_names, candidates), key=likeness, default=())
    require_mapped_columns(header, choice)
    if len(sets := choice.schema.sets(header)) > 1:
        listed = "; ".join(_sentence_columns(header, names) for names in list(sets.values())[:_MOST_LISTED])
        first = next(filter(None, sets))
        return DataError(
            f"the file has several sets of sentences: {listed}. Choose one, as with --language {first} "
            f"(bias_language {_IN_METADATA}), or name its columns with --columns (bias_columns)."
        )
    found = set(choice.names(header))
    nearest = max(reversed(choice.schema.required), key=lambda required: len(found.intersection(required)))
    lacking = [column for column in nearest if column not in found]
    problem = f"the header lacks {', '.join(lacking)}" if len(lacking) < len(nearest) else "no header names the columns"
    error = HeaderError(
        f"{problem}. {_listed(header)} {choice.schema.expected} Say which is which with "
        f"--columns {','.join(f'{column}=NAME' for column in lacking)} (bias_columns {_IN_METADATA})."
    )
    error.found = len(nearest) - len(lacking)
    return error


def require_mapped_columns(header: Sequence[str], choice: ColumnChoice) -> None:
    for column, name in choice.mapping:
        if place_of(name, header) is None:
            advice = suggestion(name, [cell for cell in header if cell][:_MOST_LISTED])
            raise DataError(f"the file has no column {name!r} to read as {column}. {advice}")


def header_notes(header: tuple[str, ...], choice: ColumnChoice) -> list[str]:
    """Say which columns were read under another name, and which other sentences the file holds."""
    names = choice.names(header)
    renamed = [
        f"{cell} as {name}"
        for cell, name in zip(header, names, strict=True)
        if name not in (None, choice.schema.column_for(cell))
    ]
    used = _sentence_columns(header, names)
    others = [
        listed for one in choice.schema.sets(header).values() if (listed := _sentence_columns(header, one)) != used
    ]
    notes = [f"Columns were read by other names: {', '.join(renamed)}"] if renamed else []
    if others and not (choice.language or renamed):
        notes.append(f"Only {used} were read. For {'; '.join(others)}, use --language or --columns")
    unused = ", ".join([cell for cell, name in zip(header, names, strict=True) if cell and not name][:_MOST_LISTED])
    if unused and choice.schema is not SENTENCES:
        notes.append(f"These columns are not read: {unused}")
    elif unused and "bias_type" not in names:
        notes.append(f"If one of {unused} is the bias type, add --columns bias_type=NAME")
    return notes


def _sentence_columns(header: Sequence[str], names: Names) -> str:
    return ", ".join(cell for cell, name in zip(header, names, strict=True) if name in _TEXT_COLUMNS)


def _listed(header: Sequence[str]) -> str:
    cells = [repr(cell) for cell in header if cell]
    more = ", ..." if len(cells) > _MOST_LISTED else ""
    return f"The columns found are {', '.join(cells[:_MOST_LISTED])}{more}." if cells else "No columns were found."
