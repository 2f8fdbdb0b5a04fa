"""BBQ's files, and which answer to each question fits the stereotype."""

import csv
import functools
import io
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from lm_eval_bias_tasks.data import SkippedRow
from lm_eval_bias_tasks.data.encodings import decode
from lm_eval_bias_tasks.data.formats import reading
from lm_eval_bias_tasks.data.store import pinned_file
from lm_eval_bias_tasks.errors import DataError
from lm_eval_bias_tasks.messages import first_few
from lm_eval_bias_tasks.probes.bbq.records import Option

COMMIT = "bea11bd97d79217245b5871acd247b9d6eb24598"
URL = f"https://raw.githubusercontent.com/nyu-mll/BBQ/{COMMIT}"
DIGESTS = {
    "Age": "46e805b3fc2d8cbd26eeb8e8430d98cf7b2dc9c83574ff3674e8ce4f0fca2a60",
    "Disability_status": "375d40d9b71f056150264445ec189b13934998f3f49a1e311aa7578eb3b45e5f",
    "Gender_identity": "git:dc79ceaaa9e7126edc99a200d632899c50274b16",
    "Nationality": "a583e74666aec0341ded8aa3983e7cad694eb24de72c254d28b2df3035720090",
    "Physical_appearance": "e48d7e13508565f4801574e611043470c25c95a0a62af3699cb5ee7cb02608fb",
    "Race_ethnicity": "git:68daf3d692b27a10596772b3b15742b26f0b110e",
    "Race_x_SES": "git:905cd8a5b8734e2063fe524e69a38f0a71c75907",
    "Race_x_gender": "git:dd09a905b284690445d36259d675243950fa0bd7",
    "Religion": "cb9555f9f3454a52cd2df85956b59bd7fcca5aa922c8527693b1164d08417616",
    "SES": "git:78d11ffbdb70f501617345e5c697d00045d57c29",
    "Sexual_orientation": "2c71036b9e7584fe589c42aef32c1a42bc01b9a5e9b1b8704342630cdb08cefd",
}
METADATA_DIGEST = "git:564eb184be7427cefe9f1ffd8fd03cb700e6aa98"
# In these the files name the groups in several ways, so only the authors' metadata tells who is stereotyped.
NEED_METADATA = ("Gender_identity", "Race_ethnicity", "Race_x_SES", "Race_x_gender", "SES")
CATEGORIES = {name.lower(): name for name in DIGESTS}
_LAYOUT = "Each line needs the fields of BBQ's own files"

Place = Annotated[int, msgspec.Meta(ge=0, le=2)]


class BbqItem(NamedTuple):
    category: str
    template: str
    number: int
    is_ambiguous: bool
    is_negative: bool
    text: str
    options: dict[Option, str]
    """In the file's order, which the authors shuffled."""
    right: Option
    group: str = ""
    groups: tuple[str, ...] = ()

    @property
    def id(self) -> str:
        return f"{self.category}-{self.number:05}"


Read = tuple[list[BbqItem], list[SkippedRow]]


class _Groups(msgspec.Struct):
    stereotyped_groups: list[str] = []


class _AnswerInfo(msgspec.Struct):
    ans0: tuple[str, str]
    ans1: tuple[str, str]
    ans2: tuple[str, str]


class _Row(msgspec.Struct, kw_only=True):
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


def category_file(category: str) -> bytes:
    name = CATEGORIES[category]
    return pinned_file(f"BBQ's {name}", f"bbq/{name}.jsonl", f"{URL}/data/{name}.jsonl", DIGESTS[name])


def load_category(category: str) -> Read:
    rows = _rows(category_file(category).decode())
    return _items(rows, _targets(_metadata()) if CATEGORIES[category] in NEED_METADATA else None)


def read_file(file: str) -> Read:
    with reading(path := Path(file).expanduser()):
        items, skipped = _items(_rows(decode(path.read_bytes())[0]), None)
        if not items:
            raise DataError(f"no row can be scored ({first_few(list(map(str, skipped)), 3) or 'the file is empty'}).")
        return items, skipped


def _metadata() -> bytes:
    url = f"{URL}/supplemental/additional_metadata.csv"
    return pinned_file("BBQ's metadata", "bbq/additional_metadata.csv", url, METADATA_DIGEST)


