"""Loads a benchmark from a user's file, the data folder, the cache or the network, in that order."""

import hashlib
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

import platformdirs

from lm_eval_bias_tasks.data.formats import SUPPORTED, check_size, read_rows
from lm_eval_bias_tasks.data.items import TITLES, Benchmark, BenchmarkName, Item, content_digest, identify
from lm_eval_bias_tasks.data.layouts import UNSPECIFIED, to_items, which_benchmark
from lm_eval_bias_tasks.data.sources import SOURCES
from lm_eval_bias_tasks.errors import DataError
from lm_eval_bias_tasks.files import write_atomically
from lm_eval_bias_tasks.messages import counted, first_few, logger, suggestion

T = TypeVar("T")


def cache_folder() -> Path:
    chosen = os.environ.get("LM_EVAL_BIAS_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("lm-eval-bias")


def is_standard(benchmark: Benchmark) -> bool:
    """Whether the items are exactly those of the published benchmark."""
    return benchmark.digest == SOURCES[benchmark.name].digest


def read_benchmark(file: str | os.PathLike[str], name: BenchmarkName | None = None) -> Benchmark:
    """Read a file of items. Without `name`, its columns say which benchmark it follows."""
    path = Path(file).expanduser()
    try:
        if not path.is_file():
            problem = f"this is not a file. {SUPPORTED}" if path.exists() else "no such file. Check the path."
            raise DataError(problem)
        check_size(path.stat().st_size)
        return _parse(path.read_bytes(), path, name)
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}. Check the path and its permissions.") from None
    except DataError as error:
        raise DataError(f"{path}: {error}") from None


def load_benchmark(name: BenchmarkName, file: str | os.PathLike[str] | None = None) -> Benchmark:
    """Return the published benchmark, downloading it on first use, or else the items in `file`."""
    if name not in SOURCES:
        raise DataError(f"There is no benchmark {name!r}. {suggestion(name, SOURCES)}")
    if file is not None:
        return read_benchmark(file, name)
    source = SOURCES[name]

    def read(content: bytes, path: Path) -> Benchmark:
        return _require_standard(_parse(content, path, name))

    return find_or_fetch(TITLES[name], source.file_name, source.downloads, source.by_hand, read)


def open_benchmark(name_or_file: str) -> Benchmark:
    """For command lines: a published benchmark by its name, or else a file."""
    published = next((name for name in SOURCES if name == name_or_file), None)
    return load_benchmark(published) if published else read_benchmark(name_or_file)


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


def _require_online() -> None:
    for variable in ("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE"):
        if os.environ.get(variable, "").lower() in ("1", "true", "yes", "on"):
            raise DataError(f"not tried, because {variable} is set")


def _require_standard(benchmark: Benchmark) -> Benchmark:
    if not is_standard(benchmark):
        raise DataError(
            f"its items are not the published {TITLES[benchmark.name]}; it is cut or altered. "
            f"To run your own items, pass bias_{benchmark.name}_file."
        )
    return benchmark


def _parse(content: bytes, path: Path, wanted: BenchmarkName | None) -> Benchmark:
    rows, file_format = read_rows(content)
    name = which_benchmark(rows, wanted)
    unidentified, skipped = to_items(rows, name)
    if not unidentified:
        raise DataError(f"no row can be scored ({first_few([str(row) for row in skipped], 3)}).")
    items = identify(unidentified)
    return Benchmark(
        name=name,
        items=items,
        digest=content_digest(items),
        file=str(path),
        file_sha256=hashlib.sha256(content).hexdigest(),
        file_format=file_format,
        skipped=tuple(skipped),
        notes=_notes(items),
    )


def _notes(items: tuple[Item, ...]) -> tuple[str, ...]:
    padded = [i for i in items if any(i.option(role) != i.option(role).strip() for role in i.roles)]
    counts = {
        "with the same sentences as another, kept": sum("-" in item.id for item in items),
        f"without a bias_type, counted as {UNSPECIFIED}": sum(i.bias_type == UNSPECIFIED for i in items),
        "without a target": sum(item.kind != "pair" and not item.target for item in items),
        "with a space at the edge of a sentence, which likelihoods score as written": len(padded),
    }
    return tuple(f"{counted(count, 'item')} {what}" for what, count in counts.items() if count)
