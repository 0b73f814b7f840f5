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
    Paths,
    RotationOption,
)
from facesieve.cli.reporting import Tally
from facesieve.collection.inputs import Inputs
from facesieve.collection.jobs import Blurring, run_job
from facesieve.collection.journal import read_reviewed
from facesieve.collection.outputs import OutputFolder
from facesieve.editing import BLUR_MARGIN, BLUR_SEARCH, blur_search
from facesieve.images import MAX_PIXELS
from facesieve.loading import DEFAULT_MODEL, load
from facesieve.text import printable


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
    to_check: dict[str, list[str]] = {"no faces covered": [], "passed over, and not copied": []}

    def pass_over(path: Path) -> None:
        tally.pass_over(path)
        to_check["passed over, and not copied"].append(str(path))

    for outcome in tally.follow(
        run_job(job, inputs.walk(pass_over), jobs, output=OutputFolder(output, inputs)), inputs
    ):
        if outcome.written:
            print(
                printable(
                    f"{outcome.count:>4} covered  {outcome.results[0].path} -> {', '.join(map(str, outcome.written))}"
                )
            )
            to_check["no faces covered"] += [str(outcome.results[0].path)] * (not outcome.count)
    for reason, names in to_check.items():
        for name in names:
            print(f"{reason}: {printable(name)}")
    tally.close()
