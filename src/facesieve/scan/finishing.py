"""From a search's last candidates to detections. Kernels, because a small image's time would go on NumPy's calls."""

import numpy as np

from facesieve.arrays import Floats
from facesieve.detections import Detections
from facesieve.kernels.compiler import kernel
from facesieve.scan.stage import POINTS, ROLL, SCORE, Candidates


def boxed(found: Candidates, min_height: float, max_height: float) -> Candidates:
    """Those `min_height` to `max_height` tall, each with the box along the image's axes around the oval that fills its own."""
    table = found.table.copy()
    return Candidates(table[: _align_to_axes(table, float(min_height), float(max_height))])


def as_detections(
    found: Candidates, line: tuple[float, float], threshold: float, searched: tuple[int, ...], size: tuple[int, int]
) -> Detections:
    """Confidence is the logistic function of a `line`, slope and offset, of the score.

    The image was `searched` at a height and width that may be less than its full `size`, width and height.
    """
    table, zoom = found.table.copy(), (size[0] / searched[1], size[1] / searched[0])
    found = Candidates(table[: _finish(table, float(line[0]), float(line[1]), np.float32(threshold), zoom, size)])
    return Detections(
        found.boxes.copy(), found.scores.copy(), found.keypoints.copy() if table.shape[1] > POINTS else None
    )


@kernel
def _align_to_axes(table: Floats, min_height: float, max_height: float) -> int:
    kept = 0
    for i in range(len(table)):
        width, height = table[i, 2] - table[i, 0], table[i, 3] - table[i, 1]
        for column in range(table.shape[1]):
            table[kept, column] = table[i, column]
        exchanged = (height * height - width * width) * np.sin(table[i, ROLL]) ** 2
        if exchanged:
            for axis in range(2):
                growth = np.sqrt(height**2 - exchanged) - height if axis else np.sqrt(width**2 + exchanged) - width
                table[kept, axis] -= growth / 2
                table[kept, axis + 2] += growth / 2
        kept += min_height <= height <= max_height
    return kept


@kernel
def _finish(
    table: Floats, slope: float, offset: float, threshold: np.float32, zoom: tuple[float, float], size: tuple[int, int]
) -> int:
    kept = 0
    for i in range(len(table)):
        table[kept, SCORE] = 0.5 + 0.5 * np.tanh((slope * table[i, SCORE] + offset) / 2)
        for side in range(4):
            table[kept, side] = min(max(table[i, side] * zoom[side & 1], 0), size[side & 1])
        for column in range(POINTS, table.shape[1]):
            table[kept, column] = table[i, column] * zoom[column & 1]
        kept += table[kept, SCORE] >= threshold and table[kept, 2] > table[kept, 0] and table[kept, 3] > table[kept, 1]
    return kept
