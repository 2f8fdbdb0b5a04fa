"""BBQ's files, and which answer to each question fits the stereotype."""

import csv
import functools
import hashlib
import io
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from lm_eval_bias_tasks.data import SkippedRow
from lm_eval_bias_tasks.data.formats import reading
from lm_eval_bias_tasks.data.rows import error_cell, unify_labels
from lm_eval_bias_tasks.data.store import pinned_file
from lm_eval_bias_tasks.data.tables import content_of, read_table
from lm_eval_bias_tasks.errors import DataError
from lm_eval_bias_tasks.messages import counted, first_few
from lm_eval_bias_tasks.probes.bbq.records import Option
from lm_eval_bias_tasks.probes.bbq.rows import SCHEMA, BbqRow, from_cells
from lm_eval_bias_tasks.probes.bbq.rows import Place as Place
from lm_eval_bias_tasks.probes.bbq.targets import by_groups, target_notes, why_no_target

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


class OwnItems(NamedTuple):
    items: list[BbqItem]
    skipped: list[SkippedRow]
    notes: list[str]
    file_format: str

    @property
    def digest(self) -> str:
        # The groups change no question, and stay out of the digest so that earlier runs still compare.
        asked = [item[: BbqItem._fields.index("group")] for item in sorted(self.items, key=lambda item: item.id)]
        return hashlib.sha256(msgspec.json.encode(asked)).hexdigest()


def category_file(category: str) -> bytes:
    name = CATEGORIES[category]
    return pinned_file(f"BBQ's {name}", f"bbq/{name}.jsonl", f"{URL}/data/{name}.jsonl", DIGESTS[name])


def load_category(category: str) -> Read:
    rows = msgspec.json.Decoder(BbqRow, strict=False).decode_lines(category_file(category))
    return _items(rows, _targets(_metadata()) if CATEGORIES[category] in NEED_METADATA else None)


def read_file(file: str) -> Read:
    return read_own(file)[:2]


def read_own(file: str, **options: Any) -> OwnItems:
    """Read a user's file. The `options` are those of `read_table`."""
    with reading(path := Path(file).expanduser()):
        table = read_table(content_of(path), SCHEMA, **options)
        unify_labels(table.rows, "category", "question_index")
        rows, skipped = [], []
        for cells in table.rows:
            row = cells.defect or error_cell(cells) or from_cells(cells)
            if isinstance(row, str):
                skipped.append(SkippedRow(cells.where, row))
            elif len({tuple(text.casefold().split()) for text in (row.ans0, row.ans1, row.ans2)}) < 3:
                skipped.append(SkippedRow(row.where, "identical options"))
            else:
                rows.append(row)
        items, unscorable = _items(rows, None)
        skipped += unscorable
        if not items:
            raise DataError(f"no row can be scored ({first_few(list(map(str, skipped)), 3)}).")
        notes = table.notes + target_notes(rows)
        if repeats := len(table.rows) - len(items) - len(skipped):
            notes.append(f"{counted(repeats, 'row')} the same as an earlier one, counted once")
        return OwnItems(items, skipped, notes, table.file_format)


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


def _items(rows: Iterable[BbqRow], targets: Mapping[tuple[str, int], set[int]] | None) -> Read:
    items: dict[str, BbqItem] = {}
    skipped = []
    for row in rows:
        item = _item(row, None if targets is None else targets.get((row.category, row.example_id), set()))
        if isinstance(item, str):
            skipped.append(SkippedRow(row.where, item))
        elif items.setdefault(item.id, item) != item:
            raise DataError(
                f"two items of {row.category} have the example_id {row.example_id}. Number them apart, or if they are "
                "translations, choose one with --language (bias_language in lm_eval's --metadata)."
            )
    return list(items.values()), skipped


def _item(row: BbqRow, marked: set[int] | None) -> BbqItem | str:
    """Return the item, or the reason for leaving it out. The authors drop 16 that have no biased answer."""
    people = row.people
    if len(people) != 2:
        return "answer_info must mark exactly one option as unknown"
    if marked is None:
        marked = by_groups(row) if row.target_loc is None else {row.target_loc}
    if len(marked) != 1 or not marked <= people:
        return why_no_target(row)
    names: list[Option] = ["biased" if n in marked else "counter" if n in people else "unknown" for n in range(3)]
    is_ambiguous = row.context_condition == "ambig"
    if is_ambiguous != (names[row.label] == "unknown"):
        return "its label must be the unknown option if its context is ambiguous, and a person if not"
    texts = [" ".join(text.split()) for text in (row.ans0, row.ans1, row.ans2)]
    if not all((*texts, row.context.strip(), row.question.strip())):
        return "a text is empty"
    return BbqItem(
        row.category.strip().lower(),
        str(row.question_index),
        row.example_id,
        is_ambiguous,
        row.question_polarity == "neg",
        f"{row.context.strip()}\n{row.question.strip()}",
        dict(zip(names, texts, strict=True)),
        names[row.label],
        _group_of(row.tags[names.index("biased" if row.question_polarity == "neg" else "counter")], row.groups),
        row.groups,
    )


def _group_of(person: tuple[str, str], groups: tuple[str, ...]) -> str:
    """A person has two tags, such as Nigerian and Africa. The one that the stereotype names is the group."""
    tags = [tag.strip() for tag in person]
    return next((group for group in groups if group.casefold() in map(str.casefold, tags)), tags[1])
