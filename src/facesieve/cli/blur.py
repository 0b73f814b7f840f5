import sys
from pathlib import Path
from typing import Annotated

import typer

from facesieve.cli.options import Folder, Jobs, Margin, Model, Overwrite, Paths
from facesieve.cli.reporting import BatchSummary, print_lines
from facesieve.cli.search_options import with_search_options
from facesieve.collection.blur_job import BlurJob
from facesieve.collection.inputs import Inputs
from facesieve.collection.outputs import OutputFolder
from facesieve.collection.reviewed import read_reviewed
from facesieve.collection.running import check_existing_outputs, run_job
from facesieve.editing.blur_policy import BLUR_MARGIN, BLUR_SEARCH
from facesieve.loading import load
from facesieve.model.shipped import DEFAULT_MODEL
from facesieve.options import DEFAULTS, SearchOptions


@with_search_options(DEFAULTS | BLUR_SEARCH | {"threshold": None})
def blur(
    paths: Paths,
    *,
    output: Folder,
    boxes: Annotated[
        Path | None, typer.Option(metavar="FILE.jsonl", help="Cover the boxes in this file instead of detecting.")
    ] = None,
    margin: Margin = BLUR_MARGIN,
    model: Model = DEFAULT_MODEL,
    options: SearchOptions,
    overwrite: Overwrite = False,
    jobs: Jobs = None,
) -> None:
    """Save copies with each face painted over and the metadata removed.

    Check the copies, because faces can be missed. Without --threshold, the confidence that a detection needs
    depends on its size.
    """
    job = BlurJob(
        detector=load(model), options=options, margin=margin, reviewed=read_reviewed(boxes) if boxes else None
    )
    inputs, summary = Inputs(paths, sys.stdin, excluded_folder=output), BatchSummary()
    folder = OutputFolder(output, inputs, job.stem_ending, overwrite=overwrite)
    check_existing_outputs(job, inputs, folder, jobs)
    without_faces: list[Path | None] = []
    passed_over: list[Path] = []

    def pass_over(path: Path) -> None:
        summary.pass_over(path)
        passed_over.append(path)

    for outcome in summary.track(run_job(job, inputs.walk(pass_over), jobs, output=folder), inputs):
        if outcome.written:
            source = outcome.results[0].path
            print_lines(f"{outcome.detection_count:>4} covered  {source} -> {', '.join(map(str, outcome.written))}")
            if not outcome.detection_count:
                without_faces.append(source)
    passed_over += summary.pass_over_unread(inputs, folder)
    print_lines(*(f"no faces covered: {path}" for path in without_faces))
    print_lines(*(f"passed over, and not copied: {path}" for path in passed_over))
    summary.finish()
