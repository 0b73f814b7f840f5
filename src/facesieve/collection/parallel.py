"""Running a job on many items, on this machine's cores or on a Dask cluster, in order and in flat memory."""

import itertools
import logging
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
_SECONDS_WITHOUT_WORKERS = 30

log = logging.getLogger("facesieve")


def map_on_threads(job: Job[Item, Outcome], items: Iterable[Item], cores: int) -> Iterator[Outcome]:
    items = iter(items)
    first = list(itertools.islice(items, cores))
    if cores == 1 or len(first) == 1:
        yield from (job(item, cores) for item in itertools.chain(first, items))
        return
    threads, pool = cores // max(len(first), 1), ThreadPoolExecutor(cores)
    try:
        futures = (pool.submit(job, item, threads) for item in itertools.chain(first, items))
        yield from (future.result() for future in _started_ahead(futures, 4 * cores))
    finally:
        pool.shutdown(cancel_futures=True)


def map_on_cluster(job: Job[Item, Outcome], items: Iterable[Item], address: str) -> Iterator[Outcome]:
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
            futures = (client.submit(_run, shared, _Wrapped(chunk), pure=False) for chunk in chunks)
            for future in _started_ahead(futures, ahead):
                _wait(future, client, address)
                yield from future.result()
    except (OSError, ValueError, distributed.KilledWorker, distributed.CancelledError) as error:
        raise FacesieveError(f"{address}: {cause_of(error)}") from error


def _wait(future: Any, client: Any, address: str) -> None:
    """Wait until the task ends. Dask itself would wait for ever on a cluster without workers."""
    idle_seconds = 0
    while True:
        try:
            future.exception(timeout=1)
            return
        except TimeoutError:
            idle_seconds = 0 if client.nthreads() else idle_seconds + 1
        if idle_seconds == 1:
            log.warning("%s has no workers; waiting %d seconds for one", address, _SECONDS_WITHOUT_WORKERS)
        if idle_seconds >= _SECONDS_WITHOUT_WORKERS:
            raise FacesieveError(f"{address}: the cluster has no workers; start one with: dask worker {address}")


class _Wrapped:
    """Keeps Dask from taking a value apart in search of tasks."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _unwrap(wrapped: _Wrapped) -> Any:
    return wrapped.value


def _run(job: Job[Item, Outcome], chunk: _Wrapped) -> list[Outcome]:
    return [job(item, 1) for item in chunk.value]


def _started_ahead(futures: Iterable[Any], ahead: int) -> Iterator[Any]:
    """The same futures, with `ahead` of them submitted before each is waited for."""
    pending: deque[Any] = deque()
    for future in futures:
        pending.append(future)
        if len(pending) >= ahead:
            yield pending.popleft()
    while pending:
        yield pending.popleft()
