import contextlib
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from facesieve.cli.options import (
    EffortOption,
    Jobs,
    MaxPixels,
    MaxSize,
    MinSize,
    Model,
    Paths,
    RotationOption,
    Threshold,
)
from facesieve.cli.reporting import Tally
from facesieve.collection.formats import WRITERS
from facesieve.collection.inputs import Inputs
from facesieve.collection.jobs import Detecting, Drawing, run_job
from facesieve.collection.journal import Done, open_results
from facesieve.collection.outputs import OutputFolder
from facesieve.errors import OptionError
from facesieve.images import MAX_PIXELS
from facesieve.loading import DEFAULT_MODEL, load

Format = Literal["table", "jsonl", "csv", "coco", "fddb"]


def detect(
    paths: Paths,
    model: Model = DEFAULT_MODEL,
    effort: EffortOption = "balanced",
    threshold: Threshold = None,
    min_size: MinSize = None,
    max_size: MaxSize = None,
    rotation: RotationOption = "upright",
    form: Annotated[Format, typer.Option("--format", help="How to write the results.")] = "table",
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the results to this file.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the jsonl file of a killed run.")] = False,
    draw: Annotated[Path | None, typer.Option(metavar="DIR", help="Save a marked copy of each image here.")] = None,
    jobs: Jobs = None,
    cluster: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.")] = None,
    max_pixels: MaxPixels = MAX_PIXELS,
) -> None:
    """Find faces in images. Unset options take the model's defaults."""
    if resume and not (output and form == "jsonl"):
        raise OptionError("--resume needs --format jsonl and -o FILE")
    sizes = {"min_size": min_size, "max_size": max_size, "max_pixels": max_pixels}
    options = {"effort": effort, "threshold": threshold, "rotation": rotation, **sizes}
    job = (Drawing if draw else Detecting)(detector=load(model), options=options)
    inputs = Inputs(paths, sys.stdin, skip=draw)
    done = Done.read(output) if resume and output else Done()
    tally, folder = Tally(done.errors), OutputFolder(draw, inputs) if draw else None
    outcomes = run_job(job, done.remaining(inputs.walk(tally.pass_over)), jobs, cluster, folder)
    with open_results(output, paths, done.length) if output else contextlib.nullcontext(sys.stdout) as stream:
        writer = WRITERS[form](stream, job.detector)
        for outcome in tally.follow(outcomes, done.remaining(inputs)):
            for result in outcome.results:
                writer.write(result)
            stream.flush()
        writer.finish()
    tally.close()
