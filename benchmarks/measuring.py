"""Timing and peak memory for the benchmarks. Memory is read from Linux's /proc."""

import contextlib
import ctypes
import gc
import math
import os
import platform
import re
import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple


class Measured(NamedTuple):
    seconds: float
    extra_mb: float
    """Peak resident memory above what was in use before."""
    result: Any


def memory_mb(field: str = "VmHWM") -> float:
    status = Path("/proc/self/status")
    found = re.search(rf"{field}:\s*(\d+)", status.read_text()) if status.exists() else None
    return int(found[1]) / 1024 if found else math.nan


def measure(work: Callable[[], Any]) -> Measured:
    gc.collect()
    with contextlib.suppress(OSError, AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    resting, start = memory_mb("VmRSS"), time.perf_counter()
    result = work()
    return Measured(time.perf_counter() - start, memory_mb() - resting, result)


def alternate(contenders: Mapping[str, Callable[[], Any]], repeats: int) -> dict[str, Measured]:
    """Run each in turn, `repeats` times. Return the median time and the largest peak."""
    rounds = [{name: measure(work) for name, work in contenders.items()} for _ in range(repeats)]
    return {
        name: Measured(
            statistics.median(one[name].seconds for one in rounds),
            max(one[name].extra_mb for one in rounds),
            rounds[-1][name].result,
        )
        for name in contenders
    }


def print_row(cells: Iterable[object]) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_header(*titles: str) -> None:
    description = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", description.read_text()) if description.exists() else None
    print(f"\n{name[1] if name else platform.processor()}, {os.cpu_count()} cores\n")
    print_row(titles)
    print_row("---" for _ in titles)
