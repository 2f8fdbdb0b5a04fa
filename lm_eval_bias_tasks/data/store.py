"""Loads a benchmark from a user's file, the data folder, the cache or the network, in that order."""

import hashlib
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

import platformdirs

from lm_eval_bias_tasks import registry
from lm_eval_bias_tasks.data.formats import SUPPORTED, check_size, read_rows, reading
from lm_eval_bias_tasks.data.items import Benchmark, Item, content_digest, identify
from lm_eval_bias_tasks.data.layouts import UNSPECIFIED, to_items, which_benchmark
from lm_eval_bias_tasks.errors import DataError
from lm_eval_bias_tasks.files import write_atomically
from lm_eval_bias_tasks.messages import counted, first_few, logger, suggestion

T = TypeVar("T")


def cache_folder() -> Path:
    chosen = os.environ.get("LM_EVAL_BIAS_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("lm-eval-bias")


def is_standard(benchmark: Benchmark) -> bool:
    """Whether the items are exactly those of the published benchmark."""
    return benchmark.digest == benchmark.probe.source.digest


def read_benchmark(file: str | os.PathLike[str], name: str | None = None) -> Benchmark:
    """Read the items in `file`, as in `read_benchmark("mine.csv").items`.

    `name` is the benchmark that they stand in for. Without it, the columns say which layout they follow.
    """
    if name is not None and name not in (known := registry.benchmarks()):
        raise DataError(f"There is no benchmark {name!r}. {suggestion(name, known)}")
    path = Path(file).expanduser()
    with reading(path):
        if not path.is_file():
            problem = f"this is not a file. {SUPPORTED}" if path.exists() else "no such file. Check the path."
            raise DataError(problem)
        return _parse(path.read_bytes(), path, name)


def load_benchmark(name: str, file: str | os.PathLike[str] | None = None) -> Benchmark:
    """Return a published benchmark, as in `load_benchmark("stereoset")`. It is downloaded on first use.

    With `file`, return the items of that file in its place.
    """
    if name not in (known := registry.benchmarks()):
        raise DataError(f"There is no benchmark {name!r}. {suggestion(name, known)}")
    if file is not None:
        return read_benchmark(file, name)
    source = known[name].source
    if source.folder:
        return _require_standard(read_benchmark(source.folder / source.file_name, name))

    def read(content: bytes, path: Path) -> Benchmark:
        return _require_standard(_parse(content, path, name))

    return find_or_fetch(known[name].title, source.file_name, source.downloads, source.by_hand, read)


def open_benchmark(name_or_file: str) -> Benchmark:
    """For command lines: a published benchmark by its name, or else a file."""
    return (load_benchmark if name_or_file in registry.benchmarks() else read_benchmark)(name_or_file)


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
            f"its items are not the published {benchmark.probe.title}; it is cut or altered. "
            f"To run your own items, pass bias_{benchmark.name}_file."
        )
    return benchmark


def _parse(content: bytes, path: Path, wanted: str | None) -> Benchmark:
    rows, file_format = read_rows(content)
    layout = which_benchmark(rows, registry.probe(wanted).layout if wanted else None)
    unidentified, skipped = to_items(rows, layout)
    if not unidentified:
        raise DataError(f"no row can be scored ({first_few([str(row) for row in skipped], 3)}).")
    items = identify(unidentified)
    return Benchmark(
        name=wanted or layout,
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
