"""The work of `blur` on each file of a batch."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from facesieve.collection.blur_frames import faces_in_animation, faces_in_video
from facesieve.collection.jobs import PictureJob
from facesieve.collection.results import Result
from facesieve.collection.review.entries import entry_for
from facesieve.collection.reviewed import check_reviewed
from facesieve.collection.spooling import SpooledResults
from facesieve.collection.videos import EditedVideo, VideoTask
from facesieve.editing.blur_policy import choose, search_pages
from facesieve.editing.blur_search import BlurSearch
from facesieve.editing.covering import cover, cover_planes
from facesieve.editing.patches import Look
from facesieve.images import MAX_PIXELS
from facesieve.images.encoding import EncodedFile, encode
from facesieve.options import SearchOptions

if TYPE_CHECKING:
    from facesieve.video.reading import Frame
    from facesieve.video.writing import Canvas

_ANIMATION_FORMATS = "GIF", "PNG", "WEBP", "AVIF"


@dataclass(frozen=True, kw_only=True)
class BlurJob(PictureJob):
    takes_videos = True

    folder: Path | None  # The output folder. Without one, the job finds the faces and makes no copies.
    look: Look = field(default_factory=Look)
    keep_metadata: bool = False
    makes_review: bool = False
    reviewed: Mapping[str, Sequence[Result]] | None = None  # Boxes to use instead of detecting, by real path.

    def __post_init__(self) -> None:
        BlurSearch.of(self.detector, self.options)  # Checks the options.

    def find(self, image: Any, options: SearchOptions) -> list[Result]:
        with self._open(image) as file:
            if self.reviewed is not None:
                sizes = [file.page(number, gray=True, reduction=8)[1] for number in range(len(file.frames))]
                return list(check_reviewed(self._reviewed_pages(image), sizes))
            is_animation = len(file.frames) > 1 and file.opened.format in _ANIMATION_FORMATS
        search = BlurSearch.of(self.detector, options)
        if is_animation:
            return faces_in_animation(search_pages(image, search), search)
        choices = ((page, choose(found, page.size, search)) for page, found in search_pages(image, search))
        return [
            Result(None, *page.size, choice.covered, visible=choice.visible, frame=page.number, frames=page.count)
            for page, choice in choices
        ]

    def make_files(self, image: Any, results: list[Result]) -> list[EncodedFile]:
        if self.folder is None:
            return []
        with self._open(image) as file, file.guard():
            pages = (
                cover(file.editable_page(r.frame, keep_metadata=self.keep_metadata), r.detections, self.look, r.visible)
                for r in results
                if r.detections is not None
            )
            return encode(pages, file.opened.format, keep_tables=True)

    def find_in_video(self, video: VideoTask) -> Sequence[Result]:
        if self.reviewed is None:
            return video.results(faces_in_video(video, BlurSearch.of(self.detector, video.options)))
        frames = self._reviewed_pages(video.file)
        with video.open() as opened:  # Its number of frames is known only at its end, where `edited` checks it.
            checked = check_reviewed(frames, [opened.size] * max(len(frames), 1))
        return SpooledResults(replace(frame, path=video.path) for frame in checked)

    def make_video(self, video: VideoTask, results: Sequence[Result]) -> list[EditedVideo]:
        def cover_frame(_: "Frame", canvas: "Canvas", result: Result) -> None:
            if result.detections:
                cover_planes(canvas.planes, result.detections, self.look, result.visible)

        if self.folder is None:
            return []
        return [video.edited(results, cover_frame, self.folder, keep_metadata=self.keep_metadata)]

    def make_review(self, file: Path | VideoTask, results: Sequence[Result]) -> Mapping[str, Any] | None:
        return entry_for(file, results, self.options.get("max_pixels", MAX_PIXELS)) if self.makes_review else None

    def _reviewed_pages(self, file: Path) -> Sequence[Result]:
        return (self.reviewed or {}).get(os.path.realpath(file), [])
