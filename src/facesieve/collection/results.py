"""The result for one image of a batch."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from facesieve.arrays import Array
from facesieve.detections import Detections


@dataclass(frozen=True)
class Result:
    """Either the `detections` in one page and the page's size as displayed, or the `error` that made its file fail."""

    path: Path | None  # None for an image in memory.
    width: int = 0
    height: int = 0
    detections: Detections | None = None
    error: str | None = None
    frame: int = 0  # Counted from 0.
    frames: int = 1  # The number of pages or frames in the file.
    time: float | None = None  # For a frame of a video: the seconds from its start.
    visible: Detections | None = None  # For `blur`: the boxes that it leaves uncovered.


def confidences_of(results: Iterable[Result]) -> tuple[Array, Array]:
    """The confidences of a file's `detections`, and of its `visible` ones. A track counts once, with its highest."""
    highest: tuple[dict[object, float], dict[object, float]] = {}, {}
    for result in results:
        for found, known in zip((result.detections, result.visible), highest, strict=True):
            for index, confidence in enumerate(found.confidence.tolist() if found else ()):
                track = found and found.track_ids is not None and int(found.track_ids[index])
                key = track or (result.frame, index)
                known[key] = max(known.get(key, 0), confidence)
    covered, visible = (np.array(list(known.values())) for known in highest)
    return covered, visible
