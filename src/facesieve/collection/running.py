"""Running a job on a batch of images, and writing the pictures that it makes."""

import itertools
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from facesieve.collection.inputs import Source, find_images
from facesieve.collection.jobs import DetectJob, Outcome
from facesieve.collection.outputs import OutputFolder
from facesieve.collection.parallel import map_on_cluster, map_on_threads
from facesieve.collection.results import Result
from facesieve.detector import Detector
from facesieve.errors import FacesieveError, OptionError
from facesieve.files import PathLike
from facesieve.images import ImageLike
from facesieve.kernels.workers import available_cores
from facesieve.loading import load
from facesieve.model.shipped import DEFAULT_MODEL
from facesieve.options import SearchOptions

_INPUTS_CHECKED_FIRST = 8


def detect_many(
    images: Iterable[ImageLike] | PathLike,
    model: Detector | PathLike = DEFAULT_MODEL,
    *,
    jobs: int | None = None,
    cluster: str | None = None,
    **options: Unpack[SearchOptions],
) -> Iterator[Result]:
    """Detect in many images, lazily and in order. Each page gives a `Result`; so does each file that fails.

    Args:
        images: Files, folders or images in memory. Folders are searched recursively, for images only. A video that is
            named itself gives a result for each frame.
        model: A detector, a shipped model's name, or a model file.
        jobs: The number of cores to use; by default all.
        cluster: The address of a Dask scheduler. Its workers must see the files at the same paths.
        options: See `facesieve.SearchOptions`.
    """
    if jobs is not None and jobs < 1:
        raise OptionError(f"jobs must be 1 or more, not {jobs!r}")
    job = DetectJob(detector=model if isinstance(model, Detector) else load(model), options=options)
    items = (
        item
        for image in ([images] if isinstance(images, str | os.PathLike) else images)
        for item in (find_images([Path(image)]) if isinstance(image, str | os.PathLike) else [image])
    )
    return (result for outcome in run_job(job, items, jobs, cluster) for result in outcome.results)


def run_job(
    job: DetectJob,
    items: Iterable[Any],
    cores: int | None = None,
    cluster: str | None = None,
    output: OutputFolder | None = None,
) -> Iterator[Outcome]:
    """Yield an outcome for each item, in order.

    Pictures are named and written here rather than by the workers, so every run gives them the same names.
    """
    if output is not None:
        outcomes = run_job(job, filter(output.is_input, items), cores, cluster)
        return (_write_pictures(outcome, output) for outcome in outcomes)
    return map_on_cluster(job, items, cluster) if cluster else _run_here(job, items, cores or available_cores())


def _run_here(job: DetectJob, items: Iterable[Any], cores: int) -> Iterator[Outcome]:
    """Images share the cores. A video gets them all, and runs on this thread, where Ctrl-C can stop it."""
    for are_videos, run in itertools.groupby(items, job.is_video):
        if are_videos:
            yield from (job(item, cores) for item in run)
        else:
            yield from map_on_threads(job, run, cores)


def check_existing_outputs(
    job: DetectJob,
    sources: Iterable[Source],
    output: OutputFolder,
    cores: int | None = None,
    cluster: str | None = None,
) -> None:
    """Raise `OptionError`, before the long work starts, if the run would change existing pictures.

    The only way to know whether a picture would change is to make it. So this runs the job on the first few inputs
    whose outputs already exist.
    """
    if output.overwrite:
        return
    if sample := list(itertools.islice(filter(output.earlier_outputs, sources), _INPUTS_CHECKED_FIRST)):
        outcomes = run_job(job, sample, cores, cluster)
        output.check((source, outcome.files) for source, outcome in zip(sample, outcomes, strict=True))


def _write_pictures(outcome: Outcome, output: OutputFolder) -> Outcome:
    """Return the outcome with the paths that were written, or with the error that prevented it."""
    source = outcome.source
    assert source is not None
    earlier = output.earlier_outputs(source)
    try:
        if not (message := outcome.error):
            return replace(outcome, written=output.write(source, outcome.files))
    except OptionError as error:  # A refusal to overwrite, which already names the earlier output.
        return Outcome(source, [Result(source.path, error=str(error))])
    except FacesieveError as error:
        message = str(error)
    if earlier:  # The user could mistake it for this run's output.
        message += f"; the earlier output is still there: {', '.join(map(str, earlier))}"
    return Outcome(source, [Result(source.path, error=message)])
