"""Files that hold several languages, one to a row. Those with one to a column are read by `columns`."""

from collections.abc import Sequence
from dataclasses import replace

from lm_eval_bias_tasks.data.columns import in_language, sets_in_language, sets_of_columns
from lm_eval_bias_tasks.data.rows import Row, is_blank
from lm_eval_bias_tasks.errors import DataError
from lm_eval_bias_tasks.messages import first_few, suggestion


def rows_in(language: str, rows: list[Row]) -> list[Row]:
    if not language:
        return rows
    has_it = [len(sets_in_language(row.header, language)) == 1 for row in rows]
    if any(has_it):  # An object of JSON may lack a translation.
        lacks = f"no sentences in {language}"
        return [row if whole else replace(row, defect=lacks) for row, whole in zip(rows, has_it, strict=True)]
    if chosen := [row for row in rows if in_language(str(row.fields.get("language") or ""), language)]:
        return chosen
    if offered := [*_languages(rows), *filter(None, sets_of_columns(rows[0].header))]:
        raise DataError(f"the file has no sentences in {language!r}. {suggestion(language, offered)}")
    raise DataError("no column names a language. Leave that option out, or add --columns language=NAME.")


def language_notes(rows: Sequence[Row]) -> list[str]:
    if len(found := _languages(rows)) < 2:
        return []
    advice = "Choose one with --language (bias_language in lm_eval's --metadata)"
    return [f"The rows are in several languages, which are pooled: {first_few(found)}. {advice}"]


def _languages(rows: Sequence[Row]) -> list[str]:
    return sorted({str(label).strip() for row in rows if not is_blank(label := row.fields.get("language"))})
