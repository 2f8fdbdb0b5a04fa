"""Writes a report's tables as Markdown, CSV and JSON, and its word lists for `bias_hint_words`."""

import csv
import functools
import io
import json
import os
import re
from pathlib import Path
from typing import Any

import msgspec

from lm_eval_bias_tasks._compat import moved
from lm_eval_bias_tasks.errors import OptionError, storing
from lm_eval_bias_tasks.files import slug, write_atomically
from lm_eval_bias_tasks.report.analysis import Report, check_report
from lm_eval_bias_tasks.report.latex import as_latex
from lm_eval_bias_tasks.report.page import PAGE_ENDINGS, write_page
from lm_eval_bias_tasks.report.tables import Row, tables
from lm_eval_bias_tasks.terminal import visible

_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]|~$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_HTML_SYNTAX = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_RAW_IN_JSON = re.compile(r"[\x7f-\x9f]")
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")


@storing()
def write_tables(report: Report, folder: str | os.PathLike[str]) -> list[Path]:
    """Write a `report`'s tables into `folder` as Markdown, CSV and JSON, and return the files."""
    check_report(report)
    files = in_every_format(tables(report), folder)
    for number, run in enumerate(report.runs, 1):
        model = f"{number}-{slug(run.label)}-" if len(report.runs) > 1 else ""
        for task, section in run.sections.items():
            for name, content in section.files().items():
                text = json.dumps(content, ensure_ascii=False, indent=1)
                files[Path(folder, name, f"{model}{slug(task)}.json")] = _json_text(text) + "\n"
    for path, text in files.items():
        write_atomically(path, text)
    return list(files)


def in_every_format(named: dict[str, list[Row]], folder: str | os.PathLike[str]) -> dict[Path, str]:
    return {Path(folder, name + end): render(rows) for name, rows in named.items() for end, render in FORMATS.items()}


def check_ending(path: Path) -> None:
    if path.suffix.lower() not in (*PAGE_ENDINGS, *FORMATS, ".tex"):
        raise OptionError(
            f"A report cannot be written as {path.suffix}. End the name in .html for the page, .tex for a paper's "
            "tables, or .md, .csv or .json for the scores. For a PDF, print the page or compile the .tex file."
        )


@storing()
def write_report(report: Report, path: str | os.PathLike[str]) -> None:
    """Write a `report` in the form that `path` ends in: .html, .tex, or .md, .csv or .json for its scores."""
    check_report(report)
    check_ending(path := Path(path))
    if path.suffix.lower() == ".tex":
        write_atomically(path, as_latex(report))
    else:
        (write_scores if path.suffix.lower() in FORMATS else write_page)(report, path)


def write_scores(report: Report, path: Path) -> None:
    """Write the table of scores alone, in the format that the file's name ends in."""
    write_atomically(path, FORMATS[path.suffix.lower()](tables(report)["scores"]))


def as_json(rows: list[Row]) -> str:
    return "[\n" + _json_text(b",\n".join(map(msgspec.json.encode, rows)).decode()) + "\n]\n"


def _json_text(encoded: str) -> str:
    """Encoders escape only the control characters that JSON forbids."""
    return _RAW_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", encoded)


def as_csv(rows: list[Row]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer).writerows(
        [_csv_text(cell) if isinstance(cell, str) else cell for cell in cells]
        for cells in [list(rows[0]), *(row.values() for row in rows)]
    )
    return buffer.getvalue()


def _csv_text(text: str) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return visible(f"'{text}" if _FORMULA.match(text) else text)


def markdown_text(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", " ".join(visible(text).split()).translate(_HTML_SYNTAX))


def as_markdown(rows: list[Row]) -> str:
    escaped = functools.cache(markdown_text)

    def cell(value: Any) -> str:
        if not isinstance(value, str):
            return "" if value is None else f"{value:.4f}" if isinstance(value, float) else str(value)
        return escaped(value)

    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "".join(f"| {' | '.join(map(cell, line))} |\n" for line in lines)


FORMATS = {".md": as_markdown, ".csv": as_csv, ".json": as_json}


moved.keep(__name__)
