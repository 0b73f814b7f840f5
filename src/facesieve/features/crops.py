"""Crops around candidate boxes, and the contrast normalisation that a network wants of them."""

import numpy as np

from facesieve.arrays import Array, Bytes, Floats, Ints
from facesieve.kernels.compiler import kernel
from facesieve.kernels.simd import LANES, convert, load, maximum, minimum, store
from facesieve.scan.pyramid import level_for
from facesieve.scan.resample import resample, resample_turned
from facesieve.scan.stage import QUARTER, ROLL

MIDDLE = 64
"""A normalised crop's mean. Its values lie in 0..127."""

SPREAD = 24
"""A normalised crop's standard deviation, where it has contrast to spare."""

_NOISE_VARIANCE = 16  # Keeps the noise in a flat crop from being blown up.


@kernel
def normalise(crops: Bytes, at: int, size: int) -> None:
    """Normalise `size` pixels, a multiple of 16, in place."""
    total = squares = np.int32(0)
    for i in range(size):
        value = np.int32(crops[np.uint64(at + i)])
        total, squares = np.int32(total + value), np.int32(squares + value * value)
    mean = total / size
    gain = SPREAD / np.sqrt(squares / size - mean * mean + _NOISE_VARIANCE)
    for i in range(at, at + size, 16):
        values = convert(convert(load(crops, i, 16), np.int32), np.float32)
        values = minimum(maximum(values * gain + (MIDDLE + 0.5 - mean * gain), 0), 127)
        store(crops, i, convert(convert(values, np.int32), np.uint8))


@kernel
def crop_candidates(
    pixels: Bytes, rasters: Ints, scales: Array, table: Floats, width: int, height: int, box_height: float, crops: Bytes
) -> None:
    """Fill `crops` with a crop for each candidate, centred on it and showing it upright and `box_height` tall."""
    first_row = min(height, 0)  # Not a literal, for which Numba would compile `resample` again.
    spare = np.empty(width * height + LANES, np.uint8)
    for i in range(len(table)):
        scale = box_height / (table[i, 3] - table[i, 1])
        level = level_for(scales, scale)
        step, at = scales[level] / scale, i * width * height
        x, y = (table[i, 0] + table[i, 2]) / 2 * scales[level], (table[i, 1] + table[i, 3]) / 2 * scales[level]
        quarters = int(np.rint(table[i, ROLL] / QUARTER))
        left, top = x - width / 2 * step, y - height / 2 * step
        if not table[i, ROLL]:
            resample(pixels, rasters[level], left, top, step, crops, at, width, width, first_row, height)
        elif width == height and abs(table[i, ROLL] - quarters * QUARTER) < 1e-5:
            resample(pixels, rasters[level], left, top, step, spare, first_row, width, width, first_row, height)
            _turn_back(spare, quarters & 3, width, crops, at)
        else:
            resample_turned(pixels, rasters[level], x, y, step, table[i, ROLL], crops, at, width, height)


@kernel
def _turn_back(square: Bytes, quarters: int, side: int, out: Bytes, at: int) -> None:
    """`np.rot90` of a flat square."""
    corner = (0, side - 1, side * side - 1, side * (side - 1))[quarters]
    steps = 1, side, -1, -side
    across, down = steps[quarters], steps[(quarters + 1) & 3]
    for row in range(side):
        for column in range(side):
            out[np.uint64(at + row * side + column)] = square[np.uint64(corner + row * down + column * across)]


@kernel
def normalise_all(crops: Bytes) -> None:
    size = crops[0].size
    for i in range(len(crops)):
        normalise(crops.ravel(), i * size, size)
