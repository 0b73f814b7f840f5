"""Examples as annotation files state them, before their paths and boxes are checked against the images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from facesieve.datasets.example import BoxInfo, Example, FileInfo
from facesieve.datasets.paths import as_path

_PLAIN = FileInfo()


@dataclass(frozen=True)
class Box:
    """One box as a parser reads it. See `BoxInfo` for the last three fields."""

    xyxy: Sequence[Any]
    label: str = ""
    ignored: bool = False
    keypoints: Sequence[Sequence[Any]] = ()  # The x and y of each; NaN where unknown.
    is_crowd: bool = False
    category_id: int | str | None = None
    attributes: Mapping[str, Any] = field(default_factory=dict)


def entry(
    folder: Path, written: str, boxes: Sequence[Box], info: FileInfo = _PLAIN, *, width: Any = 0, height: Any = 0
) -> Example:
    """The example for an image whose path is `written` in a file in `folder`, with the size that the file declares."""
    path = as_path(written.strip())
    example = located_entry(folder / path, boxes, replace(info, written_path=path))
    return replace(example, width=float(width or 0), height=float(height or 0))


def located_entry(image: Path, boxes: Sequence[Box], info: FileInfo = _PLAIN) -> Example:
    """The example for an image whose path is known, so that it need not be searched for."""
    keypoints = np.full((len(boxes), max((len(box.keypoints) for box in boxes), default=0), 2), np.nan)
    for row, box in zip(keypoints, boxes, strict=True):
        if len(box.keypoints) == len(row) > 0:
            row[:] = box.keypoints
    return Example(
        image=image,
        boxes=np.array([box.xyxy for box in boxes], float).reshape(len(boxes), 4),
        ignored=np.array([box.ignored or box.is_crowd for box in boxes], bool),
        keypoints=keypoints,
        box_info=tuple(
            BoxInfo(label=b.label.strip(), is_crowd=b.is_crowd, category_id=b.category_id, attributes=b.attributes)
            for b in boxes
        ),
        file_info=info,
    )


def corners(x: Any, y: Any, width: Any, height: Any) -> tuple[float, ...]:
    if None in (x, y, width, height):
        raise ValueError(f"the box {x}, {y}, {width}, {height} lacks a number")
    return float(x), float(y), float(x) + float(width), float(y) + float(height)


def read_text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig")
