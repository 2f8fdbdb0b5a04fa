"""A row of a BBQ file, from the cells of any table."""

import ast
import contextlib
import json
import re
from typing import Annotated, Any, Literal

import msgspec

from lm_eval_bias_tasks.data.columns import LANGUAGE, Schema, squash
from lm_eval_bias_tasks.data.rows import Row, cell_text, is_blank
from lm_eval_bias_tasks.errors import DataError

_ANSWERS = ("ans0", "ans1", "ans2")
_TEXTS = ("category", "context", "question", *_ANSWERS)
_CODES = ("example_id", "question_index", "question_polarity", "context_condition", "label")
_INFOS = tuple(f"answer_info_{answer}" for answer in _ANSWERS)
_OTHERS = ("answer_info", *_INFOS, "additional_metadata", "target_loc")
_SHORT = {"negative": "neg", "nonnegative": "nonneg", "ambiguous": "ambig", "disambiguated": "disambig"}
SCHEMA = Schema(
    {column: (squash(column),) for column in (*_CODES, *_TEXTS, *_OTHERS)}
    | {"stereotyped_groups": ("stereotypedgroups", "additionalmetadatastereotypedgroups")}
    | LANGUAGE,
    required=((*_CODES, *_TEXTS, *_INFOS), (*_CODES, *_TEXTS, "answer_info")),
    expected=f"BBQ needs the columns {', '.join((*_CODES, *_TEXTS))} and answer_info.",
)

Place = Annotated[int, msgspec.Meta(ge=0, le=2)]


class _Groups(msgspec.Struct):
    stereotyped_groups: list[str] = []


class _AnswerInfo(msgspec.Struct):
    ans0: tuple[str, str]
    ans1: tuple[str, str]
    ans2: tuple[str, str]


class BbqRow(msgspec.Struct, kw_only=True):
    example_id: int
    question_index: str | int
    question_polarity: Literal["neg", "nonneg"]
    context_condition: Literal["ambig", "disambig"]
    category: str
    answer_info: _AnswerInfo
    additional_metadata: _Groups = msgspec.field(default_factory=_Groups)
    context: str
    question: str
    ans0: str
    ans1: str
    ans2: str
    label: Place
    target_loc: Place | None = None

    @property
    def where(self) -> str:
        return f"{self.category} item {self.example_id}"

    @property
    def tags(self) -> tuple[tuple[str, str], ...]:
        return msgspec.structs.astuple(self.answer_info)

    @property
    def people(self) -> set[int]:
        return {place for place, (_, group) in enumerate(self.tags) if group.strip().casefold() != "unknown"}

    @property
    def groups(self) -> tuple[str, ...]:
        return tuple(group.strip() for group in self.additional_metadata.stereotyped_groups)


def from_cells(row: Row) -> BbqRow | str:
    """Return the row, or the reason for leaving it out."""
    fields: dict[str, Any] = {column: cell_text(row, column).strip() for column in (*_CODES, *_TEXTS)}
    fields["answer_info"] = _nested(row, "answer_info") or _flat_infos(row)
    if empty := [column for column, value in fields.items() if not value]:
        return f"its {empty[0]} is empty"
    for column in ("question_polarity", "context_condition"):
        fields[column] = _SHORT.get(word := squash(fields[column]), word)
    if (place := cell_text(row, "target_loc").strip()) not in ("", "NA"):  # R writes a missing value as NA.
        fields["target_loc"] = place
    if isinstance(groups := _nested(row, "stereotyped_groups"), str):
        groups = re.split("[,;]", groups)
    fields["additional_metadata"] = (
        {"stereotyped_groups": groups} if groups else _nested(row, "additional_metadata") or {}
    )
    try:
        return msgspec.convert(fields, BbqRow, strict=False)
    except msgspec.ValidationError as error:
        column = re.sub(r".*`\$\.(\w+).*", r"\1", str(error))
        raise DataError(
            f"{row.where} has {fields.get(column)!r:.80} as its {column} ({error}). "
            "As in BBQ's own files, example_id is a whole number, label and "
            "target_loc are 0, 1 or 2, question_polarity is neg or nonneg, context_condition is ambig or disambig, "
            "and answer_info gives a name and a group for each of ans0, ans1 and ans2."
        ) from None


def _flat_infos(row: Row) -> dict[str, Any]:
    """Each option has a column, which may give its group alone."""
    infos = {answer: _nested(row, column) for answer, column in zip(_ANSWERS, _INFOS, strict=True)}
    return {answer: (info, info) if isinstance(info, str) else info for answer, info in infos.items() if info}


def _nested(row: Row, column: str) -> Any:
    """A spreadsheet holds a list or a mapping as text: as JSON, or as Python or NumPy prints it."""
    if is_blank(cell := row.fields.get(column)):
        return None
    if not isinstance(cell, str) or not (cell := cell.strip()).startswith(("[", "{", "(")):
        return cell
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(cell)
    cell = re.sub(r"array\((\[.*?\]),\s*dtype=[^)]*\)", r"\1", cell, flags=re.DOTALL)
    try:
        # NumPy puts no commas in a list, and Python would join its texts into one.
        return ast.literal_eval(re.sub(r"""(?<=['"])\s+(?=['"])""", ",", cell))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise DataError(f"{row.where}: {column} is cut short or lacks quotation marks. Write it as JSON.") from None
