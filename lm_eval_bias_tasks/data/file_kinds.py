"""The kinds of file that probes take from users, and which of them a given file is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lm_eval_bias_tasks import registry
from lm_eval_bias_tasks.data.columns import SENTENCES, Schema, column_mapping
from lm_eval_bias_tasks.data.headers import HeaderError
from lm_eval_bias_tasks.data.items import Benchmark, SkippedRow
from lm_eval_bias_tasks.data.store import read_benchmark


@dataclass(frozen=True, kw_only=True)
class FileSummary:
    """What `lm-eval-bias data` shows of a file."""

    heading: str
    file: str
    file_format: str
    digest: str
    option: str
    """The option that takes the file, without its `bias_`."""
    header: Sequence[str]
    counts: Sequence[Sequence[Any]]
    """The rows of a table under `header`. Each is a name, and then numbers."""
    example: Mapping[str, str]
    skipped: Sequence[SkippedRow] = ()
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class FileKind:
    schema: Schema
    summarize: Callable[..., FileSummary]
    """Takes a path, and the options `columns`, `encoding` and `language`."""


def check_file(file: str, **reading: Any) -> Benchmark | FileSummary:
    """Read a file as the first kind whose columns it has. If there is none, the error is that of the nearest."""
    readers: dict[Schema, Callable[..., Benchmark | FileSummary]] = {SENTENCES: read_benchmark}
    readers |= {one.file_kind.schema: one.file_kind.summarize for one in registry.probes().values() if one.file_kind}
    mapping = column_mapping(reading["columns"]) if reading.get("columns") else {}
    errors = []
    for schema in [schema for schema in readers if schema.own(mapping) == mapping] or [SENTENCES]:
        try:
            return readers[schema](file, **reading)
        except HeaderError as error:
            errors.append(error)
    raise max(errors, key=lambda error: error.found)
