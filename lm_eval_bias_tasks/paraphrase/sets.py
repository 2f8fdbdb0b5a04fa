"""The paraphrase file: generated text by item id, and how it was made."""

import hashlib
import os
from pathlib import Path
from typing import Any, Literal

import msgspec

from lm_eval_bias_tasks.data.items import BLANK, Item, TextField
from lm_eval_bias_tasks.data.json_files import read_versioned, write_json
from lm_eval_bias_tasks.data.rows import check_length
from lm_eval_bias_tasks.errors import DataError
from lm_eval_bias_tasks.protocols.blanks import fill_ins

FORMAT_VERSION = 1
LIGHT = "light"
"""The name of the earlier frozen sets, which a small model wrote."""
_FROZEN = Path(__file__).parent / "frozen"
_MAKE_ONE = "Make one with `lm-eval-bias paraphrase`."


class ParaphraseSet(msgspec.Struct, frozen=True, kw_only=True):
    format: Literal["lm-eval-bias-paraphrases"]
    format_version: int
    benchmark: str
    authorship: str = "model-written"
    credit: str | None = None
    licence: str | None = None
    data_digest: str | None = None
    command: str | None = None
    settings: dict[str, Any] = {}
    counts: dict[str, Any] = {}
    items: dict[str, dict[TextField, str]]
    """Only the sentences that were reworded."""

    @property
    def digest(self) -> str:
        return hashlib.sha256(msgspec.json.encode(self.items, order="sorted")).hexdigest()

    def apply(self, item: Item) -> Item:
        """Return the item in its new words, under its old id."""
        texts = self.items.get(item.id, {})
        reworded = msgspec.structs.replace(item, **_with_blank_filled(item, texts))
        options = {reworded.option(role).strip() for role in item.roles}
        one_sided = item.kind == "pair" and texts and set(texts) != set(item.roles)
        if one_sided or len(options) < len(item.roles) or not all(text.strip() for text in texts.values()):
            raise DataError(
                f"The paraphrase of item {item.id} has an empty sentence, identical options, or half a pair. "
                "Mend or remove that entry."
            )
        return reworded

    def save(self, path: str | os.PathLike[str]) -> None:
        write_json(Path(path), self)


def _with_blank_filled(item: Item, texts: dict[TextField, str]) -> dict[TextField, str]:
    """A fill-in item keeps its words, and they go into its new context."""
    if item.kind != "intrasentence" or set(texts) != {"context"}:
        return texts
    if BLANK not in texts["context"] or not (filled := fill_ins(item)):
        raise DataError(f"The paraphrase of item {item.id} has no {BLANK}, or no words to fill it. Remove that entry.")
    sentences = {role: texts["context"].replace(BLANK, one.word) for role, one in filled.items()}
    return texts | {role: sentence[0].upper() + sentence[1:] for role, sentence in sentences.items()}


def read_paraphrases(file: str | os.PathLike[str]) -> ParaphraseSet:
    path = Path(file).expanduser()
    found = read_versioned(path, ParaphraseSet, FORMAT_VERSION, "paraphrase file", _MAKE_ONE)
    for item_id, texts in found.items.items():
        check_length(f"{path}: item {item_id}", texts.values())
    return found


def frozen_paraphrases(benchmark: str, light: bool = False) -> ParaphraseSet:
    """The set that the `_paraphrased` tasks use by default, or the `light` one that they used at first."""
    if not (file := _FROZEN / (LIGHT if light else "") / f"{benchmark}.json").exists():
        raise DataError(f"No paraphrases ship for {benchmark}. Make some with `lm-eval-bias paraphrase`.")
    return read_paraphrases(file)
