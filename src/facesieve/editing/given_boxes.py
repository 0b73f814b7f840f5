"""Boxes that a caller gives in place of `Detections`."""

import numpy as np
from numpy.typing import ArrayLike

from facesieve.detections import Detections
from facesieve.errors import OptionError
from facesieve.geometry import sizes

Boxes = Detections | ArrayLike

_EXPECTED = "detections must be Detections, or rows of left, top, right and bottom in pixels"


def as_detections(boxes: Boxes, size: tuple[int, int]) -> Detections:
    """Convert plain boxes to detections with a confidence of 1, clipped to an image of this width and height.

    Raises `OptionError` for a box that is surely a mistake.
    """
    if isinstance(boxes, Detections):
        return boxes
    try:
        xyxy = np.array(boxes, np.float32, ndmin=2)
    except (TypeError, ValueError) as error:
        raise OptionError(f"{_EXPECTED}, not this {type(boxes).__name__}") from error
    if not xyxy.size:
        xyxy = xyxy.reshape(0, 4)
    if xyxy.shape[1:] != (4,):
        raise OptionError(f"{_EXPECTED}, not an array of shape {xyxy.shape}")
    clipped = xyxy.clip(0, np.array(size * 2, np.float32))
    for problem, is_wrong in (
        ("is not finite", ~np.isfinite(xyxy).all(1)),
        ("ends before it starts", (xyxy[:, 2:] <= xyxy[:, :2]).any(1)),
        (f"is outside the {size[0]}x{size[1]} image", (sizes(clipped) <= 0).any(1)),
        ("looks like fractions of the image", (xyxy <= 1).all(1)),
    ):
        if is_wrong.any():
            box = ", ".join(f"{value:g}" for value in xyxy[is_wrong.argmax()])
            raise OptionError(f"the box {box} {problem}; {_EXPECTED}")
    return Detections(clipped, np.ones(len(clipped), np.float32))
