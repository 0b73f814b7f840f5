"""Detecting in videos, and the steps that every job takes with one."""

import contextlib
import logging
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, Unpack

import numpy as np

from facesieve.arrays import Floats
from facesieve.collection.inputs import find_images
from facesieve.collection.parallel import map_on_threads
from facesieve.collection.results import Result
from facesieve.collection.spooling import SpooledResults
from facesieve.detections import Detections
from facesieve.detector import Detector
from facesieve.errors import DataError
from facesieve.files import Draft, PathLike
from facesieve.images import MAX_PIXELS
from facesieve.kernels.workers import available_cores
from facesieve.loading import load
from facesieve.model.shipped import DEFAULT_MODEL
from facesieve.options import SearchOptions, checked
from facesieve.progress import with_progress
from facesieve.text import printable
from facesieve.video.containers import VIDEO_SUFFIXES
from facesieve.video.motion import MotionEstimator, thumbnail_of
from facesieve.video.tracking import Tracker

if TYPE_CHECKING:
    from facesieve.video.reading import Frame, VideoFile
    from facesieve.video.writing import Canvas

Item = TypeVar("Item")

log = logging.getLogger("facesieve")

_MOST_THREADS = 16  # Each holds several frames in memory.
_SECONDS_BETWEEN_REPORTS = 5


@dataclass(frozen=True)
class VideoFrame:
    """The objects in one frame of a video. Their `track_ids` link them to those in other frames."""

    path: Path
    index: int  # Counted from 0.
    time: float  # In seconds, as the file states it.
    width: int  # As displayed.
    height: int
    detections: Detections


def detect_video(
    video: PathLike, model: Detector | PathLike = DEFAULT_MODEL, **options: Unpack[SearchOptions]
) -> Iterator[VideoFrame]:
    """Detect in each frame of a video, lazily and in order. This needs the `video` extra.

    Args:
        video: An MP4, MOV, MKV or WebM file; or a folder, whose videos are taken one after another.
        model: A detector, a shipped model's name, or a model file.
        options: See `facesieve.SearchOptions`.

    Raises:
        ImageError: A video cannot be read. If it is damaged midway, the frames before that are yielded first.
    """
    detector = model if isinstance(model, Detector) else load(model)
    checked(options, detector.min_size)
    paths = (source.path for source in find_images([Path(os.fspath(video))], suffixes=VIDEO_SUFFIXES))
    return (frame for path in paths for frame in track_objects(VideoTask(path, path, options), detector))


@dataclass(frozen=True)
class EditedVideo:
    """What `EncodedFile` is for a picture."""

    content: Draft
    suffixes: tuple[str, ...]
    has_sound: bool
    stem_ending: str = ""


@dataclass(frozen=True)
class VideoTask:
    """One video, and how to work on it."""

    file: Path
    path: Path  # As the user gave it.
    options: SearchOptions
    shows_progress: bool = False

    @property
    def threads(self) -> int:
        return min(self.options.get("threads") or available_cores(), _MOST_THREADS)

    def open(self) -> "VideoFile":
        from facesieve.video.reading import VideoFile

        return VideoFile(self.file, self.threads, self.options.get("max_pixels", MAX_PIXELS))

    def watch(self, frames: Iterable[Item], action: str, total: int | None) -> Iterator[Item]:
        """Yield the frames while showing progress: a bar on a terminal, and elsewhere a line every few seconds."""
        description = f"{printable(str(self.path))}: {action}"
        if not self.shows_progress:
            return iter(frames)
        return with_progress(frames, description, total) if sys.stderr.isatty() else _logged(frames, description, total)

    def results(self, frames: Iterable[VideoFrame]) -> Sequence[Result]:
        return SpooledResults(
            Result(f.path, f.width, f.height, f.detections, frame=f.index, time=f.time) for f in frames
        )

    def edited(
        self,
        results: Sequence[Result],
        edit: Callable[["Frame", "Canvas", Result], None],
        draft_folder: Path,
        *,
        keep_metadata: bool = False,
    ) -> EditedVideo:
        """A copy in which `edit` has changed each frame according to its result."""
        with self.open() as video:
            from facesieve.video.writing import output_suffix, write_edited

            draft, remaining = Draft(draft_folder), iter(results)
            mismatch = f"the boxes are for {len(results):,} frames, but it has"

            def edit_next(frame: "Frame", canvas: "Canvas") -> None:
                if (result := next(remaining, None)) is None:
                    raise DataError(f"{mismatch} more")
                edit(frame, canvas, result)

            has_sound = write_edited(
                video,
                draft.path,
                edit_next,
                threads=self.threads,
                keep_metadata=keep_metadata,
                watch=lambda frames: self.watch(frames, "writing", len(results)),
            )
            if next(remaining, None):
                raise DataError(f"{mismatch} fewer")
            return EditedVideo(draft, (output_suffix(video),), has_sound)


def track_objects(task: VideoTask, detector: Detector) -> Iterator[VideoFrame]:
    """Frames are searched on several threads, and linked in order."""

    def search(frame: "Frame", _threads: int) -> tuple[float, Detections, Floats]:
        pixels = frame.rgb()
        found = detector.detect(pixels, **task.options | {"threads": 1, "channels": "rgb"})
        return frame.time, found, thumbnail_of(pixels)

    motion, tracker = MotionEstimator(), Tracker()
    with task.open() as video, contextlib.closing(map_on_threads(search, video.frames(), task.threads)) as searched:
        for index, (seconds, found, thumbnail) in enumerate(task.watch(searched, "searching", video.expected_frames)):
            tracks = tracker.update(found, seconds, motion.update(thumbnail, video.size))
            found = replace(found, track_ids=np.array([track.id for track in tracks], int))
            yield VideoFrame(task.path, index, seconds, *video.size, found)


def _logged(frames: Iterable[Item], description: str, total: int | None) -> Iterator[Item]:
    next_report = 0.0
    for count, frame in enumerate(frames, 1):
        if time.monotonic() >= next_report:
            next_report = time.monotonic() + _SECONDS_BETWEEN_REPORTS
            log.info("%s frame %s%s", description, f"{count:,}", f" of {max(total, count):,}" if total else "")
        yield frame
