"""What is done to each file of a batch. A bad file becomes an error, and does not stop the rest."""

import functools
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Unpack

from PIL import Image

from facesieve.collection.inputs import Source, find_images
from facesieve.collection.outputs import OutputFolder
from facesieve.collection.results import Result
from facesieve.collection.reviewed import check_reviewed
from facesieve.collection.spreading import on_cluster, on_threads
from facesieve.detections import Detections
from facesieve.detector import Detector
from facesieve.drawing import draw
from facesieve.editing import check_edit, cover, crop_picture, with_translucent_faces, worth_covering
from facesieve.errors import FacesieveError, OptionError
from facesieve.images import MAX_PIXELS, ImageLike
from facesieve.images.decoding import ImageFile
from facesieve.images.encoding import EncodedFile, encode
from facesieve.kernels.workers import available_cores
from facesieve.loading import load
from facesieve.model.shipped import DEFAULT_MODEL
from facesieve.options import SearchOptions, checked

_TRIAL_INPUTS = 8


@dataclass(frozen=True)
class Outcome:
    source: Source | None
    results: list[Result]  # One for each page, or one error.
    files: list[EncodedFile] = field(default_factory=list)
    written: list[Path] = field(default_factory=list)

    @property
    def error(self) -> str | None:
        return self.results[0].error

    @property
    def count(self) -> int:
        return sum(len(result.detections or ()) for result in self.results)


@dataclass(frozen=True, kw_only=True)
class Detecting:
    detector: Detector
    options: SearchOptions = field(default_factory=SearchOptions)
    folder: Path = field(default_factory=Path.cwd)  # A cluster's workers start somewhere else.

    def __post_init__(self) -> None:
        checked(self.options, self.detector.min_size)

    def __call__(self, item: Source | ImageLike, threads: int) -> Outcome:
        source = item if isinstance(item, Source) else None
        image, path = (self.folder / item.path, item.path) if isinstance(item, Source) else (item, None)
        try:
            results = [replace(result, path=path) for result in self.find(image, threads)]
            return Outcome(source, results, self.make_files(image, results))
        except (FacesieveError, MemoryError) as error:
            cause = str(error).removeprefix(f"{self.folder / path}: " if path else "") or "out of memory"
            return Outcome(source, [Result(path, error=f"{path}: {cause}" if path else cause)])

    def find(self, image: Any, threads: int) -> list[Result]:
        pages = self.detector.detect_pages(image, **self.options | {"threads": threads})
        return [Result(None, *page.size, found, None, page.number, page.count) for page, found in pages]

    def make_files(self, image: Any, results: list[Result]) -> list[EncodedFile]:
        return []


@dataclass(frozen=True, kw_only=True)
class _Editing(Detecting):
    tags: ClassVar[str] = r"(_frame\d+)?"  # Matches what its files add to the input's name.

    def make_files(self, image: Any, results: list[Result]) -> list[EncodedFile]:
        with ImageFile(image, self.options.get("max_pixels", MAX_PIXELS)) as file, file.guard():
            pages = ((file.editable_page(r.frame), r.detections) for r in results if r.detections is not None)
            return self.edit(pages, file.opened.format, many=len(results) > 1)

    def edit(self, pages: Iterator[tuple[Image.Image, Detections]], form: str, *, many: bool) -> list[EncodedFile]:
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class Drawing(_Editing):
    def edit(self, pages: Iterator[tuple[Image.Image, Detections]], form: str, *, many: bool) -> list[EncodedFile]:
        return encode((draw(page, found) for page, found in pages), form if form == "PNG" else "JPEG")


@dataclass(frozen=True, kw_only=True)
class Cropping(_Editing):
    tags = r"(_frame\d+)?_\d+"

    largest: bool
    margin: float
    size: int | None
    level: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        check_edit(self.margin, self.size)
        if self.level and len(self.detector.landmark_names) < 2:
            raise OptionError("levelling needs a model with landmarks")

    def edit(self, pages: Iterator[tuple[Image.Image, Detections]], form: str, *, many: bool) -> list[EncodedFile]:
        return [
            replace(encode([piece], form)[0], tag=f"_frame{frame}" * many + f"_{number}")
            for frame, (page, found) in enumerate(pages)
            for number, piece in enumerate(
                crop_picture(page, found, self.largest, self.margin, self.size, self.level), 1
            )
        ]


