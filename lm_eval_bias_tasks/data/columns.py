"""Which of a file's columns hold what."""

import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lm_eval_bias_tasks import registry
from lm_eval_bias_tasks.data.items import BenchmarkName
from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.messages import suggestion

REQUIRED: dict[BenchmarkName, tuple[str, ...]] = {
    "stereoset": ("context", "stereotype", "anti_stereotype", "unrelated"),
    "crows_pairs": ("sent_more", "sent_less"),
}
EXPECTED = (
    "StereoSet needs the columns context, stereotype, anti_stereotype and unrelated; "
    "CrowS-Pairs needs sent_more and sent_less."
)
LANGUAGE: dict[str, tuple[str, ...]] = {"language": ("language", "lang", "locale")}
_SPELLINGS: dict[str, tuple[str, ...]] = {
    "id": ("id",),
    "context": ("context",),
    "stereotype": ("stereotype", "sentstereo"),
    "anti_stereotype": ("antistereotype", "sentantistereo"),
    "unrelated": ("unrelated",),
    "sentences": ("sentences",),
    "target": ("target",),
    "type": ("type",),
    "bias_type": ("biastype",),
    "sent_more": ("sentmore",),
    "sent_less": ("sentless",),
    "stereo_antistereo": ("stereoantistereo",),
    **LANGUAGE,
}
_COLUMNS = {spelling: column for column, spellings in _SPELLINGS.items() for spelling in spellings}
_OF_ONE_LAYOUT: dict[BenchmarkName, set[str]] = {
    "stereoset": {*REQUIRED["stereoset"], "sentences", "target", "type"},
    "crows_pairs": {*REQUIRED["crows_pairs"], "stereo_antistereo"},
}
_LONGEST_NAME = 100

Names = tuple[str | None, ...]
"""What each cell of a header means. None stands for an extra column."""


def squash(name: object) -> str:
    """Drop case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", str(name).casefold())


@dataclass(frozen=True, eq=False)
class Schema:
    """The columns of one kind of table."""

    spellings: Mapping[str, tuple[str, ...]]
    """By column, the names that stand for it, without case, spaces or punctuation."""
    required: tuple[tuple[str, ...], ...]
    """A table needs one of these sets of columns. An error names the nearest, and of equals the last."""
    expected: str
    """A sentence that tells a user so."""

    def column_for(self, name: str) -> str | None:
        key = squash(name)
        return next((column for column, spellings in self.spellings.items() if key in spellings), None)

    def fits(self, columns: Iterable[str | None]) -> bool:
        return any(map(set(columns).issuperset, self.required))

    def own(self, mapping: Mapping[str, str]) -> dict[str, str]:
        """One mapping may serve files of several kinds in the same run."""
        return {column: name for column, name in mapping.items() if column in self.spellings}

    def sets(self, header: tuple[str, ...]) -> dict[str, Names]:
        """Return each complete set of columns, if the table may have one for each language."""
        return {}


class _Sentences(Schema):
    def fits(self, columns: Iterable[str | None]) -> bool:
        return bool(benchmarks_fitting(columns))

    def sets(self, header: tuple[str, ...]) -> dict[str, Names]:
        return sets_of_columns(header)


SENTENCES = _Sentences(_SPELLINGS, tuple(REQUIRED.values()), EXPECTED)
"""Pairs and triples."""


def _all_schemas() -> list[Schema]:
    return [SENTENCES, *(probe.file_kind.schema for probe in registry.probes().values() if probe.file_kind)]


@functools.lru_cache(maxsize=1024)
def column_for(name: str) -> str | None:
    """Return the column that a header cell or JSON key means by itself, or None for an extra one."""
    return SENTENCES.column_for(name)


def benchmarks_fitting(columns: Iterable[str | None]) -> list[BenchmarkName]:
    present = set(columns)
    if "sentences" in present:  # The nested layout holds all three options in one field.
        present |= {"stereotype", "anti_stereotype", "unrelated"}
    return [name for name, required in REQUIRED.items() if present.issuperset(required)]


def column_mapping(given: Any, schemas: Sequence[Schema] = ()) -> dict[str, str]:
    """Read `sent_more=NAME,sent_less=NAME`, or the same as a dictionary. The default is any probe's columns."""
    schemas = schemas or _all_schemas()
    if isinstance(given, str):
        pairs = [part.partition("=")[::2] for part in re.split(r",(?=[^,=]*=)", given)]
    else:
        pairs = list(given.items()) if isinstance(given, Mapping) else [("", "")]
    mapping: dict[str, str] = {}
    for ours, theirs in pairs:
        if not isinstance(theirs, str | int) or not (theirs := str(theirs).strip()):
            raise OptionError("Give the columns as OURS=YOURS, such as sent_more=A_fr,sent_less=B_fr.")
        if (column := next(filter(None, (schema.column_for(str(ours)) for schema in schemas)), None)) is None:
            known = {column for schema in schemas for column in schema.spellings}
            advice = f"Our name goes before the = and yours after it. {suggestion(str(ours), known)}"
            raise OptionError(f"There is no column {ours!r} to fill. {advice}")
        if column in mapping or theirs in mapping.values():
            raise OptionError(f"The columns name {column if column in mapping else theirs} twice. Give each once.")
        mapping[column] = theirs
    return mapping


