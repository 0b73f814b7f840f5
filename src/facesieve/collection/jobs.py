"""Jobs: the work that is done on each image of a batch. A bad file gives an error, and does not stop the rest."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

from PIL import Image

from facesieve.collection.inputs import Source
from facesieve.collection.results import Result
from facesieve.collection.reviewed import check_reviewed
from facesieve.detections import Detections
from facesieve.detector import Detector
from facesieve.editing.blur_policy import find_faces_to_cover
from facesieve.editing.covering import cover
from facesieve.editing.cropping import Cropper
from facesieve.editing.drawing import draw
from facesieve.editing.regions import check_margin
from facesieve.errors import FacesieveError
from facesieve.images import MAX_PIXELS, ImageLike, Page
from facesieve.images.decoding import ImageFile
from facesieve.images.encoding import EncodedFile, encode
from facesieve.options import SearchOptions, checked

_EditablePages = Iterator[tuple[Image.Image, Detections]]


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
        return _as_results(self.detector.detect_pages(image, **options))

    def make_files(self, image: Any, results: list[Result]) -> list[EncodedFile]:
        return []


@dataclass(frozen=True, kw_only=True)
class _PictureJob(DetectJob):
    stem_ending: ClassVar[str] = r"(_frame\d+)?"  # A regular expression for what outputs add to the input's stem.

    def make_files(self, image: Any, results: list[Result]) -> list[EncodedFile]:
        with self._open(image) as file, file.guard():
            pages = ((file.editable_page(r.frame), r.detections) for r in results if r.detections is not None)
            return self.edit(pages, file.opened.format, is_multipage=len(results) > 1)

    def edit(self, pages: _EditablePages, file_format: str, *, is_multipage: bool) -> list[EncodedFile]:
        raise NotImplementedError

    def _open(self, image: Any) -> ImageFile:
        return ImageFile(image, self.options.get("max_pixels", MAX_PIXELS))


@dataclass(frozen=True, kw_only=True)
class DrawJob(_PictureJob):
    def edit(self, pages: _EditablePages, file_format: str, *, is_multipage: bool) -> list[EncodedFile]:
        return encode((draw(page, found) for page, found in pages), "PNG" if file_format == "PNG" else "JPEG")


@dataclass(frozen=True, kw_only=True)
class CropJob(_PictureJob):
    stem_ending = r"(_frame\d+)?_\d+"

    cropper: Cropper

    def __post_init__(self) -> None:
        super().__post_init__()
        self.cropper.check_landmarks(len(self.detector.landmark_names))

    def edit(self, pages: _EditablePages, file_format: str, *, is_multipage: bool) -> list[EncodedFile]:
        return [
            replace(encode([face], file_format)[0], stem_ending=f"_frame{frame}" * is_multipage + f"_{number}")
            for frame, (page, found) in enumerate(pages)
            for number, face in enumerate(self.cropper.crop(page, found), 1)
        ]


@dataclass(frozen=True, kw_only=True)
class BlurJob(_PictureJob):
    margin: float
    reviewed: Mapping[str, list[Result]] | None = None  # Boxes to cover instead of detecting, by the image's real path.

    def __post_init__(self) -> None:
        super().__post_init__()
        check_margin(self.margin)

    def find(self, image: Any, options: SearchOptions) -> list[Result]:
        if self.reviewed is None:
            return _as_results(find_faces_to_cover(image, self.detector, options))
        results = self.reviewed.get(os.path.realpath(image), [])
        with self._open(image) as file:
            page_sizes = [file.page(number, gray=True, reduction=8)[1] for number in range(len(file.frames))]
        check_reviewed(results, page_sizes)
        return results

    def edit(self, pages: _EditablePages, file_format: str, *, is_multipage: bool) -> list[EncodedFile]:
        return encode((cover(page, found, self.margin) for page, found in pages), file_format)


def _as_results(pages: Iterable[tuple[Page, Detections]]) -> list[Result]:
    return [Result(None, *page.size, detections=found, frame=page.number, frames=page.count) for page, found in pages]
