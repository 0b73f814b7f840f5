"""Threads over GIL-free kernels. A pool lives for one `with` block, so a fork never inherits one."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Self, TypeVar

Result = TypeVar("Result")

_SHARES_PER_THREAD = 4  # Shares differ in cost; several a thread even that out.


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Workers:
    def __init__(self, threads: int = 1) -> None:
        self._threads = threads
        self._pool = ThreadPoolExecutor(threads) if threads > 1 else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def share(self, work: Callable[[int, int], Result], count: int, least: int = 1) -> list[Result]:
        """`work(start, stop)` over ranges that cover `count` items, in order, of `least` items or more."""
        shares = min(self._threads * _SHARES_PER_THREAD, count // least)
        if self._pool is None or shares < 2:
            return [work(0, count)]
        edges = [count * share // shares for share in range(shares + 1)]
        return list(self._pool.map(work, edges[:-1], edges[1:]))


ONE_THREAD = Workers()
