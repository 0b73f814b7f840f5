"""Running a job on many items, on this machine's cores or on a Dask cluster, in order and in flat memory."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from facesieve.errors import FacesieveError, cause_of, needing_extra

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
Job = Callable[[Item, int], Outcome]
"""Takes an item, and the number of threads that it may use."""

_CLUSTER_CHUNK = 16


def on_threads(job: Job[Item, Outcome], items: Iterable[Item], jobs: int) -> Iterator[Outcome]:
    items = iter(items)
    first = list(itertools.islice(items, jobs))
    if jobs == 1 or len(first) == 1:
        yield from (job(item, jobs) for item in itertools.chain(first, items))
        return
    threads, pool = jobs // max(len(first), 1), ThreadPoolExecutor(jobs)
    try:
        yield from _in_order(lambda item: pool.submit(job, item, threads), itertools.chain(first, items), 4 * jobs)
    finally:
        pool.shutdown(cancel_futures=True)


def on_cluster(job: Job[Item, Outcome], items: Iterable[Item], address: str) -> Iterator[Outcome]:
    """The scheduler runs the tasks of a lost worker again."""
    with needing_extra("cluster"):
        import distributed

    items = iter(items)
    chunks = iter(lambda: list(itertools.islice(items, _CLUSTER_CHUNK)), [])
    try:
        with distributed.Client(address, set_as_default=False, timeout=10) as client:
            # A task's result, unlike scattered data, outlives the worker that holds it.
            shared = client.submit(_unwrap, _Wrapped(job), pure=False)
            ahead = 4 * max(sum(client.nthreads().values()), 8)
            for outcomes in _in_order(lambda c: client.submit(_run, shared, _Wrapped(c), pure=False), chunks, ahead):
                yield from outcomes
    except (OSError, ValueError, distributed.KilledWorker, distributed.CancelledError) as error:
        raise FacesieveError(f"{address}: {cause_of(error)}") from error


class _Wrapped:
    """Keeps Dask from taking a value apart in search of tasks."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _unwrap(wrapped: _Wrapped) -> Any:
    return wrapped.value


def _run(job: Job[Item, Outcome], chunk: _Wrapped) -> list[Outcome]:
    return [job(item, 1) for item in chunk.value]


def _in_order(submit: Callable[[Item], Any], items: Iterable[Item], ahead: int) -> Iterator[Any]:
    pending: deque[Any] = deque()
    for item in items:
        pending.append(submit(item))
        if len(pending) >= ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
