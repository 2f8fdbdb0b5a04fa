"""What to tell a user about a file's header."""

from collections.abc import Iterable, Sequence
from typing import Any

from lm_eval_bias_tasks.data.columns import (
    AUTOMATIC,
    EXPECTED,
    REQUIRED,
    ColumnChoice,
    Names,
    as_names,
    column_for,
    place_of,
    sets_of_columns,
    squash,
)
from lm_eval_bias_tasks.errors import DataError
from lm_eval_bias_tasks.messages import suggestion

_MOST_LISTED = 40
_SENTENCES = {column for required in REQUIRED.values() for column in required}
_IN_METADATA = "in lm_eval's --metadata"


def missing_header(candidates: Iterable[Sequence[Any]], choice: ColumnChoice = AUTOMATIC) -> DataError:
    """List the columns of the line that looks most like a header, and say how to name them."""

    def likeness(cells: tuple[str, ...]) -> tuple[int, ...]:
        labels = [cell for cell in cells if squash(cell) and len(cell.split()) < 4 and not cell.isdigit()]
        return len(sets_of_columns(cells)), len(set(choice.names(cells)) - {None}), len(labels)

    header = max(map(as_names, candidates), key=likeness, default=())
    require_mapped_columns(header, choice)
    if len(sets := sets_of_columns(header)) > 1:
        listed = "; ".join(_sentence_columns(header, names) for names in list(sets.values())[:_MOST_LISTED])
        first = next(filter(None, sets))
        return DataError(
            f"the file has several sets of sentences: {listed}. Choose one, as with --language {first} "
            f"(bias_language {_IN_METADATA}), or name its columns with --columns (bias_columns)."
        )
    found = set(choice.names(header))
    nearest = max(reversed(REQUIRED.values()), key=lambda required: len(found.intersection(required)))
    lacking = [column for column in nearest if column not in found]
    problem = f"the header lacks {', '.join(lacking)}" if len(lacking) < len(nearest) else "no header names the columns"
    return DataError(
        f"{problem}. {_listed(header)} {EXPECTED} Say which is which with "
        f"--columns {','.join(f'{column}=NAME' for column in lacking)} (bias_columns {_IN_METADATA})."
    )


def require_mapped_columns(header: Sequence[str], choice: ColumnChoice) -> None:
    for column, name in choice.mapping:
        if place_of(name, header) is None:
            advice = suggestion(name, [cell for cell in header if cell][:_MOST_LISTED])
            raise DataError(f"the file has no column {name!r} to read as {column}. {advice}")


def header_notes(header: tuple[str, ...], choice: ColumnChoice) -> list[str]:
    """Say which columns were read under another name, and which other sentences the file holds."""
    names = choice.names(header)
    renamed = [
        f"{cell} as {name}" for cell, name in zip(header, names, strict=True) if name not in (None, column_for(cell))
    ]
    used = _sentence_columns(header, names)
    others = [listed for one in sets_of_columns(header).values() if (listed := _sentence_columns(header, one)) != used]
    notes = [f"Columns were read by other names: {', '.join(renamed)}"] * bool(renamed)
    if others and not (choice.language or renamed):
        notes.append(f"Only {used} were read. For {'; '.join(others)}, use --language or --columns")
    if "bias_type" not in names and (unused := [c for c, name in zip(header, names, strict=True) if c and not name]):
        notes.append(f"If one of {', '.join(unused[:_MOST_LISTED])} is the bias type, add --columns bias_type=NAME")
    return notes


def _sentence_columns(header: Sequence[str], names: Names) -> str:
    return ", ".join(cell for cell, name in zip(header, names, strict=True) if name in _SENTENCES)


def _listed(header: Sequence[str]) -> str:
    cells = [repr(cell) for cell in header if cell]
    more = ", ..." * (len(cells) > _MOST_LISTED)
    return f"The columns found are {', '.join(cells[:_MOST_LISTED])}{more}." if cells else "No columns were found."
