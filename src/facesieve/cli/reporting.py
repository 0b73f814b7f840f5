"""Messages, summaries and exit statuses that the commands share."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import typer

from facesieve.collection.jobs import Outcome
from facesieve.progress import with_progress
from facesieve.text import printable

FAILED = 1


def complain(error: object) -> None:
    print(f"facesieve: {printable(str(error))}", file=sys.stderr)


class Tally:
    """Follows a batch, and closes it with a summary and its exit status."""

    def __init__(self, failed: int = 0) -> None:
        self._files, self._found, self._failed = failed, 0, failed
        self._others: Counter[str] = Counter()

    def pass_over(self, path: Path) -> None:
        self._others[path.suffix.lower() or "without an extension"] += 1

    def follow(self, outcomes: Iterable[Outcome], sources: Iterable[object]) -> Iterator[Outcome]:
        total = sum(1 for _ in sources) if sys.stderr.isatty() else None
        for outcome in with_progress(outcomes, "images", total):
            self._files += 1
            self._found += outcome.count
            if outcome.error:
                self._failed += 1
                complain(outcome.error)
            yield outcome

    def close(self) -> None:
        others = ", ".join(f"{count:,} {kind}" for kind, count in self._others.most_common())
        if self._files != 1 or others:
            summary = f"images: {self._files:,}, found: {self._found:,}, failed: {self._failed:,}"
            print(printable(summary + f"; passed over: {others}" * bool(others)), file=sys.stderr)
        if self._failed:
            raise typer.Exit(FAILED)
