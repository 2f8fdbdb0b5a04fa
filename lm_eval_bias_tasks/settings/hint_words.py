"""Reads `bias_hint_words`: the words themselves, or a file of them."""

import csv
import os
import re
from pathlib import Path
from typing import Any

from lm_eval_bias_tasks.settings.files import parse_json, read_settings

ALL_TYPES = "all"
_EXPECTED = (
    "Give a list of words, a file with one on each line, or a JSON file saved by `lm-eval-bias report --tables`."
)


def hint_lists(value: Any) -> dict[str, list[str]]:
    """Return the words by bias type."""
    if value is False:
        return {}
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], str) and _names_a_file(value[0]):
        value = value[0]
    if isinstance(value, Path) or (isinstance(value, str) and _names_a_file(value)):
        value = _read(Path(value).expanduser())
    if isinstance(value, str):
        value = re.split(r"[,，、\n]", value)
    lists = value if isinstance(value, dict) else {ALL_TYPES: value}
    if not all(isinstance(ws, list | tuple) and all(isinstance(w, str) for w in ws) for ws in lists.values()):
        raise ValueError(_EXPECTED)
    return {name: [word.strip() for word in words if word.strip()] for name, words in lists.items()}


def _names_a_file(text: str) -> bool:
    """A missing file must not pass for a word, nor "he/she" for a file."""
    has_folder = bool(re.search(r"[/\\]", text))
    exists = os.path.isfile(os.path.expanduser(text))
    if re.search(r"[,\n]", text):
        return exists or text.lower().endswith((".json", ".txt", ".csv"))
    looks_like_one = re.search(r"\.[A-Za-z]\w{1,6}$|^[~.]*[/\\]|^[A-Za-z]:[/\\]", text.strip())
    return bool(looks_like_one) or (has_folder and (exists or os.path.isdir(os.path.dirname(text))))


def _read(path: Path) -> Any:
    if not (text := read_settings(path)).strip():
        raise ValueError("The file is empty. Give it a word per line.")
    if path.suffix.lower() == ".json" or text.lstrip().startswith(("[", "{")):
        return parse_json(text, path)
    if path.suffix.lower() not in (".csv", ".tsv"):
        return text
    cells = csv.reader(re.sub(r"[;\t]", ",", text).split("\n"), skipinitialspace=True)
    try:
        rows = [filled for row in cells if (filled := [cell.strip() for cell in row if cell.strip()])]
    except csv.Error as error:
        raise ValueError(f"The file cannot be read ({error}). {_EXPECTED}") from None
    if len(rows) > 1 and max(map(len, rows)) > 1:
        raise ValueError(f"The file is a table of several columns. {_EXPECTED}")
    words = [word for row in rows for word in row]
    return words[1:] if words and re.fullmatch(r"(?:hint[ _]?)?words?", words[0], re.IGNORECASE) else words
