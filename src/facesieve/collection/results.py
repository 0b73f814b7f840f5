"""The result for one image of a batch."""

from dataclasses import dataclass
from pathlib import Path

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
