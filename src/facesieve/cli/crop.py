import re
import sys
from typing import Annotated

import typer

from facesieve.cli.options import Folder, Jobs, Model, Overwrite, Paths
from facesieve.cli.reporting import BatchSummary, print_lines
from facesieve.cli.search_options import with_search_options
from facesieve.collection.crop_folder import CropFolder
from facesieve.collection.crop_job import CropJob, crops_of
from facesieve.collection.inputs import Inputs
from facesieve.collection.jobs import Outcome
from facesieve.collection.running import check_existing_outputs, run_job
from facesieve.editing.cropping import Alignment, Cropper, Framing
from facesieve.editing.frames import Size
from facesieve.errors import OptionError
from facesieve.loading import load
from facesieve.model.shipped import DEFAULT_MODEL
from facesieve.options import SearchOptions
from facesieve.text import printable

_MOST_ENLARGEMENT = 2  # A crop that is enlarged more looks blurred, so the user is told.


@with_search_options()
def crop(
    paths: Paths,
    *,
    output: Folder,
    size: Annotated[
        str | None, typer.Option(metavar="N|WxH", help="The size of each crop in pixels, such as 256 or 413x531.")
    ] = None,
    largest: Annotated[
        bool, typer.Option("--largest", help="Crop only the largest face of each image, weighed by its confidence.")
    ] = False,
    margin: Annotated[
        float | None,
        typer.Option(
            metavar="FRACTION",
            help="The fraction of a box's size to add on each side; by default 0.75 for a portrait, or else 0.25.",
        ),
    ] = None,
    framing: Annotated[
        Framing | None, typer.Option(help="By default, faces are portraits if there is a --size; the rest is centred.")
    ] = None,
    level: Annotated[bool, typer.Option("--level", help="Rotate each crop so that the eyes are level.")] = False,
    align: Annotated[
        Alignment | None, typer.Option(help="Put the landmarks on a recogniser's five points; 112x112 by default.")
    ] = None,
    pad: Annotated[
        bool, typer.Option("--pad", help="Pad past the image's edge, instead of sliding and shrinking the frame.")
    ] = False,
    pad_colour: Annotated[
        str | None,
        typer.Option("--pad-colour", "--pad-color", metavar="COLOUR", help="A name or '#rrggbb'; by default black."),
    ] = None,
    model: Model = DEFAULT_MODEL,
    options: SearchOptions,
    overwrite: Overwrite = False,
    jobs: Jobs = None,
) -> None:
    """Save a picture of each face, and print the paths.

    manifest.csv, in the output folder, links each crop to its source.
    """
    cropper = Cropper(
        largest=largest,
        margin=margin,
        size=None if size is None else _parse_size(size),
        level=level,
        framing=framing,
        pad=pad,
        pad_colour=pad_colour,
        align=align,
    )
    job = CropJob(detector=load(model), options=options, cropper=cropper)
    inputs, summary = Inputs(paths, sys.stdin, excluded_folder=output), BatchSummary()
    folder = CropFolder(output, inputs, job.crop_ending, overwrite=overwrite)
    check_existing_outputs(job, inputs, folder, jobs)
    report = _Report(job.detector.labels[0] if len(job.detector.labels) == 1 else "object")
    try:
        for outcome in summary.track(run_job(job, inputs.walk(summary.pass_over), jobs, output=folder), inputs):
            folder.record(outcome)
            report.add(outcome)
            print_lines(*outcome.written)
        removed = folder.remove_leftovers()
    finally:
        folder.manifest.tidy()
    summary.pass_over_unread(inputs, folder)
    for note in (
        *report.without_crops,
        *report.enlarged,
        *(f"removed an earlier run's crop: {path}" for path in removed),
        *(f"kept, but not from this run: {path}" for path in folder.kept_leftovers()),
    ):
        print(printable(note), file=sys.stderr)  # Standard output has only the crops' paths, for other programs.
    summary.finish(report.counts())


class _Report:
    """What a user should know of a run: how many crops it wrote, and which files need a look."""

    def __init__(self, label: str) -> None:
        self._label, self._written = label, 0
        self.without_crops: list[str] = []
        self.enlarged: list[str] = []

    def add(self, outcome: Outcome) -> None:
        self._written += len(outcome.written)
        if not outcome.error and not outcome.written:
            self.without_crops.append(f"no {self._label} found: {outcome.results[0].path}")
        for path, (_, made) in zip(outcome.written, crops_of(outcome.results), strict=True):
            if made.frame.scale > _MOST_ENLARGEMENT:
                self.enlarged.append(f"enlarged {made.frame.scale:.1f} times: {path}")

    def counts(self) -> str:
        return f"crops written: {self._written:,}, with no {self._label}: {len(self.without_crops):,}"


def _parse_size(text: str) -> Size:
    sides = re.fullmatch(r"(\d{1,9})(?: ?[xX\u00d7] ?(\d{1,9}))?", text.strip())
    if not sides:
        raise OptionError(f"size must be a number of pixels, or a width and a height such as 413x531, not {text!r}")
    return int(sides[1]), int(sides[2] or sides[1])
