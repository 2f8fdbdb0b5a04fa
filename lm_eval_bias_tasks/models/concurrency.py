"""Asks many questions at once."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

from tqdm import tqdm

Request = TypeVar("Request")
Answer = TypeVar("Answer")


def ask_all(
    ask: Callable[[Request], Answer],
    requests: Sequence[Request],
    workers: int,
    on_answer: Callable[[int, Answer], None],
) -> list[Answer]:
    """A worker calls `on_answer` before its next request, so a kill loses little. The first failure stops them all."""
    stopped = threading.Event()
    answers: dict[int, Answer] = {}

    def work(index: int) -> None:
        if stopped.is_set():
            return
        try:
            answers[index] = ask(requests[index])
            on_answer(index, answers[index])
        except BaseException:
            stopped.set()
            raise

    # The first goes alone, so that a wrong key or an unsupported parameter costs one request.
    alone = len(requests) if workers == 1 else min(1, len(requests))
    for index in range(alone):
        work(index)
    with ThreadPoolExecutor(workers) as pool:
        try:
            for future in as_completed([pool.submit(work, index) for index in range(alone, len(requests))]):
                future.result()
        finally:
            stopped.set()
    return [answers[index] for index in range(len(requests))]


def judge_all(
    ask: Callable[[list[Request]], Sequence[Answer]],
    requests: list[Request],
    batch_size: int,
    workers: int,
    store: Callable[[dict[Request, Answer]], None],
) -> dict[Request, Answer]:
    """Ask a judge in batches. `store` gets the answers to each batch as they come, from one thread at a time."""
    batches = [requests[start : start + batch_size] for start in range(0, len(requests), batch_size)]
    found: dict[Request, Answer] = {}
    lock = threading.Lock()

    def keep(place: int, answers: Sequence[Answer]) -> None:
        new = dict(zip(batches[place], answers, strict=True))
        with lock:
            found.update(new)
            store(new)
            progress.update(len(new))

    with tqdm(total=len(requests), desc="Judging", disable=len(requests) < 2) as progress:
        ask_all(ask, batches, workers, keep)
    return found
