"""Finding the faces to cover in the frames of a video or an animation."""

import contextlib
import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from facesieve.arrays import Floats
from facesieve.collection.parallel import map_on_threads
from facesieve.collection.results import Result
from facesieve.collection.videos import VideoFrame, VideoTask
from facesieve.detections import Detections
from facesieve.editing.blur_policy import needed_confidence, without_parts
from facesieve.editing.blur_search import BlurSearch
from facesieve.images import Page
from facesieve.video.appearance import GrayFrame
from facesieve.video.following import Follower, Sighting
from facesieve.video.motion import MotionEstimator, thumbnail_of

if TYPE_CHECKING:
    from facesieve.video.reading import Frame

_FULL_SEARCH_INTERVAL = 0.095  # Seconds. Frames in between get the quick search, and tracks carry the rest.
_ANIMATION_FRAME_TIME = 0.1  # Seconds; a typical GIF's.


def faces_in_video(task: VideoTask, search: BlurSearch) -> Iterator[VideoFrame]:
    search = replace(search, options=search.options | {"threads": 1})

    def look(item: tuple["Frame", bool], _threads: int) -> tuple["Frame", bool, Detections, Floats, GrayFrame]:
        frame, is_full = item
        pixels = frame.rgb()
        found = search.fully(pixels) if is_full else search.quickly(pixels)
        return frame, is_full, found, thumbnail_of(pixels), GrayFrame.of(pixels)

    with task.open() as video:
        looks, estimator = (
            map_on_threads(look, _marked_for_full_search(video.frames()), task.threads),
            MotionEstimator(),
        )

        def sightings() -> Iterator[Sighting]:
            for frame, is_full, found, thumbnail, gray in task.watch(looks, "searching", video.expected_frames):
                motion = estimator.update(thumbnail, video.size)
                if motion.is_cut and not is_full:  # The shot may end before the next full search.
                    found, is_full = search.fully(frame.rgb()), True
                yield Sighting(frame.time, without_parts(found, search.sure), motion, gray, is_full)

        with contextlib.closing(looks):
            for index, (time, faces) in enumerate(_follower(video.size, search).follow(sightings())):
                yield VideoFrame(task.path, index, time, *video.size, faces)


def faces_in_animation(pages: Iterator[tuple[Page, Detections]], search: BlurSearch) -> list[Result]:
    """`pages` are from `search_pages`."""
    first, estimator = next(pages), MotionEstimator()
    size, count = first[0].size, first[0].count

    def sighting(page: Page, found: Detections) -> Sighting:
        motion = estimator.update(thumbnail_of(page.pixels), size)
        time = page.number * _ANIMATION_FRAME_TIME
        return Sighting(time, without_parts(found, search.sure), motion, GrayFrame.of(page.pixels))

    followed = _follower(size, search).follow(itertools.starmap(sighting, itertools.chain([first], pages)))
    return [Result(None, *size, faces, frame=number, frames=count) for number, (_, faces) in enumerate(followed)]


def _follower(size: tuple[int, int], search: BlurSearch) -> Follower:
    return Follower(size, search.sure, functools.partial(needed_confidence, image_size=size, search=search))


def _marked_for_full_search(frames: Iterable["Frame"]) -> Iterator[tuple["Frame", bool]]:
    last = -math.inf
    for frame in frames:
        is_due = frame.time - last >= _FULL_SEARCH_INTERVAL
        last = frame.time if is_due else last
        yield frame, is_due
