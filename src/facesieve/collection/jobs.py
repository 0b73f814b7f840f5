"""Jobs: the work that is done on each image of a batch. A bad file gives an error, and does not stop the rest."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

from PIL import Image

from facesieve.collection.inputs import Source
from facesieve.collection.results import Result
from facesieve.detections import Detections
from facesieve.detector import Detector
from facesieve.editing.drawing import draw
from facesieve.errors import FacesieveError
from facesieve.images import MAX_PIXELS, ImageLike, Page
from facesieve.images.decoding import ImageFile
from facesieve.images.encoding import EncodedFile, encode
from facesieve.options import SearchOptions, checked

EditablePages = Iterator[tuple[Image.Image, Detections]]


@dataclass(frozen=True)
class Outcome:
    """Everything that a job made of one image."""

    source: Source | None  # None for an image in memory.
    results: list[Result]  # One for each page, or a single error.
    files: list[EncodedFile] = field(default_factory=list)  # The pictures to write.
    written: list[Path] = field(default_factory=list)  # Their paths, once they are written.

    @property
    def error(self) -> str | None:
        return self.results[0].error

    @property
    def detection_count(self) -> int:
        return sum(len(result.detections or ()) for result in self.results)


@dataclass(frozen=True, kw_only=True)
class DetectJob:
    """Detects in every page of an image. Subclasses also make pictures from the detections."""

    detector: Detector
    options: SearchOptions = field(default_factory=SearchOptions)
    working_folder: Path = field(default_factory=Path.cwd)  # For relative paths: a cluster's workers start elsewhere.

    def __post_init__(self) -> None:
        checked(self.options, self.detector.min_size)

    def __call__(self, item: Source | ImageLike, threads: int) -> Outcome:
        source = item if isinstance(item, Source) else None
        image, path = (self.working_folder / item.path, item.path) if isinstance(item, Source) else (item, None)
        try:
            results = [replace(result, path=path) for result in self.find(image, self.options | {"threads": threads})]
            return Outcome(source, results, self.make_files(image, results))
        except (FacesieveError, MemoryError) as error:
            cause = str(error).removeprefix(f"{self.working_folder / path}: " if path else "") or "out of memory"
            return Outcome(source, [Result(path, error=f"{path}: {cause}" if path else cause)])

    def find(self, image: Any, options: SearchOptions) -> list[Result]:
        return as_results(self.detector.detect_pages(image, **options))

    def make_files(self, image: Any, results: list[Result]) -> list[EncodedFile]:
        return []


@dataclass(frozen=True, kw_only=True)
class PictureJob(DetectJob):
    stem_ending: ClassVar[str] = r"(_frame\d+)?"  # A regular expression for what outputs add to the input's stem.

    def make_files(self, image: Any, results: list[Result]) -> list[EncodedFile]:
        with self._open(image) as file, file.guard():
            pages = ((file.editable_page(r.frame), r.detections) for r in results if r.detections is not None)
            return self.edit(pages, file.opened.format, is_multipage=len(results) > 1)

    def edit(self, pages: EditablePages, file_format: str, *, is_multipage: bool) -> list[EncodedFile]:
        raise NotImplementedError

    def _open(self, image: Any) -> ImageFile:
        return ImageFile(image, self.options.get("max_pixels", MAX_PIXELS))


@dataclass(frozen=True, kw_only=True)
class DrawJob(PictureJob):
    def edit(self, pages: EditablePages, file_format: str, *, is_multipage: bool) -> list[EncodedFile]:
        drawn = (draw(page, found, classes=self.detector.labels) for page, found in pages)
        return encode(drawn, "PNG" if file_format == "PNG" else "JPEG")


def as_results(pages: Iterable[tuple[Page, Detections]]) -> list[Result]:
    return [Result(None, *page.size, detections=found, frame=page.number, frames=page.count) for page, found in pages]
