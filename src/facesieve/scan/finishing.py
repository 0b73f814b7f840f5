"""Converting the final candidates to detections.

The loops are kernels, because on a small image the overhead of NumPy's calls would be most of the time.
"""

from typing import NamedTuple

import numpy as np

from facesieve.arrays import Array, Floats
from facesieve.detections import Detections
from facesieve.kernels.compiler import kernel
from facesieve.scan.stage import POINTS, ROLL, SCORE, X0, X1, Y0, Y1, Candidates


class _Calibration(NamedTuple):
    slope: float
    offset: float
    min_confidence: float


def to_axis_aligned(found: Candidates, min_height: float, max_height: float) -> Candidates:
    """Convert rotated boxes to axis-aligned ones, and keep those from `min_height` to `max_height` tall.

    An object is taken to be the ellipse that fills its rotated box, and the new box is the one around that ellipse.
    """
    table = found.table.copy()
    return Candidates(table[: _align_to_axes(table, float(min_height), float(max_height))])


def as_detections(
    found: Candidates,
    calibration: tuple[float, float],
    threshold: float,
    searched_shape: tuple[int, ...],
    image_size: tuple[int, int],
    labels: Array,
) -> Detections:
    """Turn scores into confidences, drop those under `threshold`, and scale and clip the boxes to the image.

    Args:
        calibration: A slope and an offset. The confidence is the logistic function of slope * score + offset.
        searched_shape: The height and width of the pixels that were searched, which may have been decoded smaller.
        image_size: The width and height of the full image.
        labels: The name of each class.
    """
    table, zoom = found.table.copy(), (image_size[0] / searched_shape[1], image_size[1] / searched_shape[0])
    slope, offset = calibration
    kept = _finish(table, _Calibration(float(slope), float(offset), float(threshold)), zoom, image_size)
    found = Candidates(table[:kept])
    landmarks = found.keypoints.copy() if table.shape[1] > POINTS else None
    return Detections(found.boxes.copy(), found.scores.copy(), landmarks, labels[found.classes])


@kernel
def _align_to_axes(table: Floats, min_height: float, max_height: float) -> int:
    """Work in place: move the kept rows to the front, and return their number."""
    kept = 0
    for i in range(len(table)):
        width, height = table[i, X1] - table[i, X0], table[i, Y1] - table[i, Y0]
        for column in range(table.shape[1]):
            table[kept, column] = table[i, column]
        # For the box around the rotated ellipse, width**2 grows by this amount, and height**2 shrinks by the same.
        exchanged = (height * height - width * width) * np.sin(table[i, ROLL]) ** 2
        if exchanged:
            for axis in range(2):
                growth = np.sqrt(height**2 - exchanged) - height if axis else np.sqrt(width**2 + exchanged) - width
                table[kept, axis] -= growth / 2
                table[kept, axis + 2] += growth / 2
        kept += min_height <= height <= max_height
    return kept


@kernel
def _finish(table: Floats, calibration: _Calibration, zoom: tuple[float, float], size: tuple[int, int]) -> int:
    """Work in place: move the kept rows to the front, and return their number. Even columns are x, and odd ones y."""
    kept = 0
    for i in range(len(table)):
        table[kept, SCORE] = 0.5 + 0.5 * np.tanh((calibration.slope * table[i, SCORE] + calibration.offset) / 2)
        for side in range(4):
            table[kept, side] = min(max(table[i, side] * zoom[side & 1], 0), size[side & 1])
        for column in range(POINTS, table.shape[1]):
            table[kept, column] = table[i, column] * zoom[column & 1]
        has_area = table[kept, X1] > table[kept, X0] and table[kept, Y1] > table[kept, Y0]
        kept += has_area and table[kept, SCORE] >= np.float32(calibration.min_confidence)
    return kept
