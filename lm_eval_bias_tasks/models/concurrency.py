"""Asks many questions at once."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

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
