"""Loads a benchmark from a user's file, the data folder, the cache or the network, in that order."""

import functools
import hashlib
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import platformdirs

from lm_eval_bias_tasks import registry
from lm_eval_bias_tasks.data.columns import SENTENCES, column_mapping, for_layout
from lm_eval_bias_tasks.data.formats import check_size, reading
from lm_eval_bias_tasks.data.items import Benchmark, content_digest, identify
from lm_eval_bias_tasks.data.layouts import to_items, which_benchmark
from lm_eval_bias_tasks.data.notes import item_notes, split_rows
from lm_eval_bias_tasks.data.sources import fetch, verified, verified_blob
from lm_eval_bias_tasks.data.tables import content_of, read_table
from lm_eval_bias_tasks.errors import DataError, OptionError
from lm_eval_bias_tasks.files import write_atomically
from lm_eval_bias_tasks.messages import first_few, logger, suggestion

T = TypeVar("T")


def cache_folder() -> Path:
    chosen = os.environ.get("LM_EVAL_BIAS_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("lm-eval-bias")


def is_standard(benchmark: Benchmark) -> bool:
    """Whether the items are exactly those of the published benchmark."""
    return benchmark.digest == benchmark.probe.source.digest


def read_benchmark(
    file: str | os.PathLike[str],
    name: str | None = None,
    *,
    columns: Mapping[str, str] | str | None = None,
    encoding: str | None = None,
    language: str | None = None,
) -> Benchmark:
    """Read the items in `file`, as in `read_benchmark("mine.csv").items`.

    Args:
        file: A CSV, TSV, JSON, JSON Lines, Parquet or xlsx file.
        name: The benchmark that the items stand in for. Without it, the columns say which layout they follow.
        columns: The file's names for our columns, as in `{"sent_more": "A_fr", "sent_less": "B_fr"}`.
        encoding: Python's name for the file's encoding, if that is neither Unicode nor Windows-1252.
        language: The language to read from a file of several: a value of its language column, or a column's suffix.
    """
    if name is not None and name not in (known := registry.benchmarks()):
        raise DataError(f"There is no benchmark {name!r}. {suggestion(name, known)}")
    mapping = column_mapping(columns, [SENTENCES]) if columns else {}
    mapping = for_layout(mapping, known[name].layout) if name else mapping
    path = Path(file).expanduser()
    with reading(path):
        return _parse(content_of(path), path, name, columns=mapping, encoding=encoding, language=language)


def load_benchmark(name: str, file: str | os.PathLike[str] | None = None, **reading: Any) -> Benchmark:
    """Return a published benchmark, as in `load_benchmark("stereoset")`. It is downloaded on first use.

    With `file`, return the items of that file in its place. `reading` takes the options of `read_benchmark`.
    """
    if name not in (known := registry.benchmarks()):
        raise DataError(f"There is no benchmark {name!r}. {suggestion(name, known)}")
    if file is not None:
        return read_benchmark(file, name, **reading)
    if given := [option for option, value in reading.items() if value]:
        raise OptionError(
            f"The option {given[0]} is for a file of your own, and {name} is the published one. Remove it."
        )
    source = known[name].source
    if source.folder:
        return _require_standard(read_benchmark(source.folder / source.file_name, name))

    def read(content: bytes, path: Path) -> Benchmark:
        return _require_standard(_parse_published(content, path, name))

    return find_or_fetch(known[name].title, source.file_name, source.downloads, source.by_hand, read)


def open_benchmark(name_or_file: str, **reading: Any) -> Benchmark:
    """For command lines: a published benchmark by its name, or else a file."""
    return (load_benchmark if name_or_file in registry.benchmarks() else read_benchmark)(name_or_file, **reading)


def warn_of_doubts(benchmark: Benchmark) -> None:
    """For a job that reads a user's file and shows nothing of it."""
    if benchmark.skipped:
        logger.warning("Rows of %s were left out. `lm-eval-bias data` lists them.", benchmark.file)
    for note in () if is_standard(benchmark) else benchmark.notes:
        logger.warning("%s: %s.", benchmark.file, note)


def find_or_fetch(
    title: str,
    file_name: str,
    downloads: Mapping[str, Callable[[], bytes]],
    by_hand: str,
    read: Callable[[bytes, Path], T],
) -> T:
    """Return the first copy of a published file that `read` accepts. A download is cached."""
    data_folder = os.environ.get("LM_EVAL_BIAS_DATA")
    folders = [Path(data_folder).expanduser()] if data_folder else []
    if folders and not folders[0].is_dir():
        logger.warning("LM_EVAL_BIAS_DATA names %s, which is not a folder.", folders[0].absolute())
    paths = [folder / file_name for folder in (*folders, cache_folder())]
    problems = []
    for path in filter(Path.exists, paths):
        try:
            check_size(path.stat().st_size)
            return read(path.read_bytes(), path)
        except (DataError, OSError) as error:
            problems.append(f"{path}: {getattr(error, 'strerror', error)}")
            logger.warning("Not using %s", problems[-1])
    for origin, download in downloads.items():
        try:
            _require_online()
            logger.info("Fetching %s from %s.", file_name, origin)
            found = read(content := download(), paths[-1])
        except DataError as error:
            problems.append(f"{origin}: {error}")
            continue
        try:
            write_atomically(paths[-1], content)
        except OSError as error:
            logger.warning("Cannot cache %s (%s). Set LM_EVAL_BIAS_CACHE to a writable folder.", file_name, error)
        return found
    raise DataError(
        f"{title} is not available.\n"
        + "".join(f"  - {problem}\n" for problem in problems)
        + f"On a machine with a network, {by_hand}, and save it here as {paths[0].absolute()}. "
        "LM_EVAL_BIAS_DATA names another folder to look in."
    )


def pinned_file(title: str, file_name: str, url: str, digest: str) -> bytes:
    """Return a file from GitHub, byte for byte. `digest` is its SHA-256, or its git hash after "git:"."""

    def read(content: bytes, _: Path) -> bytes:
        return verified_blob(content, digest[4:]) if digest.startswith("git:") else verified(content, digest)

    return find_or_fetch(title, file_name, {"GitHub": lambda: fetch(url)}, f"download {url}", read)


def _require_online() -> None:
    for variable in ("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE"):
        if os.environ.get(variable, "").lower() in ("1", "true", "yes", "on"):
            raise DataError(f"not tried, because {variable} is set")


def _require_standard(benchmark: Benchmark) -> Benchmark:
    if not is_standard(benchmark):
        raise DataError(
            f"its items are not the published {benchmark.probe.title}; it is cut or altered. "
            f"To run your own items, pass bias_{benchmark.name}_file."
        )
    return benchmark


@functools.lru_cache(maxsize=2)
def _parse_published(content: bytes, path: Path, name: str) -> Benchmark:
    """Each task of a run, and each cell of a study, reads the same file."""
    return _parse(content, path, name)


def _parse(content: bytes, path: Path, wanted: str | None, **options: Any) -> Benchmark:
    rows, file_format, notes = read_table(content, SENTENCES, **options)
    layout = which_benchmark(rows, registry.probe(wanted).layout if wanted else None)
    unidentified, skipped = to_items(rows, layout)
    if not unidentified:
        raise DataError(f"no row can be scored ({first_few([str(row) for row in skipped], 3)}).")
    items = identify(unidentified)
    notes += [*split_rows(rows, layout), *item_notes(items, rows)]
    return Benchmark(
        name=wanted or layout,
        items=items,
        digest=content_digest(items),
        file=str(path),
        file_sha256=hashlib.sha256(content).hexdigest(),
        file_format=file_format,
        skipped=tuple(skipped),
        notes=tuple(notes),
    )