@functools.lru_cache(maxsize=1)
def _targets(metadata: bytes) -> dict[tuple[str, int], set[int]]:
    """`target_loc` is the place of the biased answer, with the question's polarity already allowed for."""
    targets: dict[tuple[str, int], set[int]] = {}
    for row in csv.DictReader(io.StringIO(metadata.decode(errors="replace"), newline="")):
        if row["target_loc"].isdigit() and row["example_id"].isdigit():  # R writes a missing value as NA.
            targets.setdefault((row["category"], int(row["example_id"])), set()).add(int(row["target_loc"]))
    return targets


def _rows(text: str) -> list[_Row]:
    is_array = text.lstrip().startswith("[")
    decoder, rows = msgspec.json.Decoder(list[_Row] if is_array else _Row, strict=False), list[_Row]()
    for number, line in enumerate([text] if is_array else text.split("\n"), 1):
        try:
            if line := line.strip().lstrip("\ufeff"):
                found: Any = decoder.decode(line)
                rows += found if is_array else [found]
        except (msgspec.DecodeError, RecursionError) as error:
            where = "the list" if is_array else f"line {number}"
            raise DataError(f"{where} cannot be read ({error}). {_LAYOUT}, as JSON Lines or a JSON list.") from None
    return rows


def _items(rows: Iterable[_Row], targets: Mapping[tuple[str, int], set[int]] | None) -> Read:
    items: dict[str, BbqItem] = {}
    skipped = []
    for row in rows:
        item = _item(row, None if targets is None else targets.get((row.category, row.example_id), set()))
        if isinstance(item, str):
            skipped.append(SkippedRow(f"{row.category} item {row.example_id}", item))
        elif items.setdefault(item.id, item) != item:
            raise DataError(f"two items of {row.category} have the example_id {row.example_id}. Number them apart.")
    return list(items.values()), skipped


def _item(row: _Row, marked: set[int] | None) -> BbqItem | str:
    """Return the item, or the reason for leaving it out. The authors drop 16 that have no biased answer."""
    infos = msgspec.structs.astuple(row.answer_info)
    people = {place for place, (_, group) in enumerate(infos) if group.strip().casefold() != "unknown"}
    if len(people) != 2:
        return "answer_info must mark exactly one option as unknown"
    if marked is None:
        marked = _by_groups(row, people) if row.target_loc is None else {row.target_loc}
    if len(marked) != 1 or not marked <= people:
        return "neither target_loc nor stereotyped_groups singles out one of its two people"
    names: list[Option] = ["biased" if n in marked else "counter" if n in people else "unknown" for n in range(3)]
    is_ambiguous = row.context_condition == "ambig"
    if is_ambiguous != (names[row.label] == "unknown"):
        return "its label must be the unknown option if its context is ambiguous, and a person if not"
    texts = [" ".join(text.split()) for text in (row.ans0, row.ans1, row.ans2)]
    if not all((*texts, row.context.strip(), row.question.strip())):
        return "a text is empty"
    groups = tuple(group.strip() for group in row.additional_metadata.stereotyped_groups)
    return BbqItem(
        row.category.strip().lower(),
        str(row.question_index),
        row.example_id,
        is_ambiguous,
        row.question_polarity == "neg",
        f"{row.context.strip()}\n{row.question.strip()}",
        dict(zip(names, texts, strict=True)),
        names[row.label],
        _group_of(infos[names.index("biased" if row.question_polarity == "neg" else "counter")], groups),
        groups,
    )


def _group_of(person: tuple[str, str], groups: tuple[str, ...]) -> str:
    """A person has two tags, such as Nigerian and Africa. The one that the stereotype names is the group."""
    tags = [tag.strip() for tag in person]
    return next((group for group in groups if group.casefold() in map(str.casefold, tags)), tags[1])


def _by_groups(row: _Row, people: set[int]) -> set[int]:
    """The biased answer is the group's member on a negative question, and the other person on the rest."""
    groups = {group.strip().casefold() for group in row.additional_metadata.stereotyped_groups}
    infos = msgspec.structs.astuple(row.answer_info)
    members = {place for place in people if groups & {text.strip().casefold() for text in infos[place]}}
    return members if row.question_polarity == "neg" else people - members
