"""Threads over GIL-free kernels. A pool lives for one `with` block, so a fork never inherits one."""

import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Self, TypeVar

Result = TypeVar("Result")

_SHARES_PER_THREAD = 16  # Shares differ in cost; several a thread even that out.


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Workers:
    def __init__(self, threads: int = 1) -> None:
        self.threads = threads
        self._pool = ThreadPoolExecutor(threads - 1) if threads > 1 else None  # The caller works too.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        if self._pool:
            self._pool.shutdown()

    def divide(self, work: Callable[[int, int], Result], count: int, least: int = 1) -> list[Result]:
        """`work(start, stop)` over ranges that cover `count` items, in order, of `least` items or more."""
        shares = min(self.threads * _SHARES_PER_THREAD, count // least)
        if self._pool is None or shares < 2:
            return [work(0, count)]
        waiting, results = deque(range(shares)), {}

        def take_shares() -> None:
            try:
                while (share := _next_of(waiting)) is not None:
                    results[share] = work(count * share // shares, count * (share + 1) // shares)
            finally:
                waiting.clear()  # After an error or Ctrl-C, the others stop too.

        helpers = [self._pool.submit(take_shares) for _ in range(min(self.threads, shares) - 1)]
        take_shares()
        for helper in helpers:
            helper.result()
        return [results[share] for share in range(shares)]


def _next_of(waiting: deque[int]) -> int | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None


ONE_THREAD = Workers()
