"""Splitting colour pixels into luma and chroma, as video formats do.

Luma is (red + 2 green + blue) / 4. Chroma has two planes, with one value for each 2x2 pixels: red less green, and
yellow less blue, each halved and added to `NEUTRAL`.
"""

import numpy as np

from facesieve.arrays import Bytes
from facesieve.kernels.compiler import kernel
from facesieve.kernels.simd import LANES, convert, load, rounded_mean, store, view
from facesieve.nn.inputs import COLOUR_CHANNELS

NEUTRAL = 128
"""The chroma of gray."""

_PIXELS_PER_VECTOR = LANES // COLOUR_CHANNELS


def split_crops(flat: Bytes, count: int, height: int, width: int, channels: int) -> tuple[Bytes, Bytes | None]:
    """The luma, (n, height, width), and the chroma, (2, n, height / 2, width / 2), of crops that lie one after another.

    Gray crops have no chroma. `flat` needs a vector of slack at its end.
    """
    size = count * height * width
    if channels == 1:
        return flat[:size].reshape(count, height, width), None
    luma, chroma = np.empty(size + LANES, np.uint8), np.empty((2, size // 4 + LANES), np.uint8)
    fill_luma(flat, 0, 0, 1, size, luma)
    fill_chroma(flat, 0, width * channels, count * height // 2, width // 2, chroma[0], chroma[1])
    return luma[:size].reshape(count, height, width), chroma[:, : size // 4].reshape(2, count, height // 2, width // 2)


@kernel
def fill_luma(pixels: Bytes, at: int, stride: int, rows: int, columns: int, luma: Bytes) -> None:
    """Convert the pixels from `pixels[at]` on. This reads and writes up to a vector past the end of each row."""
    for row in range(rows):
        for column in range(0, columns, _PIXELS_PER_VECTOR):
            colours = view(load(pixels, at + row * stride + COLOUR_CHANNELS * column, LANES), np.uint32)
            total = (colours & 255) + ((colours >> 8) & 255) * 2 + ((colours >> 16) & 255)
            store(luma, row * columns + column, convert((total + 2) >> 2, np.uint8))


@kernel
def fill_chroma(
    pixels: Bytes, at: int, stride: int, rows: int, columns: int, redness: Bytes, yellowness: Bytes
) -> None:
    """Like `fill_luma`, for `rows` by `columns` blocks of 2x2 pixels."""
    for row in range(rows):
        for column in range(0, columns, _PIXELS_PER_VECTOR // 2):
            upper = at + 2 * (row * stride + COLOUR_CHANNELS * column)
            pairs = rounded_mean(load(pixels, upper, LANES), load(pixels, upper + stride, LANES))
            means = rounded_mean(pairs, view(view(pairs, np.uint64) >> 32, np.uint8))
            colours = convert(view(means, np.uint64), np.uint32)
            red, green, blue = colours & 255, (colours >> 8) & 255, (colours >> 16) & 255
            store(redness, row * columns + column, convert((red + 2 * NEUTRAL - green) >> 1, np.uint8))
            store(yellowness, row * columns + column, convert((red + green + 4 * NEUTRAL - blue * 2) >> 2, np.uint8))
