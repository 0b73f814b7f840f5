"""What the cell network sees: a map of a crop's oriented gradients and colours, with a vector for each 4x4 pixels."""

import functools

import numpy as np

from facesieve.arrays import Array, Bytes, Floats
from facesieve.features.colour import NEUTRAL
from facesieve.features.hog import OrientedGradients
from facesieve.kernels.compiler import kernel

CELL_SIDE = 4

_GRADIENTS = 26  # The values in a cell of `OrientedGradients`. These follow:
_BRIGHTNESS, _REDNESS, _YELLOWNESS, _HUE_COSINE, _HUE_SINE, _LOG_ASPECT, CELL_CHANNELS = range(_GRADIENTS, 33)

_FAINT_CHROMA = 4  # The hue of a fainter colour is mostly noise, so its vector is shortened.


def describe_cells(luma: Bytes, chroma: Bytes | None, aspects: Array) -> Floats:
    """(n, rows, columns, 32) features of crops, as `split_crops` gives them.

    A crop is stretched to fit its box, so each cell is also told the box's aspect ratio.
    """
    count, height, width = luma.shape
    rows, columns = height // CELL_SIDE, width // CELL_SIDE
    gradients = _gradients(columns, rows).transform(luma).reshape(count, rows, columns, _GRADIENTS)
    if chroma is None:
        chroma = np.full((2, count, height // 2, width // 2), NEUTRAL, np.uint8)
    cells = np.empty((count, rows, columns, CELL_CHANNELS), np.float32)
    _fill_cells(gradients, luma, np.ascontiguousarray(chroma), np.log(aspects).astype(np.float32), cells)
    return cells


@functools.cache
def _gradients(columns: int, rows: int) -> OrientedGradients:
    return OrientedGradients(columns, rows, CELL_SIDE)


@kernel
def _fill_cells(gradients: Floats, luma: Bytes, chroma: Bytes, log_aspects: Floats, cells: Floats) -> None:
    for n in range(len(cells)):
        for row in range(cells.shape[1]):
            for column in range(cells.shape[2]):
                for channel in range(_GRADIENTS):
                    cells[n, row, column, channel] = gradients[n, row, column, channel]
                brightness = red = yellow = 0
                for y in range(CELL_SIDE):
                    for x in range(CELL_SIDE):
                        brightness += luma[n, np.uint64(CELL_SIDE * row + y), np.uint64(CELL_SIDE * column + x)]
                for y in range(2):
                    for x in range(2):
                        red += chroma[0, n, np.uint64(2 * row + y), np.uint64(2 * column + x)]
                        yellow += chroma[1, n, np.uint64(2 * row + y), np.uint64(2 * column + x)]
                redness, yellowness = np.float32(red / 4 - NEUTRAL), np.float32(yellow / 4 - NEUTRAL)
                strength = np.sqrt(redness**2 + yellowness**2) + np.float32(_FAINT_CHROMA)
                cells[n, row, column, _BRIGHTNESS] = brightness / (CELL_SIDE**2 * 128) - 1
                cells[n, row, column, _REDNESS] = redness / 32
                cells[n, row, column, _YELLOWNESS] = yellowness / 32
                cells[n, row, column, _HUE_COSINE] = redness / strength
                cells[n, row, column, _HUE_SINE] = yellowness / strength
                cells[n, row, column, _LOG_ASPECT] = log_aspects[n]
