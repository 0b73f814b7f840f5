import sys
from typing import Annotated

import typer

from facesieve.cli.options import (
    EffortOption,
    Folder,
    Jobs,
    Margin,
    MaxPixels,
    MaxSize,
    MinSize,
    Model,
    Overwrite,
    Paths,
    RotationOption,
    Threshold,
)
from facesieve.cli.reporting import Tally, say
from facesieve.collection.inputs import Inputs
from facesieve.collection.jobs import Cropping, run_job, try_outputs
from facesieve.collection.outputs import OutputFolder
from facesieve.editing import CROP_MARGIN
from facesieve.images import MAX_PIXELS
from facesieve.loading import load
from facesieve.model.shipped import DEFAULT_MODEL
from facesieve.options import SearchOptions


def crop(
    paths: Paths,
    output: Folder,
    largest: Annotated[bool, typer.Option("--largest", help="Only the largest face of each image.")] = False,
    margin: Margin = CROP_MARGIN,
    size: Annotated[int | None, typer.Option(metavar="PX", help="Make each crop a square of this side.")] = None,
    level: Annotated[bool, typer.Option("--level", help="Turn each crop so that the eyes are level.")] = False,
    model: Model = DEFAULT_MODEL,
    effort: EffortOption = "balanced",
    threshold: Threshold = None,
    min_size: MinSize = None,
    max_size: MaxSize = None,
    rotation: RotationOption = "upright",
    overwrite: Overwrite = False,
    jobs: Jobs = None,
    max_pixels: MaxPixels = MAX_PIXELS,
) -> None:
    """Save a picture of each face, and print the paths."""
    options: SearchOptions = {
        "effort": effort,
        "threshold": threshold,
        "min_size": min_size,
        "max_size": max_size,
        "rotation": rotation,
        "max_pixels": max_pixels,
    }
    job = Cropping(detector=load(model), options=options, largest=largest, margin=margin, size=size, level=level)
    inputs, tally = Inputs(paths, sys.stdin, skip=output), Tally()
    folder = OutputFolder(output, inputs, job.tags, overwrite=overwrite)
    try_outputs(job, inputs, folder, jobs)
    for outcome in tally.follow(run_job(job, inputs.walk(tally.pass_over), jobs, output=folder), inputs):
        say(*outcome.written)
    tally.pass_over_unread(inputs, folder)
    tally.close()
