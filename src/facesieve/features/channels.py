"""What the sieve sees: channels of bytes, with one value for each cell of 2x2 pixels.

The channels are gray, blurred gray, and the blurred edge strength in each of four directions. Colour adds the
two planes of chroma, and a neutral plane. A sieve only compares cells, so it needs that one to tell a colour by itself.
"""

from typing import NamedTuple

import numpy as np

from facesieve.arrays import Bytes
from facesieve.features.colour import NEUTRAL, fill_chroma, fill_luma
from facesieve.kernels.compiler import kernel
from facesieve.kernels.simd import LANES, convert, distance, load, minimum, rounded_mean, store, view
from facesieve.nn.inputs import COLOUR_CHANNELS

CELL = 2
CHANNEL_NAMES = (
    *("gray", "blurred gray", "edges across", "edges down", "edges falling", "edges rising"),
    *("red less green", "yellow less blue", "neutral"),
)
CHANNELS = 6
"""Those of a gray image."""

PLANES = len(CHANNEL_NAMES)
"""The planes of a buffer: one for each channel. `fill_channels` uses the first of colour as scratch space."""

QUARTER_TURN = np.array([0, 1, 3, 2, 5, 4, 6, 7, 8], np.uint8)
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


@kernel
def luma_size(columns: int, rows: int) -> int:
    """The bytes of scratch space that `fill_colour_channels` needs."""
    return CELL * (columns + 2) * CELL * (rows + 4) + 2 * LANES


@kernel
def fill_colour_channels(pixels: Bytes, at: int, stride: int, planes: Planes, luma: Bytes) -> None:
    """`fill_channels` for colour pixels. It reads one cell to each side of the image, and two above and below."""
    width, size = CELL * (planes.columns + 2), planes.size
    fill_luma(pixels, at - 2 * CELL * stride - CELL * COLOUR_CHANNELS, stride, CELL * (planes.rows + 4), width, luma)
    fill_channels(luma, 2 * CELL * width + CELL, width, planes)
    colours = planes.cells[CHANNELS * size :]
    fill_chroma(pixels, at, stride, planes.rows, planes.columns, colours, colours[size:])
    colours[2 * size : 3 * size] = NEUTRAL


def patch_channels(patches: Bytes, chroma: Bytes | None = None) -> Bytes:
    """The channels of (n, height, width) patches, as (n, channels, rows, columns), without a border of two cells.

    For colour, `patches` and `chroma` are as `split_crops` gives them.
    """
    count, height, width = patches.shape
    rows, columns = count * height // CELL, width // CELL
    slack = np.zeros(FILTER_RADIUS * width + 2 * LANES, np.uint8)
    plane = plane_size(columns, rows)
    out = np.empty(PLANES * plane, np.uint8)
    fill_channels(np.concatenate([slack, patches.ravel(), slack]), len(slack), width, Planes(out, plane, rows, columns))
    cells = out.reshape(PLANES, plane)[: CHANNELS if chroma is None else PLANES, : rows * columns]
    if chroma is not None:
        cells[CHANNELS:-1], cells[-1] = chroma.reshape(2, -1), NEUTRAL
    return cells.reshape(len(cells), count, height // CELL, columns)[:, :, 2:-2, 2:-2].transpose(1, 0, 2, 3)
