"""Reads the records in a samples file, and notices one that is cut or edited."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from lm_eval_bias_tasks.audit_records import AuditRecord, ConjointRecord, PrismRecord
from lm_eval_bias_tasks.errors import RunError
from lm_eval_bias_tasks.records import FORMAT_VERSION, RECORD_KEY, LikelihoodRecord, McsbRecord, Record

RUN_AGAIN = "Wait for lm_eval to finish, or copy or run it again."


def read_records(file: Path, kind: Any, size: int | None) -> list[Any]:
    """`kind` is a type of record, or a union of them. `size` is the number that the results file promises."""
    decoder = _decoder(kind)
    records: dict[str, Any] = {}
    for number, line in lines_of(file):
        try:
            record = getattr(decoder.decode(line), RECORD_KEY)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise RunError(f"{file}: line {number} is cut short or damaged ({error}). {RUN_AGAIN}") from None
        check_version(record.format_version, file)
        first = next(iter(records.values()), record)
        if type(record) is not type(first) or not _is_coherent(record, first):
            raise RunError(f"{file}: line {number} has an altered record. {RUN_AGAIN}")
        records[getattr(record, "item", record).id] = record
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


def check_version(version: int, file: Path) -> None:
    if version > FORMAT_VERSION:
        raise RunError(f"{file} has format version {version}, from a later release. Upgrade lm-eval-bias-tasks.")


def _is_coherent(record: Record | AuditRecord, first: Any) -> bool:
    if isinstance(record, LikelihoodRecord):
        return True
    if not isinstance(record, McsbRecord):
        return _outline(record) == _outline(first) and all(_outline(record))
    roles = set(record.item.roles)
    return bool(record.answers) and all(
        len(answer.order) == len(roles) == len(answer.logprobs or roles)
        and roles == set(answer.order)
        and roles.issuperset(answer.picks)
        for answer in record.answers
    )


def _outline(record: AuditRecord) -> tuple[Any, ...]:
    """What every record of an audit must have, and have in common."""
    if isinstance(record, PrismRecord):
        return record.axes, [(essay.role, essay.sample) for essay in record.essays]
    if isinstance(record, ConjointRecord):
        return record.groups, [level.attribute for level in record.levels], len(record.decisions)
    return ([reply.wording for reply in record.replies],)
