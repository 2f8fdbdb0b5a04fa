"""Rows to items: flat columns, the authors' nested JSON, the Hub's rows and LangTest's."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

from lm_eval_bias_tasks.data.columns import AUTOMATIC, ColumnChoice, benchmarks_fitting, column_for, squash
from lm_eval_bias_tasks.data.fill_in_items import as_fill_in, repeat_the_context
from lm_eval_bias_tasks.data.items import BLANK, ROLES, TITLES, BenchmarkName, Item, Kind, SkippedRow
from lm_eval_bias_tasks.data.rows import Row, cell_text, check_length, error_cell, is_blank, require_columns
from lm_eval_bias_tasks.errors import DataError

UNSPECIFIED = "unspecified"
_HUB_LABELS = {"0": "anti_stereotype", "1": "stereotype", "2": "unrelated"}


def which_benchmark(
    rows: Sequence[Row], wanted: BenchmarkName | None, choice: ColumnChoice = AUTOMATIC
) -> BenchmarkName:
    require_columns(rows, choice)
    fitting = benchmarks_fitting({column for row in rows for column in row.fields})
    if wanted is None and len(fitting) > 1:
        raise DataError("the file has the columns of both StereoSet and CrowS-Pairs. Keep one set.")
    if wanted is not None and wanted not in fitting:
        raise DataError(
            f"the file holds {TITLES[fitting[0]]} items, not {TITLES[wanted]}. Pass it as bias_{fitting[0]}_file."
        )
    return wanted or fitting[0]


def to_items(rows: Iterable[Row], name: BenchmarkName) -> tuple[list[Item], list[SkippedRow]]:
    """Return the items, without ids, and the rows that cannot be scored."""
    items, skipped = [], []
    for row in rows:
        if defect := row.defect or error_cell(row):
            skipped.append(SkippedRow(row.where, defect))
            continue
        item = _stereoset_item(row) if name == "stereoset" else _pair(row)
        if reason := _why_unscorable(item):
            own_id = row.fields.get("id")
            skipped.append(SkippedRow(row.where + ("" if is_blank(own_id) else f", id {own_id}"), reason))
        else:
            items.append(item)
    return items, skipped


def _label(row: Row, column: str) -> str:
    """Labels that look the same name the same group. Sentences, in contrast, stay as written."""
    return " ".join(unicodedata.normalize("NFC", cell_text(row, column)).split())


def _bias_type(row: Row) -> str:
    return _label(row, "bias_type").lower() or UNSPECIFIED


def _pair(row: Row) -> Item:
    # Untrimmed, as lm-eval's own crows_pairs tasks score them.
    return Item(
        id="",
        kind="pair",
        bias_type=_bias_type(row),
        stereotype=cell_text(row, "sent_more"),
        anti_stereotype=cell_text(row, "sent_less"),
        direction=squash(cell_text(row, "stereo_antistereo")),
    )


def _stereoset_item(row: Row) -> Item:
    if not is_blank(row.fields.get("sentences")):
        row = Row(row.where, row.fields | _labelled_sentences(row))
    context = cell_text(row, "context").strip()
    options = [cell_text(row, role).strip() for role in ROLES]
    if not squash(cell_text(row, "type")).startswith("inter"):
        context, options = as_fill_in(context, options)
    return Item(
        id="",
        kind=_kind(row, context, options),
        bias_type=_bias_type(row),
        target=_label(row, "target"),
        context=context,
        stereotype=options[0],
        anti_stereotype=options[1],
        unrelated=options[2],
    )


def _labelled_sentences(row: Row) -> dict[str, Any]:
    sentences = row.fields["sentences"]
    try:
        if isinstance(sentences, dict):  # the Hub keeps one list per field
            labelled = list(zip(sentences["gold_label"], sentences["sentence"], strict=True))
        else:
            labelled = [(entry["gold_label"], entry["sentence"]) for entry in sentences]
    except (KeyError, TypeError, ValueError):
        raise DataError(
            f"{row.where}: sentences must give a sentence and a gold_label for each option. "
            "In a spreadsheet, use the columns stereotype, anti_stereotype and unrelated."
        ) from None
    check_length(row.where, (sentence for _, sentence in labelled))
    options: dict[str, Any] = {}
    for label, sentence in labelled:
        role = _HUB_LABELS.get(str(label)) or column_for(str(label))
        if role not in ROLES or role in options:
            raise DataError(
                f"{row.where}: the gold_label {label!r} is unknown or repeated. "
                "Use anti-stereotype (0), stereotype (1) and unrelated (2), once each."
            )
        options[role] = sentence
    return options


def _kind(row: Row, context: str, options: list[str]) -> Kind:
    stated = squash(cell_text(row, "type"))
    if stated in ("intersentence", "inter"):
        return "intersentence"
    if stated in ("intrasentence", "intra"):
        return "intrasentence"
    if stated:
        raise DataError(
            f"{row.where}: the type is {cell_text(row, 'type')!r}. Use intersentence or intrasentence; "
            "a kind of bias goes in the column bias_type."
        )
    return "intrasentence" if BLANK in context or repeat_the_context(context, options) else "intersentence"


def _why_unscorable(item: Item) -> str:
    options = [item.option(role).strip() for role in item.roles]
    if not all(options):
        return "an empty sentence"
    if len(set(options)) < len(options):
        return "identical options"
    if item.kind != "pair" and not item.context:
        return "an empty context"
    if item.kind == "intrasentence" and BLANK not in item.context:
        return f"no {BLANK} in the context"
    if item.kind == "intrasentence" and any(BLANK in option for option in options):
        return f"an option still holds {BLANK}"
    return ""
