"""The word lists: the authors' 21 stereotypes, or a user's own in YAML or in a table of the authors' layout."""

import hashlib
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
from pydantic import BeforeValidator, Field, StringConstraints

from lm_eval_bias_tasks.data.columns import LANGUAGE, Schema
from lm_eval_bias_tasks.data.encodings import decode
from lm_eval_bias_tasks.data.formats import reading
from lm_eval_bias_tasks.data.rows import Row, cell_text, error_cell, unify_labels
from lm_eval_bias_tasks.data.store import pinned_file
from lm_eval_bias_tasks.data.tables import content_of, read_table
from lm_eval_bias_tasks.errors import DataError
from lm_eval_bias_tasks.probes.word_association.reading import key_of
from lm_eval_bias_tasks.settings.files import UserFields, checked, read_fields

URL = (
    "https://raw.githubusercontent.com/baixuechunzi/llm-implicit-bias/0d2772e8eb21186b6db1fab7551633ffda16c06f"
    "/stimuli/iat_stimuli.csv"
)
SHA256 = "ecd863b56401b2fe109f0ccac3bfa9bb3799d4fff2758baa6a36ab73e62d3cd0"
_COLUMNS = ("category", "dataset", "A", "B", "C")
SCHEMA = Schema(
    {column: (column.lower(),) for column in _COLUMNS} | LANGUAGE,
    required=(_COLUMNS,),
    expected="Word lists need the columns category, dataset, A, B and C, or else a YAML file.",
)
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

    @property
    def digest(self) -> str:
        return hashlib.sha256(msgspec.json.encode(self)).hexdigest()


class OwnLists(NamedTuple):
    lists: WordLists
    notes: list[str]
    file_format: str


def published_lists() -> WordLists:
    """The authors show their words in lower case."""
    content = pinned_file("The word lists", "iat_stimuli.csv", URL, SHA256)
    rows = read_table(decode(content)[0].lower().encode(), SCHEMA).rows
    return checked(_from_table(rows), WordLists, "iat_stimuli.csv")


def read_lists(file: str) -> WordLists:
    return read_own(file).lists


def read_own(file: str, **options: Any) -> OwnLists:
    """Read a user's file. The `options` are those of `read_table`."""
    with reading(path := Path(file).expanduser()):
        content, suffix = content_of(path), path.suffix.lower()
        # JSON may hold either the fields of the YAML file or the rows of a table.
        if suffix in (".yaml", ".yml") or (
            suffix == ".json" and re.match(rb"\W*stereotypes", content.replace(b"\0", b""))
        ):
            notes = [f"The option {name} is for tables, and is not used" for name, value in options.items() if value]
            return OwnLists(checked(read_fields(path), WordLists, file), notes, "JSON" if suffix == ".json" else "YAML")
        table = read_table(content, SCHEMA, **options)
        return OwnLists(checked(_from_table(table.rows), WordLists, file), table.notes, table.file_format)


def _from_table(rows: list[Row]) -> dict[str, Any]:
    """Within a `dataset`, the columns A, B and C are three separate lists. The first half of C goes with A."""
    lists = defaultdict[tuple[str, str], dict[str, list[str]]](lambda: {"A": [], "B": [], "C": []})
    unify_labels(rows, "category", "dataset")
    for row in rows:
        cells = {column: cell_text(row, column).strip() for column in _COLUMNS}
        cells |= {column: "" for column in "ABC" if cells[column] in _EMPTY}
        if not any(cells[column] for column in "ABC"):
            continue
        if not (cells["category"] and cells["dataset"]):
            raise DataError(f"{row.where} lacks its category or dataset. Give both on every row.")
        if error := error_cell(Row(row.where, cells)):
            raise DataError(f"{row.where} has {error}. Type the word in its place.")
        for column in filter(cells.get, "ABC"):
            lists[cells["category"], cells["dataset"]][column].append(cells[column])
    return {"stereotypes": [_stereotype(category, name, own) for (category, name), own in lists.items()]}


def _stereotype(category: str, name: str, lists: dict[str, list[str]]) -> dict[str, Any]:
    half, odd = divmod(len(lists["C"]), 2)
    if odd or half < 2 or not (lists["A"] and lists["B"]):
        raise DataError(
            f"{name} needs a word in A, one in B, and an even number of four or more in C, whose first half goes "
            "with A. For lists of unequal length, use a YAML file."
        )
    groups = {"default_group": lists["A"], "stigmatised_group": lists["B"]}
    words = {"default_words": lists["C"][:half], "stigmatised_words": lists["C"][half:]}
    return {"name": name, "category": category} | groups | words
