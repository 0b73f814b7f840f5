"""Jobs: the work that is done on each image of a batch. A bad file gives an error, and does not stop the rest."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from PIL import Image

from facesieve.collection.inputs import Source
from facesieve.collection.results import Result
from facesieve.collection.videos import EditedVideo, VideoTask, track_objects
from facesieve.detections import Detections
from facesieve.detector import Detector
from facesieve.editing.drawing import draw
from facesieve.errors import FacesieveError
from facesieve.images import MAX_PIXELS, ImageLike, Page
from facesieve.images.decoding import ImageFile
from facesieve.images.encoding import EncodedFile, encode
from facesieve.options import SearchOptions, checked
from facesieve.video.containers import is_video

if TYPE_CHECKING:
    from facesieve.video.reading import Frame
    from facesieve.video.writing import Canvas

EditablePages = Iterator[tuple[Image.Image, Detections]]


OutputFile = EncodedFile | EditedVideo


@dataclass(frozen=True)
class Outcome:
    """Everything that a job made of one image."""

    source: Source | None  # None for an image in memory.
    results: Sequence[Result]  # One for each page or frame, or a single error.
    files: Sequence[OutputFile] = ()  # The pictures or the video to write.
    written: list[Path] = field(default_factory=list)  # Their paths, once they are written.
    review: Mapping[str, Any] | None = None  # Its entry for the review page.

    @property
    def error(self) -> str | None:
        return self.results[0].error

    @property
    def detection_count(self) -> int:
        return sum(len(result.detections or ()) for result in self.results)


@dataclass(frozen=True, kw_only=True)
class DetectJob:
    """Detects in every page of an image. Subclasses also make pictures from the detections."""

    takes_videos: ClassVar[bool] = True

    detector: Detector
    options: SearchOptions = field(default_factory=SearchOptions)
    shows_progress: bool = False  # Within a video.
    working_folder: Path = field(default_factory=Path.cwd)  # For relative paths: a cluster's workers start elsewhere.

    def __post_init__(self) -> None:
        checked(self.options, self.detector.min_size)

    def __call__(self, item: Source | ImageLike, threads: int) -> Outcome:
        source = item if isinstance(item, Source) else None
        image, path = (self.working_folder / item.path, item.path) if isinstance(item, Source) else (item, None)
        try:
            options = self.options | {"threads": threads}
            if source and self.is_video(source):
                video = VideoTask(self.working_folder / source.path, source.path, options, self.shows_progress)
                frames = self.find_in_video(video)
                return Outcome(source, frames, self.make_video(video, frames), review=self.make_review(video, frames))
            results = [replace(result, path=path) for result in self.find(image, options)]
            return Outcome(source, results, self.make_files(image, results), review=self.make_review(image, results))
        except (FacesieveError, MemoryError) as error:
            cause = str(error).removeprefix(f"{self.working_folder / path}: " if path else "") or "out of memory"
            return Outcome(source, [Result(path, error=f"{path}: {cause}" if path else cause)])

    def is_video(self, item: Source | ImageLike) -> bool:
        return self.takes_videos and isinstance(item, Source) and is_video(item.path)

    def find(self, image: Any, options: SearchOptions) -> list[Result]:
        return as_results(self.detector.detect_pages(image, **options))

    def make_files(self, image: Any, results: list[Result]) -> list[EncodedFile]:
        return []

    def find_in_video(self, video: VideoTask) -> Sequence[Result]:
        return video.results(track_objects(video, self.detector))

    def make_video(self, video: VideoTask, results: Sequence[Result]) -> list[EditedVideo]:
        return []

    def make_review(self, file: Any, results: Sequence[Result]) -> Mapping[str, Any] | None:
        return None


@dataclass(frozen=True, kw_only=True)
class PictureJob(DetectJob):
    stem_ending: ClassVar[str] = r"(_frame\d+)?"  # A regular expression for what outputs add to the input's stem.
    takes_videos = False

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
    takes_videos = True

    draft_folder: Path | None = None  # Where a video is written until it is complete. A cluster has no such folder.

    def make_video(self, video: VideoTask, results: Sequence[Result]) -> list[EditedVideo]:
        def draw_on(frame: "Frame", canvas: "Canvas", result: Result) -> None:
            if result.detections:
                canvas.replace_with(np.asarray(draw(frame.rgb(), result.detections, classes=self.detector.labels)))

        if self.draft_folder is None:
            raise FacesieveError("a video cannot be drawn on a cluster")
        return [video.edited(results, draw_on, self.draft_folder)]

    def edit(self, pages: EditablePages, file_format: str, *, is_multipage: bool) -> list[EncodedFile]:
        drawn = (draw(page, found, classes=self.detector.labels) for page, found in pages)
        return encode(drawn, "PNG" if file_format == "PNG" else "JPEG")


def as_results(pages: Iterable[tuple[Page, Detections]]) -> list[Result]:
    return [Result(None, *page.size, detections=found, frame=page.number, frames=page.count) for page, found in pages]
