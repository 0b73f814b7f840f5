import contextlib
import functools
import itertools
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Annotated

import typer

from facesieve.cli.options import Jobs, Model, Overwrite, Paths, model_file
from facesieve.cli.reporting import STANDARD_OUTPUT, BatchSummary
from facesieve.cli.search_options import with_search_options
from facesieve.collection.destinations import Destination, ResultsFile
from facesieve.collection.formats import (
    FORMAT_OF_SUFFIX,
    RESULTS,
    WRITERS,
    CocoIds,
    CocoResultsWriter,
    Format,
    JsonlWriter,
    Writer,
)
from facesieve.collection.inputs import MEDIA_SUFFIXES, Inputs, Source
from facesieve.collection.jobs import DetectJob, DrawJob, Outcome
from facesieve.collection.outputs import OutputFolder
from facesieve.collection.resuming import FinishedFiles, settings_digest
from facesieve.collection.running import check_existing_outputs, run_job
from facesieve.detector import Detector
from facesieve.errors import OptionError
from facesieve.files import check_output
from facesieve.loading import load
from facesieve.model.shipped import DEFAULT_MODEL
from facesieve.options import SearchOptions


@with_search_options()
def detect(
    paths: Paths,
    *,
    model: Model = DEFAULT_MODEL,
    options: SearchOptions,
    result_format: Annotated[
        Format | None, typer.Option("--format", help="By default it follows the extension of -o, or is a table.")
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the results to this file.")] = None,
    annotations: Annotated[
        Path | None, typer.Option(metavar="FILE.json", help="Write coco-results with this data set's ids.")
    ] = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A class of --annotations; by default the model's.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue an interrupted run's jsonl file.")] = False,
    draw: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save copies here, with the detections drawn.")
    ] = None,
    overwrite: Overwrite = False,
    jobs: Jobs = None,
    cluster: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.")] = None,
) -> None:
    """Find faces in images and videos.

    The threshold and the sizes default to the model's own.
    """
    result_format = result_format or _default_format(output, annotations)
    if resume and not (output and result_format == "jsonl"):
        raise OptionError("--resume needs --format jsonl and -o FILE")
    if (result_format == "coco-results") != bool(annotations):
        raise OptionError("--format coco-results and --annotations go together: results use the data set's ids")
    if label and not annotations:
        raise OptionError("--label needs --annotations")
    if output and output.suffix.lower() in MEDIA_SUFFIXES:  # Probably a mistyped `-o *.jpg`.
        raise OptionError(f"{output}: results are text, and are not written to an image's or a video's name")

    detector = load(model)
    if options["threshold"] is None:  # So that --resume treats the default and the same number alike.
        options["threshold"] = detector.threshold
    make_job = functools.partial(DrawJob, draft_folder=None if cluster else draw) if draw else DetectJob
    job = make_job(detector=detector, options=options, shows_progress=not cluster)
    settings = settings_digest(model_file(model), options)
    inputs = Inputs(paths, sys.stdin, excluded_folder=draw, videos=True)
    if output:
        in_use = itertools.chain([model_file(model)], filter(None, [annotations]), (source.path for source in inputs))
        check_output(output, RESULTS, in_use, overwrite=overwrite or resume)  # Resuming checks every line itself.
    finished = FinishedFiles.read(output, settings) if resume and output else FinishedFiles()
    ids = _read_ids(annotations, label, detector) if annotations else None
    summary = BatchSummary(finished.errors)

    def sources(passed_over: Callable[[Path], object] | None = None) -> Iterator[Source]:
        for source in finished.remaining(inputs.walk(passed_over)):
            if ids is None or ids.of_image(source.path) is not None or not os.path.exists(source.path):
                yield source
            elif passed_over:
                passed_over(source.path)

    folder = OutputFolder(draw, inputs, DrawJob.stem_ending, overwrite=overwrite) if draw else None
    if folder:
        for source in filter(finished.__contains__, inputs):
            folder.keep_earlier_outputs(source)
        check_existing_outputs(job, sources(), folder, jobs, cluster)
    outcomes = summary.track(run_job(job, sources(summary.pass_over), jobs, cluster, folder), sources())
    text = (
        ResultsFile(output, finished.length if resume else None) if output else Destination(sys.stdout, STANDARD_OUTPUT)
    )
    with contextlib.closing(text):
        _write(outcomes, _writer(result_format, text, detector, settings, ids), text)
    if folder:
        summary.pass_over_unread(inputs, folder)
    summary.finish()


def _default_format(output: Path | None, annotations: Path | None) -> Format:
    if annotations:
        return "coco-results"
    return FORMAT_OF_SUFFIX.get(output.suffix.lower(), "table") if output else "table"


def _read_ids(annotations: Path, labels: list[str] | None, detector: Detector) -> CocoIds:
    """The ids that `evaluate --results` and pycocotools expect."""
    from facesieve.datasets import read_dataset
    from facesieve.datasets.coco_results import result_categories

    examples = read_dataset(annotations, labels, for_testing=True, likely_label=detector.labels)
    images = {os.path.realpath(str(e.image)): e.result_id for e in examples}
    return CocoIds(images, result_categories(detector.labels, examples))


def _writer(result_format: Format, text: Destination, detector: Detector, settings: str, ids: CocoIds | None) -> Writer:
    if ids:
        return CocoResultsWriter(text, detector, ids)
    return JsonlWriter(text, detector, settings) if result_format == "jsonl" else WRITERS[result_format](text, detector)


def _write(outcomes: Iterable[Outcome], writer: Writer, text: Destination) -> None:
    for outcome in outcomes:
        if not outcome.error:
            text.start()
        for result in outcome.results:
            writer.write(result)
        text.flush()
    writer.finish()
    text.finish()
