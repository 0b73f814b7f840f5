import sys
from pathlib import Path
from typing import Annotated

import typer

from facesieve.cli.options import (
    EffortOption,
    Folder,
    Jobs,
    Margin,
    MaxPixels,
    MinSize,
    Model,
    Overwrite,
    Paths,
    RotationOption,
)
from facesieve.cli.reporting import Tally, say
from facesieve.collection.inputs import Inputs
from facesieve.collection.jobs import Blurring, run_job, try_outputs
from facesieve.collection.outputs import OutputFolder
from facesieve.collection.reviewed import read_reviewed
from facesieve.editing import BLUR_MARGIN, BLUR_SEARCH, blur_search
from facesieve.images import MAX_PIXELS
from facesieve.loading import load
from facesieve.model.shipped import DEFAULT_MODEL


def blur(
    paths: Paths,
    output: Folder,
    boxes: Annotated[Path | None, typer.Option(metavar="FILE.jsonl", help="Cover these reviewed detections.")] = None,
    margin: Margin = BLUR_MARGIN,
    model: Model = DEFAULT_MODEL,
    effort: EffortOption = BLUR_SEARCH["effort"],
    threshold: Annotated[
        float | None, typer.Option(metavar="P", help="The least confidence, 0 to 1; by default it depends on the size.")
    ] = None,
    min_size: MinSize = BLUR_SEARCH["min_size"],
    rotation: RotationOption = BLUR_SEARCH["rotation"],
    overwrite: Overwrite = False,
    jobs: Jobs = None,
    max_pixels: MaxPixels = MAX_PIXELS,
) -> None:
    """Save copies with each face painted over and the metadata removed. Check them: faces can be missed."""
    options = {
        "effort": effort,
        "threshold": threshold,
        "min_size": min_size,
        "rotation": rotation,
        "max_pixels": max_pixels,
    }
    job = Blurring(
        detector=load(model),
        options=blur_search(options),
        margin=margin,
        selective=threshold is None,
        reviewed=read_reviewed(boxes) if boxes else None,
    )
    inputs, tally = Inputs(paths, sys.stdin, skip=output), Tally()
    folder = OutputFolder(output, inputs, job.tags, overwrite=overwrite)
    try_outputs(job, inputs, folder, jobs)
    uncovered: list[Path | None] = []
    passed_over: list[Path] = []

    def pass_over(path: Path) -> None:
        tally.pass_over(path)
        passed_over.append(path)

    for outcome in tally.follow(run_job(job, inputs.walk(pass_over), jobs, output=folder), inputs):
        if outcome.written:
            source = outcome.results[0].path
            say(f"{outcome.count:>4} covered  {source} -> {', '.join(map(str, outcome.written))}")
            if not outcome.count:
                uncovered.append(source)
    passed_over += tally.pass_over_unread(inputs, folder)
    say(*(f"no faces covered: {path}" for path in uncovered))
    say(*(f"passed over, and not copied: {path}" for path in passed_over))
    tally.close()
