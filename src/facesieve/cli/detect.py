import contextlib
import itertools
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Annotated

import typer

from facesieve.cli.options import (
    EffortOption,
    Jobs,
    MaxPixels,
    MaxSize,
    MinSize,
    Model,
    Overwrite,
    Paths,
    RotationOption,
    Threshold,
    model_file,
)
from facesieve.cli.reporting import STANDARD_OUTPUT, Tally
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
from facesieve.collection.inputs import IMAGE_SUFFIXES, Inputs, Source
from facesieve.collection.jobs import Detecting, Drawing, Outcome, run_job, try_outputs
from facesieve.collection.outputs import OutputFolder
from facesieve.collection.resuming import Done, settings_digest
from facesieve.detector import Detector
from facesieve.errors import OptionError
from facesieve.files import check_output
from facesieve.images import MAX_PIXELS
from facesieve.loading import load
from facesieve.model.shipped import DEFAULT_MODEL
from facesieve.options import SearchOptions


def detect(
    paths: Paths,
    model: Model = DEFAULT_MODEL,
    effort: EffortOption = "balanced",
    threshold: Threshold = None,
    min_size: MinSize = None,
    max_size: MaxSize = None,
    rotation: RotationOption = "upright",
    form: Annotated[
        Format | None, typer.Option("--format", help="By default told from -o's extension, or else a table.")
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the results to this file.")] = None,
    annotations: Annotated[
        Path | None, typer.Option(metavar="FILE.json", help="For coco-results: the data set whose ids to use.")
    ] = None,
    label: Annotated[
        str | None, typer.Option(metavar="NAME", help="The class in --annotations; by default the model's.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the jsonl file of a killed run.")] = False,
    draw: Annotated[Path | None, typer.Option(metavar="DIR", help="Save a marked copy of each image here.")] = None,
    overwrite: Overwrite = False,
    jobs: Jobs = None,
    cluster: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.")] = None,
    max_pixels: MaxPixels = MAX_PIXELS,
) -> None:
    """Find faces in images. Unset options take the model's defaults."""
    form = form or _default_format(output, annotations)
    if resume and not (output and form == "jsonl"):
        raise OptionError("--resume needs --format jsonl and -o FILE")
    if (form == "coco-results") != bool(annotations):
        raise OptionError("--format coco-results and --annotations go together: results use the data set's ids")
    if label and not annotations:
        raise OptionError("--label needs --annotations")
    if output and output.suffix.lower() in IMAGE_SUFFIXES:  # As `-o *.jpg` gives.
        raise OptionError(f"{output}: results are text, and are not written to an image's name")

    detector = load(model)
    threshold = detector.threshold if threshold is None else threshold
    search: SearchOptions = {
        "effort": effort,
        "threshold": threshold,
        "rotation": rotation,
        "min_size": min_size,
        "max_size": max_size,
    }
    job = (Drawing if draw else Detecting)(detector=detector, options=search | {"max_pixels": max_pixels})
    settings = settings_digest(model_file(model), search)
    inputs = Inputs(paths, sys.stdin, skip=draw)
    if output:
        read = itertools.chain([model_file(model)], filter(None, [annotations]), (source.path for source in inputs))
        check_output(output, RESULTS, read, overwrite=overwrite or resume)  # To resume, every line is checked.
    done = Done.read(output, settings) if resume and output else Done()
    ids = _read_ids(annotations, label, detector) if annotations else None
    tally = Tally(done.errors)

    def sources(passed_over: Callable[[Path], object] | None = None) -> Iterator[Source]:
        for source in done.remaining(inputs.walk(passed_over)):
            if ids is None or ids.of_image(source.path) is not None or not os.path.exists(source.path):
                yield source
            elif passed_over:
                passed_over(source.path)

    folder = OutputFolder(draw, inputs, Drawing.tags, overwrite=overwrite) if draw else None
    if folder:
        for source in filter(done.__contains__, inputs):
            folder.keep_earlier_outputs(source)
        try_outputs(job, sources(), folder, jobs, cluster)
    outcomes = tally.follow(run_job(job, sources(tally.pass_over), jobs, cluster, folder), sources())
    text = ResultsFile(output, done.length if resume else None) if output else Destination(sys.stdout, STANDARD_OUTPUT)
    with contextlib.closing(text):
        _write(outcomes, _writer(form, text, detector, settings, ids), text)
    if folder:
        tally.pass_over_unread(inputs, folder)
    tally.close()


def _default_format(output: Path | None, annotations: Path | None) -> Format:
    if annotations:
        return "coco-results"
    return FORMAT_OF_SUFFIX.get(output.suffix.lower(), "table") if output else "table"


def _read_ids(annotations: Path, label: str | None, detector: Detector) -> CocoIds:
    """The ids that `evaluate --results` and pycocotools expect."""
    from facesieve.datasets import read_dataset

    examples = read_dataset(annotations, label, for_testing=True, likely_label=detector.label)
    images = {os.path.realpath(str(e.image)): e.tags.get("id", Path(str(e.image)).stem) for e in examples}
    categories = (tags["category_id"] for example in examples for tags in example.box_tags if "category_id" in tags)
    return CocoIds(images, next(categories, 1))


def _writer(form: Format, text: Destination, detector: Detector, settings: str, ids: CocoIds | None) -> Writer:
    if ids:
        return CocoResultsWriter(text, detector, ids)
    return JsonlWriter(text, detector, settings) if form == "jsonl" else WRITERS[form](text, detector)


def _write(outcomes: Iterable[Outcome], writer: Writer, text: Destination) -> None:
    for outcome in outcomes:
        if not outcome.error:
            text.start()
        for result in outcome.results:
            writer.write(result)
        text.flush()
    writer.finish()
    text.finish()
