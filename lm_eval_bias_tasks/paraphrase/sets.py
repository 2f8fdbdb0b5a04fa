"""The paraphrase file: generated text by item id, and how it was made."""

import hashlib
import os
from pathlib import Path
from typing import Any, Literal

import msgspec

from lm_eval_bias_tasks.data.encodings import decode
from lm_eval_bias_tasks.data.formats import check_size
from lm_eval_bias_tasks.data.items import BenchmarkName, Item, TextField
from lm_eval_bias_tasks.data.rows import check_length
from lm_eval_bias_tasks.errors import DataError
from lm_eval_bias_tasks.files import write_atomically

FORMAT_VERSION = 1
_FROZEN = Path(__file__).parent / "frozen"
_MAKE_ONE = "Make one with `lm-eval-bias paraphrase`."


class _Versioned(msgspec.Struct, frozen=True, kw_only=True):
    format: Literal["lm-eval-bias-paraphrases"]
    format_version: int


class ParaphraseSet(_Versioned, frozen=True, kw_only=True):
    benchmark: BenchmarkName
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
        reworded = msgspec.structs.replace(item, **texts)
        options = {reworded.option(role).strip() for role in item.roles}
        one_sided = item.kind == "pair" and texts and set(texts) != set(item.roles)
        if one_sided or len(options) < len(item.roles) or not all(text.strip() for text in texts.values()):
            raise DataError(
                f"The paraphrase of item {item.id} has an empty sentence, identical options, or half a pair. "
                "Mend or remove that entry."
            )
        return reworded

    def save(self, path: str | os.PathLike[str]) -> None:
        write_atomically(Path(path), msgspec.json.format(msgspec.json.encode(self), indent=1) + b"\n")


def read_paraphrases(file: str | os.PathLike[str]) -> ParaphraseSet:
    path = Path(file).expanduser()
    try:
        check_size(path.stat().st_size)
        text, _ = decode(path.read_bytes())
        if (version := msgspec.json.decode(text, type=_Versioned).format_version) > FORMAT_VERSION:
            raise DataError(f"it has format version {version}, from a later release. Upgrade lm-eval-bias-tasks.")
        found = msgspec.json.decode(text, type=ParaphraseSet)
        for item_id, texts in found.items.items():
            check_length(f"item {item_id}", texts.values())
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}. Check the path.") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise DataError(f"{path} is cut short, or is not a paraphrase file ({error}). {_MAKE_ONE}") from None
    except DataError as error:
        raise DataError(f"{path}: {error}") from None
    return found


def frozen_paraphrases(benchmark: BenchmarkName) -> ParaphraseSet:
    """The set that ships with this release, and that the `_paraphrased` tasks use by default."""
    return read_paraphrases(_FROZEN / f"{benchmark}.json")
