"""What the sieve sees: six channels of bytes, with one value for each cell of 2x2 pixels.

The channels are gray, blurred gray, and the blurred edge strength in each of four directions.
"""

from typing import NamedTuple

import numpy as np

from facesieve.arrays import Bytes
from facesieve.kernels.compiler import kernel
from facesieve.kernels.simd import LANES, convert, distance, load, minimum, rounded_mean, store, view

CELL = 2
CHANNELS = 6
PLANES = CHANNELS + 1
"""The planes that `fill_channels` needs: one for each channel, and one as scratch space."""

QUARTER_TURN = np.array([0, 1, 3, 2, 5, 4], np.uint8)
"""For each channel, the one that it becomes when the image is rotated by 90 degrees."""

FILTER_RADIUS = CELL + 1
"""A cell's values depend on the pixels up to this far around it."""

_CELLS_PER_VECTOR = LANES // CELL


class Planes(NamedTuple):
    """A buffer of `PLANES` planes. Cell (y, x) of channel c is `cells[c * size + y * columns + x]`."""

    cells: Bytes
    size: int  # The bytes in one plane, from `plane_size`.
    rows: int
    columns: int


@kernel
def plane_size(columns: int, rows: int) -> int:
    """The bytes in one plane, with some slack. An odd number of cache lines avoids cache conflicts between planes."""
    return (((columns * (rows + 2) + 3 * LANES) // LANES) | 1) * LANES


@kernel
def fill_channels(pixels: Bytes, at: int, stride: int, planes: Planes) -> None:
    """Compute the channels of the image whose top left pixel is `pixels[at]`, and whose rows are `stride` apart.

    The first and last columns of the result hold garbage. This reads `FILTER_RADIUS` rows of pixels above and below the
    image, and one vector past the end of each row.
    """
    out, plane, rows, columns = planes.cells, planes.size, planes.rows, planes.columns
    work = CHANNELS * plane
    for channel in range(1, CHANNELS):
        # 1. Pool the pixels into cells. An edge channel pools the difference between each pixel's two neighbours
        # in one direction, which lie `toward` bytes after and before it.
        toward = (0, 0, 1, stride, stride + 1, stride - 1)[channel]
        for row in range(rows + 2):
            for column in range(0, columns, _CELLS_PER_VECTOR):
                upper = at + CELL * ((row - 1) * stride + column)
                lower = upper + stride
                above, below = load(pixels, upper + toward, LANES), load(pixels, lower + toward, LANES)
                if toward:
                    above = distance(above, load(pixels, upper - toward, LANES))
                    below = distance(below, load(pixels, lower - toward, LANES))
                pairs = view(rounded_mean(above, below), np.uint16)
                total = (pairs & 255) + (pairs >> 8)
                cells = minimum(total, 255) if toward else total >> 1
                store(out, work + 1 + row * columns + column, convert(cells, np.uint8))
        # 2. Blur with [1 2 1]: down the columns, in place, and then along the rows. The gray cells are also kept
        # unblurred, as channel 0.
        for i in range(0, rows * columns + 2, LANES):
            middle = load(out, work + i + columns, LANES)
            if not toward:
                store(out, i, load(out, work + i + columns + 1, LANES))
            outer = rounded_mean(load(out, work + i, LANES), load(out, work + i + 2 * columns, LANES))
            store(out, work + i, rounded_mean(outer, middle))
        for i in range(0, rows * columns, LANES):
            outer = rounded_mean(load(out, work + i, LANES), load(out, work + i + 2, LANES))
            store(out, channel * plane + i, rounded_mean(outer, load(out, work + i + 1, LANES)))


def patch_channels(patches: Bytes) -> Bytes:
    """The channels of (n, height, width) patches, as (n, 6, rows, columns), without a border of two cells."""
    count, height, width = patches.shape
    rows, columns = count * height // CELL, width // CELL
    slack = np.zeros(FILTER_RADIUS * width + 2 * LANES, np.uint8)
    plane = plane_size(columns, rows)
    out = np.empty(PLANES * plane, np.uint8)
    fill_channels(np.concatenate([slack, patches.ravel(), slack]), len(slack), width, Planes(out, plane, rows, columns))
    cells = out.reshape(PLANES, plane)[:CHANNELS, : rows * columns]
    return cells.reshape(CHANNELS, count, height // CELL, columns)[:, :, 2:-2, 2:-2].transpose(1, 0, 2, 3)
