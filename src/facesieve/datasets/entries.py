"""Examples as annotation files state them, before their paths and boxes are checked against the images."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from facesieve.datasets.example import Example
from facesieve.datasets.paths import as_path


@dataclass(frozen=True)
class Box:
    xyxy: Sequence[Any]
    label: str = ""
    ignored: bool = False
    keypoints: Sequence[Sequence[Any]] = ()  # x and y of each; NaN where unknown.
    tags: dict[str, Any] | None = None
    crowd: bool = False  # An ignored region around many objects, as COCO's `iscrowd` marks.


def entry(folder: Path, written: str, boxes: Sequence[Box], /, **tags: Any) -> Example:
    """An image as a file in `folder` names it. The tag `per_image` says that the file describes no other."""
    path = as_path(written.strip())
    return located_entry(folder / path, boxes, **tags | {"written": path})


def located_entry(image: Path, boxes: Sequence[Box], /, **tags: Any) -> Example:
    """An image that need not be searched for.

    The tags that `fitting` understands are `width` and `height`, as declared; `relative`, if coordinates
    are shares of the image's sides; and `stored`, if the tool that wrote them ignores EXIF orientation.
    """
    keypoints = np.full((len(boxes), max((len(box.keypoints) for box in boxes), default=0), 2), np.nan)
    for row, box in zip(keypoints, boxes, strict=True):
        if len(box.keypoints) == len(row) > 0:
            row[:] = box.keypoints
    return Example(
        image=image,
        boxes=np.array([box.xyxy for box in boxes], float).reshape(len(boxes), 4),
        ignored=np.array([box.ignored or box.crowd for box in boxes], bool),
        keypoints=keypoints,
        tags=tags,
        box_tags=tuple((box.tags or {}) | {"label": box.label.strip(), "crowd": box.crowd} for box in boxes),
    )


def corners(x: Any, y: Any, width: Any, height: Any) -> tuple[float, ...]:
    if None in (x, y, width, height):
        raise ValueError(f"the box {x}, {y}, {width}, {height} lacks a number")
    return float(x), float(y), float(x) + float(width), float(y) + float(height)


def read_text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig")
