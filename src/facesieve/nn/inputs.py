"""From pixels to a network's 7-bit input."""

from typing import Any

import numpy as np

from facesieve.arrays import Bytes
from facesieve.kernels.compiler import inlined, kernel
from facesieve.kernels.simd import LANES, convert, load, maximum, minimum, store, view

TOP = 127
"""The largest activation. With the top bit clear, no CPU's byte products saturate, so all give the same sums."""

MIDDLE, SPREAD = 64, 24
"""The mean and the standard deviation of a normalised crop."""

NOISE_VARIANCE = 16
"""Added to a crop's variance, so that the noise in a flat crop is not blown up."""

CHANNEL_ORDER = 0, 1, 2, 1
"""A colour pixel is red, green, blue and green again: vectors hold whole pixels of four bytes."""

COLOUR_CHANNELS = len(CHANNEL_ORDER)

TONE_LINES = (2, 0), (0.5, 32), (0.25, 64)
"""The (slope, offset) of three straight lines. The tone curve of `to_input` is their pointwise minimum."""


@kernel
def to_input(pixels: Bytes, start: int, stop: int, sorts_red_and_blue: bool) -> None:
    """Turn colour pixels into a network's input, in place. The range must be a multiple of 16 bytes long.

    1. Red and blue may be sorted, the larger first. Skin is redder than it is blue, so a face stays as it is, and
       an array that is BGR by mistake gives the same result.
    2. 0..255 is mapped to 0..127, roughly by a square root, so that a dark face keeps its detail.
    """
    for at in range(start, stop - LANES + 1, LANES):
        many = load(pixels, at, LANES)
        store(pixels, at, _toned(_sorted(many) if sorts_red_and_blue else many))
    for at in range(stop - (stop - start) % LANES, stop, 16):
        few = load(pixels, at, 16)
        store(pixels, at, _toned(_sorted(few) if sorts_red_and_blue else few))


@inlined
def _sorted(values: Any) -> Any:
    pixels = view(values, np.uint32)
    red, blue = pixels & 255, (pixels >> 16) & 255
    return view((pixels & 0xFF00FF00) | maximum(red, blue) | minimum(red, blue) * 65536, np.uint8)


@inlined
def _toned(values: Any) -> Any:
    return minimum(minimum(minimum(values, TOP) * 2, (values >> 1) + 32), (values >> 2) + 64)


@kernel
def normalise(crops: Bytes, at: int, size: int) -> None:
    """Give `size` values, a multiple of 16, the mean `MIDDLE` and the deviation `SPREAD`, in place."""
    total = squares = np.int32(0)
    for i in range(size):
        value = np.int32(crops[np.uint64(at + i)])
        total, squares = np.int32(total + value), np.int32(squares + value * value)
    mean = total / size
    gain = SPREAD / np.sqrt(squares / size - mean * mean + NOISE_VARIANCE)
    for i in range(at, at + size, 16):
        values = convert(convert(load(crops, i, 16), np.int32), np.float32)
        values = minimum(maximum(values * gain + (MIDDLE + 0.5 - mean * gain), 0), TOP)
        store(crops, i, convert(convert(values, np.int32), np.uint8))