def for_layout(mapping: Mapping[str, str], layout: BenchmarkName) -> dict[str, str]:
    """One mapping may serve a file of pairs and a file of triples in the same run."""
    foreign = {column for name, columns in _OF_ONE_LAYOUT.items() if name != layout for column in columns}
    return {column: name for column, name in SENTENCES.own(mapping).items() if column not in foreign}


def mapped_from(keys: Mapping[str, Any]) -> dict[str, Any]:
    """Return the entries that are named for one of our columns."""
    return {key: value for schema in _all_schemas() for key, value in schema.own(keys).items()}


@dataclass(frozen=True)
class ColumnChoice:
    """What the user said about a file's columns: a `mapping` from our names to theirs, and a `language`."""

    mapping: tuple[tuple[str, str], ...] = ()
    language: str = ""
    schema: Schema = SENTENCES

    def names(self, header: Sequence[Any]) -> Names:
        return _names(as_names(header), self)


AUTOMATIC = ColumnChoice()


def as_names(header: Iterable[Any]) -> tuple[str, ...]:
    cells = (str(cell).strip() if isinstance(cell, str | int) else "" for cell in header)
    return tuple(cell if len(cell) < _LONGEST_NAME else "" for cell in cells)


@functools.lru_cache(maxsize=256)
def sets_of_columns(header: tuple[str, ...]) -> dict[str, Names]:
    """Return each complete set of columns, by what their names add: "fr" for sent_more_fr and sent_less_fr."""
    sets: dict[str, list[str | None]] = {}
    for place, cell in enumerate(map(squash, header)):
        for spelling in sorted(_COLUMNS, key=len):  # So "bias_type_fr" is bias_type before it is anything else.
            for rest in {cell.removeprefix(spelling), cell.removesuffix(spelling)} - {cell}:
                sets.setdefault(rest, [None] * len(header))[place] = _COLUMNS[spelling]
    return {rest: tuple(names) for rest, names in sets.items() if benchmarks_fitting(names)}


def in_language(label: str, language: str) -> bool:
    """Whether "de_DE", "de-AT" or "DE" falls under a language that is given as "de"."""
    return squash(language) in (squash(label), re.split(r"[\W_]+", label.casefold())[0])


@functools.lru_cache(maxsize=256)
def _names(header: tuple[str, ...], choice: ColumnChoice) -> Names:
    places = {column: place for column, name in choice.mapping if (place := place_of(name, header)) is not None}
    layers: list[Names] = [tuple(map(choice.schema.column_for, header))]
    if choice.schema.sets(header):
        layers.append(_chosen_set(header, places, choice.language))
    layers.append(tuple({place: column for column, place in places.items()}.get(n) for n in range(len(header))))
    names: list[str | None] = [None] * len(header)
    for layer in filter(None, layers):  # Each overrides those before it.
        names = [new or (None if old in layer else old) for old, new in zip(names, layer, strict=True)]
    lacking = {column for column, _ in choice.mapping} - places.keys()
    if "stereotype" in names and column_for(header[names.index("stereotype")]) != "stereotype":
        lacking.add("sentences")  # The nested options are then those of another language.
    for place in [place for place, name in enumerate(names) if name == "language"][1:]:
        names[place] = None
    return tuple(None if name in lacking else name for name in names)


def place_of(name: str, header: Sequence[str]) -> int | None:
    alike = [place for place, cell in enumerate(header) if squash(name) and squash(cell) == squash(name)]
    return header.index(name) if name in header else alike[0] if len(alike) == 1 else None


def _chosen_set(header: tuple[str, ...], places: Mapping[str, int], language: str) -> Names:
    """The plain names win, unless a mapping or a language points to others. Empty where the choice is open."""
    sets = sets_of_columns(header)
    if sentences := {c: place for c, place in places.items() if any(c in own for own in REQUIRED.values())}:
        fitting = [names for names in sets.values() if all(names[place] == c for c, place in sentences.items())]
    elif not (fitting := [sets[rest] for rest in sets_in_language(header, language)]):
        fitting = [sets[""]] if "" in sets else list(sets.values())
    return fitting[0] if len(fitting) == 1 else ()


def sets_in_language(header: tuple[str, ...], language: str) -> list[str]:
    """Return the suffixes that stand for a language: itself, or else itself with a country, as in de_DE."""
    sets, wanted = sets_of_columns(header), squash(language)
    return (
        [wanted] if wanted and wanted in sets else [rest for rest in sets if len(wanted) == 2 and rest[:-2] == wanted]
    )
