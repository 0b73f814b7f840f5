"""Progress on standard error: a bar on a terminal, and log lines elsewhere."""

import contextlib
import datetime
import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import TypeVar

Item = TypeVar("Item")
Advance = Callable[[str], None]

log = logging.getLogger("facesieve")


@contextlib.contextmanager
def _bar(description: str, total: int | None) -> Iterator[Advance]:
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
    )
    console = Console(stderr=True)
    # Rich prints standard output above the bar. That is wanted only if it goes to the terminal too.
    with progress.Progress(
        *columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty(), speed_estimate_period=600
    ) as bar:
        task = bar.add_task(description, total=total)
        yield lambda text: bar.update(task, advance=1, description=text)


def with_progress(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Yield the items while showing a progress bar. It suits many quick steps, and is silent without a terminal."""
    if not sys.stderr.isatty():
        yield from items
        return
    with _bar(description, len(items) if isinstance(items, Sized) else total) as advance:
        for item in items:
            yield item
            advance(description)


@contextlib.contextmanager
def steps(description: str, total: int) -> Iterator[Advance]:
    """Show the progress of a few slow steps. Without a terminal, each step is logged.

    Yields a function to call after each step, with a short description of its result.
    """
    if sys.stderr.isatty():
        with _bar(description, total) as advance:
            yield advance
        return
    start, done = time.monotonic(), 0

    def report(text: str) -> None:
        nonlocal done
        done += 1
        seconds_left = (time.monotonic() - start) / done * max(total - done, 0)
        log.info("%s; %s left", text, datetime.timedelta(seconds=round(seconds_left)))

    yield report