@dataclass(frozen=True, kw_only=True)
class Blurring(_Editing):
    margin: float
    selective: bool = False  # Cover only what is `worth_covering`.
    reviewed: Mapping[str, list[Result]] | None = None  # By real path; used instead of the detector.

    def __post_init__(self) -> None:
        super().__post_init__()
        check_edit(self.margin)

    def find(self, image: Any, threads: int) -> list[Result]:
        if self.reviewed is None:
            return [self._selected(result) for result in self._search(image, threads)]
        given = self.reviewed.get(os.path.realpath(image), [])
        with ImageFile(image, self.options.get("max_pixels", MAX_PIXELS)) as file:
            sizes = [file.page(number, gray=True, reduction=8)[1] for number in range(len(file.frames))]
        check_reviewed(given, sizes)
        return given

    def _search(self, image: Any, threads: int) -> Iterator[Result]:
        search = functools.partial(self.detector.detect, **self.options | {"threads": threads})
        with ImageFile(image, self.options.get("max_pixels", MAX_PIXELS)) as file:
            for result in super().find(image, threads):
                found = result.detections
                if found is not None and file.seek(result.frame).has_transparency_data:
                    found = with_translucent_faces(found, file.page(result.frame)[0], search)
                yield replace(result, detections=found)

    def _selected(self, result: Result) -> Result:
        if not (self.selective and result.detections):
            return result
        return replace(result, detections=worth_covering(result.detections, (result.width, result.height)))

    def edit(self, pages: Iterator[tuple[Image.Image, Detections]], form: str, *, many: bool) -> list[EncodedFile]:
        return encode((cover(page, found, self.margin) for page, found in pages), form)


def run_job(
    job: Detecting,
    items: Iterable[Any],
    jobs: int | None = None,
    cluster: str | None = None,
    output: OutputFolder | None = None,
) -> Iterator[Outcome]:
    """An outcome for each item, in order. Files are named and written here, so their names are repeatable."""
    if output is None:
        return _spread(job, items, jobs, cluster)
    return (_written(outcome, output) for outcome in _spread(job, filter(output.is_input, items), jobs, cluster))


def try_outputs(
    job: Detecting, sources: Iterable[Source], output: OutputFolder, jobs: int | None = None, cluster: str | None = None
) -> None:
    """Raise `OptionError` before the long work if the run would change existing pictures.

    Only making a picture shows whether it differs, so this tries the first few inputs whose names are taken.
    """
    if not output.overwrite and (
        trial := list(itertools.islice(filter(output.earlier_outputs, sources), _TRIAL_INPUTS))
    ):
        outcomes = _spread(job, trial, jobs, cluster)
        output.check((source, outcome.files) for source, outcome in zip(trial, outcomes, strict=True))


def _spread(job: Detecting, items: Iterable[Any], jobs: int | None, cluster: str | None) -> Iterator[Outcome]:
    return on_cluster(job, items, cluster) if cluster else on_threads(job, items, jobs or available_cores())


def _written(outcome: Outcome, output: OutputFolder) -> Outcome:
    source = outcome.source
    assert source is not None
    earlier = output.earlier_outputs(source)
    try:
        if not (message := outcome.error):
            return replace(outcome, written=output.write(source, outcome.files))
    except OptionError as error:
        return Outcome(source, [Result(source.path, error=str(error))])
    except FacesieveError as error:
        message = str(error)
    if earlier:  # It could pass for this run's.
        message += f"; the earlier output is still there: {', '.join(map(str, earlier))}"
    return Outcome(source, [Result(source.path, error=message)])


def detect_many(
    images: Iterable[ImageLike] | str | os.PathLike[str],
    model: Detector | str | os.PathLike[str] = DEFAULT_MODEL,
    *,
    jobs: int | None = None,
    cluster: str | None = None,
    **options: Unpack[SearchOptions],
) -> Iterator[Result]:
    """Detect in many images, lazily and in order: a `Result` for each page, or one with the file's error.

    Args:
        images: Files, folders, which are searched, or images in memory.
        jobs: The cores to use; by default all.
        cluster: The address of a Dask scheduler whose workers see the same paths.
        options: Those of `Detector.detect`.
    """
    if jobs is not None and jobs < 1:
        raise OptionError(f"jobs must be 1 or more, not {jobs!r}")
    job = Detecting(detector=model if isinstance(model, Detector) else load(model), options=options)
    items = (
        item
        for image in ([images] if isinstance(images, str | os.PathLike) else images)
        for item in (find_images([Path(image)]) if isinstance(image, str | os.PathLike) else [image])
    )
    return (result for outcome in run_job(job, items, jobs, cluster) for result in outcome.results)
