import itertools
import sys
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from facesieve.cli.options import Jobs, Margin, Model, Overwrite, Paths, model_file
from facesieve.cli.reporting import BatchSummary, print_lines
from facesieve.cli.search_options import with_search_options
from facesieve.collection.blur_job import BlurJob
from facesieve.collection.inputs import Inputs
from facesieve.collection.jobs import Outcome
from facesieve.collection.outputs import OutputFolder
from facesieve.collection.results import confidences_of
from facesieve.collection.review.page import ReviewPage
from facesieve.collection.reviewed import read_reviewed
from facesieve.collection.running import check_existing_outputs, run_job
from facesieve.collection.videos import EditedVideo
from facesieve.editing.blur_policy import SURE, doubt
from facesieve.editing.blur_search import BLUR_SEARCH
from facesieve.editing.patches import BLUR_MARGIN, Look, Style
from facesieve.errors import OptionError
from facesieve.loading import load
from facesieve.model.shipped import DEFAULT_MODEL
from facesieve.options import DEFAULTS, SearchOptions


@with_search_options(DEFAULTS | BLUR_SEARCH)
def blur(
    paths: Paths,
    *,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", file_okay=False, help="The folder to write to.")
    ] = None,
    style: Annotated[Style, typer.Option(help="A smooth, rounded patch, 4x4 cells, or one flat colour.")] = "blur",
    margin: Margin = BLUR_MARGIN,
    keep_metadata: Annotated[
        bool, typer.Option("--keep-metadata", help="Keep the date, camera, author and copyright; never a location.")
    ] = False,
    review: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="Write a page for correcting the boxes. It shows the faces unhidden."),
    ] = None,
    boxes: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Cover the boxes in this jsonl, COCO or CSV file instead of detecting."),
    ] = None,
    model: Model = DEFAULT_MODEL,
    options: SearchOptions,
    overwrite: Overwrite = False,
    jobs: Jobs = None,
) -> None:
    """Save copies of photos and videos, with each face hidden and the metadata removed.

    Check the copies, because faces can be missed. A video keeps its sound, and so its voices. Without --threshold,
    the confidence that a detection needs depends on its size.
    """
    if not output and not review:
        raise OptionError("give -o DIR for the copies, or --review FILE.html, or both")
    inputs, summary = Inputs(paths, sys.stdin, excluded_folder=output, videos=True), BatchSummary()
    job = BlurJob(
        detector=load(model),
        options=options,
        folder=output,
        look=Look(style, margin),
        keep_metadata=keep_metadata,
        reviewed=read_reviewed(boxes, [source.path for source in inputs]) if boxes else None,
        makes_review=bool(review),
        shows_progress=True,
    )
    in_use = itertools.chain([model_file(model)], filter(None, [boxes]), (source.path for source in inputs))
    page = ReviewPage(review, output, in_use, overwrite=overwrite) if review else None
    folder = OutputFolder(output, inputs, job.stem_ending, overwrite=overwrite) if output else None
    if folder:
        check_existing_outputs(job, inputs, folder, jobs)
    report = _Report(is_reviewed=bool(boxes))

    def pass_over(path: Path) -> None:
        summary.pass_over(path)
        report.passed_over.append(path)

    for outcome in summary.track(run_job(job, inputs.walk(pass_over), jobs, output=folder), inputs):
        if not outcome.error:
            report.add(outcome)
        if page:
            page.add(outcome)
    report.passed_over += summary.pass_over_unread(inputs, folder) if folder else []
    report.finish()
    if page:
        page.write()
        print_lines(f"review page: {review} (it shows the faces unhidden; do not publish it)")
    summary.finish(f"covered: {report.covered:,}")


class _Report:
    """A line for each file, and then the files that need a person's look."""

    def __init__(self, *, is_reviewed: bool) -> None:
        self._is_reviewed, self.covered = is_reviewed, 0
        self._without_faces: list[Path | None] = []
        self._doubtful: list[tuple[float, str]] = []
        self.passed_over: list[Path] = []

    def add(self, outcome: Outcome) -> None:
        source, (covered, visible) = outcome.results[0].path, confidences_of(outcome.results)
        self.covered += len(covered)
        copies = f" -> {', '.join(map(str, outcome.written))}" if outcome.written else ""
        has_sound = any(isinstance(file, EditedVideo) and file.has_sound for file in outcome.files)
        note = " (the sound is kept, so voices can still be recognised)" * has_sound
        print_lines(f"{len(covered):>4} {'covered' if copies else 'to cover'}  {source}{copies}{note}")
        confidences = np.concatenate([covered, visible])
        if not len(covered):
            self._without_faces.append(source)
        elif not self._is_reviewed and (amount := doubt(confidences)):
            weak_count = (confidences < SURE).sum()
            self._doubtful.append((amount, f"doubtful, {weak_count} of {len(confidences)} weak: {source}"))

    def finish(self) -> None:
        print_lines(*(line for _, line in sorted(self._doubtful, key=lambda item: -item[0])))
        print_lines(*(f"no faces covered: {path}" for path in self._without_faces))
        print_lines(*(f"passed over, and not copied: {path}" for path in self.passed_over))
