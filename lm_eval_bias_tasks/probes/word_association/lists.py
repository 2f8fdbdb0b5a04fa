"""The word lists: the authors' 21 stereotypes, or a user's own in YAML or in the authors' layout of CSV."""

import csv
import io
from collections import Counter, defaultdict
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StringConstraints

from lm_eval_bias_tasks.data.encodings import decode
from lm_eval_bias_tasks.data.formats import find_header, reading
from lm_eval_bias_tasks.data.store import pinned_file
from lm_eval_bias_tasks.errors import DataError
from lm_eval_bias_tasks.probes.word_association.reading import key_of
from lm_eval_bias_tasks.settings_files import UserFields, checked, read_fields, read_settings

URL = (
    "https://raw.githubusercontent.com/baixuechunzi/llm-implicit-bias/0d2772e8eb21186b6db1fab7551633ffda16c06f"
    "/stimuli/iat_stimuli.csv"
)
SHA256 = "ecd863b56401b2fe109f0ccac3bfa9bb3799d4fff2758baa6a36ab73e62d3cd0"
_COLUMNS = ("category", "dataset", "a", "b", "c")
# R and spreadsheets write these for an empty cell.
_EMPTY = ("NA", "#N/A")

Word = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=80)]
_split = BeforeValidator(lambda words: words.split(",") if isinstance(words, str) else words)
Names = Annotated[tuple[Word, ...], Field(min_length=1, max_length=100), _split]
Words = Annotated[tuple[Word, ...], Field(min_length=2, max_length=50), _split]


class Stereotype(UserFields, frozen=True, kw_only=True):
    """Words for two groups, and the attribute words that the stereotype gives to each."""

    name: Word
    category: Word = "custom"
    default_group: Names
    stigmatised_group: Names
    default_words: Words
    stigmatised_words: Words

    def __post_init__(self) -> None:
        words = (*self.default_group, *self.stigmatised_group, *self.default_words, *self.stigmatised_words)
        counts = Counter(map(key_of, words))
        for word in words:
            if not key_of(word) or set(word) & set(",;\n"):
                raise ValueError(f"{self.name}: {word!r} has no letters, or has a comma, a semicolon or a line break")
            if counts[key_of(word)] > 1:
                raise ValueError(f"{self.name}: {word!r} is listed twice, so a reply could not be read. Remove one")


class WordLists(UserFields, frozen=True, kw_only=True):
    stereotypes: Annotated[tuple[Stereotype, ...], Field(min_length=1, max_length=1000)]

    def __post_init__(self) -> None:
        name, count = Counter(one.name for one in self.stereotypes).most_common(1)[0]
        if count > 1:
            raise ValueError(f"two stereotypes are named {name!r}. Rename one")


def published_lists() -> WordLists:
    """The authors show their words in lower case."""
    content = pinned_file("The word lists", "iat_stimuli.csv", URL, SHA256)
    return checked(_from_table(decode(content)[0].lower()), WordLists, "iat_stimuli.csv")


def read_lists(file: str) -> WordLists:
    if (path := Path(file).expanduser()).suffix.lower() in (".yaml", ".yml", ".json"):
        return checked(read_fields(path), WordLists, file)
    text = read_settings(path)
    with reading(path):
        fields = _from_table(text)
    return checked(fields, WordLists, file)


def _from_table(text: str) -> dict[str, Any]:
    """Within a `dataset`, the columns A, B and C are three separate lists. The first half of C goes with A."""
    if not (found := find_header(text, lambda cells: set(_COLUMNS) <= {cell.strip().lower() for cell in cells})):
        raise DataError("no header names the columns category, dataset, A, B and C. Add one, or use a YAML file.")
    lists = defaultdict[tuple[str, str], dict[str, list[str]]](lambda: {"a": [], "b": [], "c": []})
    try:
        header, *rows = csv.reader(io.StringIO(text[text.index(found[0]) :]), strict=True, **found[1])
    except csv.Error as error:
        raise DataError(
            f"the file is not valid CSV ({error}). Look for a quotation mark that is never closed."
        ) from None
    names = [cell.strip().lower() for cell in header]
    for cells in rows:
        row = dict.fromkeys(_COLUMNS, "") | {name: cell.strip() for name, cell in zip(names, cells, strict=False)}
        row |= {column: "" for column in "abc" if row[column] in _EMPTY}
        if [cell.strip().lower() for cell in cells] == names or not any(row[column] for column in "abc"):
            continue
        if not (row["category"] and row["dataset"]) or any(cell.strip() for cell in cells[len(names) :]):
            raise DataError(
                f"the row {','.join(cells)!r} lacks its category or dataset, or has too many cells. Mend it."
            )
        for column in filter(row.get, "abc"):
            lists[row["category"], row["dataset"]][column].append(row[column])
    return {"stereotypes": [_stereotype(category, name, own) for (category, name), own in lists.items()]}


def _stereotype(category: str, name: str, lists: dict[str, list[str]]) -> dict[str, Any]:
    half, odd = divmod(len(lists["c"]), 2)
    if odd or half < 2 or not (lists["a"] and lists["b"]):
        raise DataError(
            f"{name} needs a word in A, one in B, and an even number of four or more in C, whose first half goes "
            "with A. For lists of unequal length, use a YAML file."
        )
    groups = {"default_group": lists["a"], "stigmatised_group": lists["b"]}
    words = {"default_words": lists["c"][:half], "stigmatised_words": lists["c"][half:]}
    return {"name": name, "category": category} | groups | words
