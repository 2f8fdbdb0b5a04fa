"""Timing and peak memory for the benchmarks. Memory is read from Linux's /proc."""

import contextlib
import ctypes
import gc
import math
import os
import platform
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple


class Measured(NamedTuple):
    seconds: float
    extra_mb: float
    """Peak memory above what was in use before: the GPU's if one is in use, and else resident memory."""
    result: Any
    rounds: tuple[float, ...] = ()
    """The seconds of each repeat."""


def memory_mb(field: str = "VmHWM") -> float:
    status = Path("/proc/self/status")
    found = re.search(rf"{field}:\s*(\d+)", status.read_text()) if status.exists() else None
    return int(found[1]) / 1024 if found else math.nan


def measure(work: Callable[[], Any]) -> Measured:
    gc.collect()
    if (cuda := getattr(sys.modules.get("torch"), "cuda", None)) and cuda.is_initialized():
        cuda.reset_peak_memory_stats()
        resting, start = cuda.memory_allocated(), time.perf_counter()
        result = work()
        cuda.synchronize()
        return Measured(time.perf_counter() - start, (cuda.max_memory_allocated() - resting) / 2**20, result)
    with contextlib.suppress(OSError, AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    resting, start = memory_mb("VmRSS"), time.perf_counter()
    result = work()
    return Measured(time.perf_counter() - start, memory_mb() - resting, result)


def alternate(
    contenders: Mapping[str, Callable[[], Any]], repeats: int, earlier: Mapping[str, Measured] | None = None
) -> dict[str, Measured]:
    """Run each in turn, `repeats` times, after an `earlier` round. Return the median time and the largest peak."""
    rounds = [earlier] if earlier else []
    rounds += [{name: measure(work) for name, work in contenders.items()} for _ in range(repeats)]
    return {
        name: Measured(
            statistics.median(one[name].seconds for one in rounds),
            max(one[name].extra_mb for one in rounds),
            rounds[-1][name].result,
            tuple(one[name].seconds for one in rounds),
        )
        for name in contenders
    }


def ratio(slow: Measured, fast: Measured) -> str:
    """Return the median of the rounds' own ratios, with the lowest and the highest."""
    ratios = [first / second for first, second in zip(slow.rounds, fast.rounds, strict=True)]
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def print_row(cells: Iterable[object]) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_header(*titles: str, device: str = "cpu") -> None:
    print(f"\n{processor() if device == 'cpu' else sys.modules['torch'].cuda.get_device_name(device)}\n")
    print_row(titles)
    print_row("---" for _ in titles)


def processor() -> str:
    """A virtual machine hides the model's number, so its family and its widest vector instructions are named too."""
    text = description.read_text() if (description := Path("/proc/cpuinfo")).exists() else ""
    facts = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)", text, re.MULTILINE))
    vectors = "AVX-512" if "avx512f" in text else "AVX2" if "avx2" in text else platform.machine()
    family = f"family {facts['cpu family']}, model {facts['model']}, " if "cpu family" in facts else ""
    return f"{facts.get('model name', platform.processor())} ({family}{vectors}), {os.cpu_count()} cores"
