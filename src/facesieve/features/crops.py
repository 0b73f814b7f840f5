"""Crops around candidate boxes, and the contrast normalisation that a network wants of them."""

import numpy as np

from facesieve.arrays import Array, Bytes, Floats, Ints
from facesieve.kernels.compiler import kernel
from facesieve.kernels.simd import convert, load, maximum, minimum, store
from facesieve.scan.pyramid import level_for
from facesieve.scan.resample import resample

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
def crop_boxes(
    pixels: Bytes, rasters: Ints, scales: Array, boxes: Floats, width: int, height: int, box_height: float, crops: Bytes
) -> None:
    """Fill `crops` with a crop for each box, centred on it and showing it `box_height` tall."""
    first_row = min(height, 0)  # Not a literal, for which Numba would compile `resample` again.
    for i in range(len(boxes)):
        scale = box_height / (boxes[i, 3] - boxes[i, 1])
        level = level_for(scales, scale)
        step = scales[level] / scale
        left = (boxes[i, 0] + boxes[i, 2]) / 2 * scales[level] - width / 2 * step
        top = (boxes[i, 1] + boxes[i, 3]) / 2 * scales[level] - height / 2 * step
        at = i * width * height
        resample(pixels, rasters[level], left, top, step, crops, at, width, width, first_row, height)


@kernel
def normalise_all(crops: Bytes) -> None:
    size = crops[0].size
    for i in range(len(crops)):
        normalise(crops.ravel(), i * size, size)
