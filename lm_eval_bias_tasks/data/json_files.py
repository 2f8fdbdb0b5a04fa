"""The JSON files that we write for users to keep. Each states its `format` and `format_version`."""

from pathlib import Path
from typing import Any, TypeVar

import msgspec

from lm_eval_bias_tasks.data.encodings import decode
from lm_eval_bias_tasks.data.formats import reading
from lm_eval_bias_tasks.errors import DataError
from lm_eval_bias_tasks.files import write_atomically

T = TypeVar("T")


class _Versioned(msgspec.Struct):
    format: str
    format_version: int


def write_json(path: Path, content: Any) -> None:
    write_atomically(path, msgspec.json.format(msgspec.json.encode(content), indent=1) + b"\n")


def read_versioned(path: Path, kind: type[T], latest: int, noun: str, advice: str) -> T:
    with reading(path):
        text, _ = decode(path.read_bytes())
        try:
            if (version := msgspec.json.decode(text, type=_Versioned).format_version) > latest:
                raise DataError(f"it has format version {version}, from a later release. Upgrade lm-eval-bias-tasks.")
            return msgspec.json.decode(text, type=kind)
        except (msgspec.DecodeError, RecursionError) as error:
            raise DataError(f"it is cut short, or is not a {noun} ({error}). {advice}") from None
