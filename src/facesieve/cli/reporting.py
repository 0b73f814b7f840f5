"""Messages, summaries and exit statuses for all the commands."""

import itertools
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import typer

from facesieve.collection.inputs import Inputs, Source
from facesieve.collection.jobs import Outcome
from facesieve.collection.outputs import OutputFolder
from facesieve.files import naming_os_errors
from facesieve.progress import with_progress
from facesieve.text import printable
from facesieve.video.containers import is_video

FAILED = 1
STANDARD_OUTPUT = "standard output"


def print_lines(*lines: object) -> None:
    """Print lines to standard output, with their control characters escaped."""
    with naming_os_errors(STANDARD_OUTPUT):
        for line in lines:
            print(printable(str(line)), flush=True)


def print_error(error: object) -> None:
    print(f"facesieve: {printable(str(error))}", file=sys.stderr)


class BatchSummary:
    """Counts a batch's images, detections and failures, and reports them at the end."""

    def __init__(self, failed: int = 0) -> None:
        self._files, self._found, self._failed = failed, 0, failed
        self._videos = 0
        self._passed_over: Counter[str] = Counter()

    def pass_over(self, path: Path) -> None:
        self._passed_over[path.suffix.lower() or "without an extension"] += 1

    def pass_over_unread(self, inputs: Inputs, output: OutputFolder) -> list[Path]:
        """Count and return the images that were not read only because they are in the output folder."""
        unread = [source.path for source in inputs.with_excluded() if not output.is_known(source.path)]
        for path in unread:
            self.pass_over(path)
        if unread:
            print_error(f"{output.folder} is the output folder, so images in it were not read, such as {unread[0]}")
        return unread

    def track(self, outcomes: Iterable[Outcome], sources: Iterable[Source]) -> Iterator[Outcome]:
        """Count the outcomes as they pass through, print their errors, and show progress."""
        for outcome in _with_progress(iter(outcomes), sources):
            self._videos += outcome.source is not None and is_video(outcome.source.path)
            self._files += 1
            self._found += outcome.detection_count
            if outcome.error:
                self._failed += 1
                print_error(outcome.error)
            yield outcome

    def finish(self, counts: str | None = None) -> None:
        """Print the summary, unless there was just one image, and exit with `FAILED` if any image failed.

        A command's own `counts` take the place of the number of detections.
        """
        counts = counts or f"found: {self._found:,}"
        others = ", ".join(f"{count:,} {kind}" for kind, count in self._passed_over.most_common())
        if self._files != 1 or others:
            files = f"images: {self._files - self._videos:,}" + f", videos: {self._videos:,}" * bool(self._videos)
            summary = f"{files}, {counts}, failed: {self._failed:,}"
            print(printable(summary + f"; passed over: {others}" * bool(others)), file=sys.stderr)
        if self._failed:
            raise typer.Exit(FAILED)


def _with_progress(outcomes: Iterator[Outcome], sources: Iterable[Source]) -> Iterator[Outcome]:
    """Show a bar for each run of images. A video shows bars of its own, and only one can be on the screen."""
    if sys.stderr.isatty():
        kinds = itertools.groupby(is_video(source.path) for source in sources)
        for are_videos, count in [(are_videos, sum(1 for _ in run)) for are_videos, run in kinds]:
            run = itertools.islice(outcomes, count)
            yield from run if are_videos else with_progress(run, "images", count)
    yield from outcomes
