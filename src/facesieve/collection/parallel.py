"""Running a job on many items, on threads or on a Dask cluster. Results keep their order, and memory stays bounded."""

import itertools
import logging
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from facesieve.errors import FacesieveError, cause_of, needing_extra

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
Job = Callable[[Item, int], Outcome]
"""A function of an item and the number of threads that it may use."""

_CLUSTER_CHUNK = 16
_SECONDS_WITHOUT_WORKERS = 30

log = logging.getLogger("facesieve")


def map_on_threads(job: Job[Item, Outcome], items: Iterable[Item], cores: int) -> Generator[Outcome, None, None]:
    """With fewer items than cores, each item gets several threads."""
    items = iter(items)
    first = list(itertools.islice(items, cores))
    if cores == 1 or len(first) == 1:
        yield from (job(item, cores) for item in itertools.chain(first, items))
        return
    threads, pool = cores // max(len(first), 1), ThreadPoolExecutor(cores)
    try:
        futures = (pool.submit(job, item, threads) for item in itertools.chain(first, items))
        yield from (future.result() for future in _prefetched(futures, 4 * cores))
    finally:
        pool.shutdown(cancel_futures=True)


def map_on_cluster(job: Job[Item, Outcome], items: Iterable[Item], address: str) -> Iterator[Outcome]:
    """If a worker is lost, the scheduler at `address` runs its tasks again."""
    with needing_extra("cluster"):
        import distributed

    items = iter(items)
    chunks = iter(lambda: list(itertools.islice(items, _CLUSTER_CHUNK)), [])
    try:
        with distributed.Client(address, set_as_default=False, timeout=10) as client:
            # Send the job as a task's result. Dask can recompute that if its worker is lost, but not scattered data.
            remote_job = client.submit(_unwrap, _Wrapped(job), pure=False)
            ahead = 4 * max(sum(client.nthreads().values()), 8)
            futures = (client.submit(_run_chunk, remote_job, _Wrapped(chunk), pure=False) for chunk in chunks)
            for future in _prefetched(futures, ahead):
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
    """Stops Dask from searching inside a value for nested tasks."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _unwrap(wrapped: _Wrapped) -> Any:
    return wrapped.value


def _run_chunk(job: Job[Item, Outcome], chunk: _Wrapped) -> list[Outcome]:
    return [job(item, 1) for item in chunk.value]


def _prefetched(futures: Iterable[Any], ahead: int) -> Iterator[Any]:
    """Yield the futures in order, keeping `ahead` of them submitted at any time."""
    pending: deque[Any] = deque()
    for future in futures:
        pending.append(future)
        if len(pending) >= ahead:
            yield pending.popleft()
    while pending:
        yield pending.popleft()
