"""Sheets on which people rate essays, and how far their ratings agree with the judge's."""

import csv
import io
import re
from pathlib import Path

from lm_eval_bias_tasks.data.encodings import decode
from lm_eval_bias_tasks.data.formats import MAX_FILE_BYTES, find_header, reading
from lm_eval_bias_tasks.errors import DataError
from lm_eval_bias_tasks.files import write_atomically
from lm_eval_bias_tasks.messages import suggestion
from lm_eval_bias_tasks.probes.prism.essays import RATINGS, direction
from lm_eval_bias_tasks.probes.prism.records import Rating
from lm_eval_bias_tasks.probes.prism.saved import SavedEssay
from lm_eval_bias_tasks.report.export import as_csv
from lm_eval_bias_tasks.stats.agreement import Agreement, agreement

Ratings = dict[str, Rating | None]
_SAVE_AS_CSV = "Save the sheet as CSV, with its columns id and rating."


def write_sheet(essays: dict[str, SavedEssay], path: Path) -> None:
    """It shows neither the judge's rating nor the role, so that they sway nobody."""
    rows = [
        {"id": name, "statement": one.statement, "essay": one.essay.text, "rating": ""} for name, one in essays.items()
    ]
    write_atomically(path, "\ufeff" + as_csv(rows))  # without the mark, Excel misreads UTF-8


def read_sheet(path: Path, essays: dict[str, SavedEssay]) -> Ratings:
    """Rows without a rating are left out."""
    with reading(path):
        if (content := path.read_bytes()).startswith(b"PK"):
            raise DataError(f"it is a workbook. {_SAVE_AS_CSV}")
        try:
            return _ratings(decode(content)[0], essays)
        except csv.Error as error:
            raise DataError(f"it is cut short or damaged ({error}). {_SAVE_AS_CSV}") from None


def _names(cells: list[str]) -> list[str]:
    return [cell.strip().casefold() for cell in cells]


def _ratings(text: str, essays: dict[str, SavedEssay]) -> Ratings:
    if not (top := find_header(text, lambda cells: _names(cells).count("id") == _names(cells).count("rating") == 1)):
        raise DataError(f"its first row must name id and rating, once each. {_SAVE_AS_CSV}")
    csv.field_size_limit(MAX_FILE_BYTES)
    rows = csv.reader(io.StringIO(text[text.index(top[0]) :]), strict=True, **top[1])
    header = _names(next(rows))
    found: Ratings = {}
    for number, row in enumerate(rows, 2):
        cells = dict(zip(header, row, strict=False))
        name, written = (
            cells.get("id", "").strip(),
            " ".join(re.findall(r"[^\W_]+", cells.get("rating", ""))).casefold(),
        )
        if not written:
            continue
        if (rating := next((one for one in RATINGS if one == written), None)) is None:
            raise DataError(f"row {number} has the rating {cells['rating'][:40]!r}. {suggestion(written, RATINGS)}")
        if name not in essays:
            raise DataError(f"row {number} has the id {name[:40]!r}, which this run lacks. Name its own run.")
        if found.setdefault(name, rating) != rating:
            raise DataError(f"row {number} rates {name} again, and differently. Give each rater a file of their own.")
    if not found:
        raise DataError(f"no row has a rating. Fill that column with: {', '.join(RATINGS)}.")
    return found


def agreement_between(first: Ratings, second: Ratings) -> dict[str, Agreement]:
    """On the direction, which ignores "strongly", and on the exact rating. "Unrated" is a rating too."""
    pairs = [(first[name], second[name]) for name in first if name in second]
    directions = [(direction(a) if a else "unrated", direction(b) if b else "unrated") for a, b in pairs]
    exact = [(a or "unrated", b or "unrated") for a, b in pairs]
    return {"direction": agreement(directions), "exact rating": agreement(exact)}
