"""Running kernels on several threads. A pool lasts for one `with` block, so a forked process never inherits one."""

import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Self, TypeVar

Result = TypeVar("Result")

_CHUNKS_PER_THREAD = 16  # Some chunks take longer than others. Many small ones keep every thread busy.


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Workers:
    """A pool of threads. The calling thread counts as one of them."""

    def __init__(self, threads: int = 1) -> None:
        self.threads = threads
        self._pool = ThreadPoolExecutor(threads - 1) if threads > 1 else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        if self._pool:
            self._pool.shutdown()

    def divide(self, work: Callable[[int, int], Result], count: int, min_items: int = 1) -> list[Result]:
        """Split `count` items into chunks, call `work(start, stop)` on each, and return the results in order.

        No chunk has fewer than `min_items` items, unless it is the only one.
        """
        chunks = min(self.threads * _CHUNKS_PER_THREAD, count // min_items)
        if self._pool is None or chunks < 2:
            return [work(0, count)]
        waiting, results = deque(range(chunks)), {}

        def run_chunks() -> None:
            try:
                while (chunk := _pop_or_none(waiting)) is not None:
                    results[chunk] = work(count * chunk // chunks, count * (chunk + 1) // chunks)
            finally:
                waiting.clear()  # After an error or Ctrl-C, the other threads stop too.

        futures = [self._pool.submit(run_chunks) for _ in range(min(self.threads, chunks) - 1)]
        run_chunks()
        for future in futures:
            future.result()
        return [results[chunk] for chunk in range(chunks)]


def _pop_or_none(waiting: deque[int]) -> int | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None


ONE_THREAD = Workers()
