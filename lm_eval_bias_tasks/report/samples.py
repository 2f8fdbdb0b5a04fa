"""Reads the records in a samples file, and notices one that is cut or edited."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from lm_eval_bias_tasks.errors import RunError
from lm_eval_bias_tasks.probe import Probe
from lm_eval_bias_tasks.records import FORMAT_VERSION, RECORD_KEY

RUN_AGAIN = "Wait for lm_eval to finish, or copy or run it again."


def read_records(file: Path, kind: Any, size: int | None, probe: Probe[Any] | None = None) -> list[Any]:
    """`kind` is a type of record, or a union of them. `size` is the number that the results file promises."""
    decoder = _decoder(kind)
    records: dict[str, Any] = {}
    for number, line in lines_of(file):
        try:
            record = getattr(decoder.decode(line), RECORD_KEY)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise RunError(f"{file}: line {number} is cut short or damaged ({error}). {RUN_AGAIN}") from None
        check_version(record.format_version, file, probe.format_version if probe else FORMAT_VERSION)
        first = next(iter(records.values()), record)
        if type(record) is not type(first) or (probe and not probe.is_coherent(record, first)):
            raise RunError(f"{file}: line {number} has an altered record. {RUN_AGAIN}")
        records[record.id] = record
    if not records or len(records) != (size or len(records)):
        raise RunError(
            f"{file} holds {len(records):,} items and the results say {size}: "
            f"it is half written or was edited. {RUN_AGAIN}"
        )
    return list(records.values())


@functools.cache
def _decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(msgspec.defstruct("Sample", [(RECORD_KEY, kind)]))


def lines_of(file: Path) -> Iterator[tuple[int, bytes]]:
    try:
        with file.open("rb", buffering=1 << 20) as lines:
            for number, line in enumerate(lines, 1):
                if not line.isspace():
                    yield number, line.removeprefix(b"\xef\xbb\xbf")
    except OSError as error:
        raise RunError(f"{file}: {error.strerror}. Check its permissions.") from None


def check_version(version: int, file: Path, latest: int = FORMAT_VERSION) -> None:
    if version > latest:
        raise RunError(f"{file} has format version {version}, from a later release. Upgrade the package that wrote it.")
