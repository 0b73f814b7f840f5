import sys
from typing import Annotated

import typer

from facesieve.cli.options import Folder, Jobs, Margin, Model, Overwrite, Paths
from facesieve.cli.reporting import BatchSummary, print_lines
from facesieve.cli.search_options import with_search_options
from facesieve.collection.crop_job import CropJob
from facesieve.collection.inputs import Inputs
from facesieve.collection.outputs import OutputFolder
from facesieve.collection.running import check_existing_outputs, run_job
from facesieve.editing.cropping import CROP_MARGIN, Cropper
from facesieve.loading import load
from facesieve.model.shipped import DEFAULT_MODEL
from facesieve.options import SearchOptions


@with_search_options()
def crop(
    paths: Paths,
    *,
    output: Folder,
    largest: Annotated[bool, typer.Option("--largest", help="Crop only the largest face of each image.")] = False,
    margin: Margin = CROP_MARGIN,
    size: Annotated[int | None, typer.Option(metavar="PX", help="Make each crop a square of this size.")] = None,
    level: Annotated[bool, typer.Option("--level", help="Rotate each crop so that the eyes are level.")] = False,
    model: Model = DEFAULT_MODEL,
    options: SearchOptions,
    overwrite: Overwrite = False,
    jobs: Jobs = None,
) -> None:
    """Save a picture of each face, and print the paths."""
    cropper = Cropper(largest=largest, margin=margin, size=size, level=level)
    job = CropJob(detector=load(model), options=options, cropper=cropper)
    inputs, summary = Inputs(paths, sys.stdin, excluded_folder=output), BatchSummary()
    folder = OutputFolder(output, inputs, job.stem_ending, overwrite=overwrite)
    check_existing_outputs(job, inputs, folder, jobs)
    for outcome in summary.track(run_job(job, inputs.walk(summary.pass_over), jobs, output=folder), inputs):
        print_lines(*outcome.written)
    summary.pass_over_unread(inputs, folder)
    summary.finish()
