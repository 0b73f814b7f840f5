"""Converting an example's boxes to pixels of its image as displayed."""

import logging
from dataclasses import replace

import numpy as np

from facesieve.arrays import Array
from facesieve.datasets.example import Example
from facesieve.errors import DataError
from facesieve.geometry import intersections, sizes
from facesieve.images import measure

log = logging.getLogger("facesieve.datasets")

_MIN_SIDE = 3
_MIN_FRACTION_INSIDE = 0.5


def fit_to_image(example: Example) -> Example:
    """Scale and rotate the boxes to fit the image, of which only the header is read.

    Each unusable box is logged. It becomes an ignored region if it has an area, and is otherwise dropped.
    """
    stored, orientation = measure(example.image)
    shown = stored[::-1] if orientation > 4 else stored
    info, boxes, keypoints = example.file_info, example.boxes.reshape(-1, 2, 2), example.keypoints
    declared = np.array([example.width, example.height], float)
    if info.units == "whole_image":
        boxes = np.array([[(0, 0), shown]], float)
    elif info.units == "fractions":
        boxes, keypoints = boxes * shown, keypoints * shown
    else:
        is_stored = _refers_to_stored(declared, boxes, stored, shown) or info.ignores_orientation
        true_size = np.array(stored if is_stored else shown)
        scale = true_size / declared if declared.all() else np.ones(2)
        if not np.isclose(scale[0], scale[1], rtol=0.02):
            labelled, actual = ("{:g}x{:g}".format(*size) for size in (declared, true_size))
            raise DataError(f"{example.image} is {actual}, but was labelled as {labelled}")
        boxes, keypoints = boxes * scale, keypoints * scale
        if is_stored:
            boxes, keypoints = (_as_displayed(points, stored, orientation) for points in (boxes, keypoints))
    boxes = np.hstack([boxes.min(1), boxes.max(1)])
    info = replace(info, units="pixels", ignores_orientation=False)  # So that fitting it again changes nothing.
    fitted = replace(example, boxes=boxes, keypoints=keypoints, width=shown[0], height=shown[1], file_info=info)
    return _without_unusable(fitted, shown)


def _refers_to_stored(declared: Array, boxes: Array, stored: tuple[int, int], shown: tuple[int, int]) -> bool:
    """Whether the labelling tool seems to have ignored an EXIF orientation that swaps width and height."""
    if stored == shown:
        return False
    if declared.all():
        return bool((declared[0] > declared[1]) == (stored[0] > stored[1]))
    furthest = np.nan_to_num(boxes).max((0, 1), initial=0)
    return bool((furthest > 1.1 * np.array(shown)).any() and (furthest <= 1.1 * np.array(stored)).all())


def _as_displayed(points: Array, stored: tuple[int, int], orientation: int) -> Array:
    flipped = orientation in (2, 3, 7, 8), orientation in (3, 4, 6, 7)
    points = np.where(flipped, np.subtract(stored, points), points)
    return points[..., ::-1] if orientation > 4 else points


def _without_unusable(example: Example, size: tuple[int, int]) -> Example:
    extents = np.nan_to_num(sizes(example.boxes), posinf=0)
    inside = np.nan_to_num(intersections(example.boxes, np.array([[0, 0, *size]]))[:, 0])
    problems = {
        "has no area in the image": (inside <= 0) | (extents <= 0).any(1),
        f"is under {_MIN_SIDE} pixels across": extents.min(1) < _MIN_SIDE,
        "lies mostly outside the image": inside < _MIN_FRACTION_INSIDE * extents.prod(1),
    }
    found = np.array(list(problems.values()))
    for index in np.flatnonzero(found.any(0) & ~example.ignored):
        box = ", ".join(f"{value:g}" for value in example.boxes[index])
        name = "an image in memory" if isinstance(example.image, np.ndarray) else example.image
        log.warning("%s: skipped the box %s, which %s", name, box, list(problems)[found[:, index].argmax()])
    # An object with unknown coordinates could be anywhere, so its image cannot be used as background.
    exhaustive = example.exhaustive and bool(np.isfinite(example.boxes).all())
    return replace(example, ignored=example.ignored | found.any(0), exhaustive=exhaustive).only(~found[0])
