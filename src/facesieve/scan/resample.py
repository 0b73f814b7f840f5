"""Bilinear resampling, upright or turned, gray or colour. It makes pyramid levels and crops alike."""

from typing import Any, NamedTuple

import numpy as np

from facesieve.arrays import Bytes
from facesieve.kernels.compiler import inlined, kernel
from facesieve.kernels.simd import LANES, convert, load, load_blocks, maximum, minimum, shuffle, store, view

BLOCK = 32
"""Rows are written in whole blocks of this many bytes."""

MAX_STEP = 2.0
"""The largest step (source pixels per output pixel) at which one load holds the inputs of eight output bytes."""

LOAD_BYTES = 16
"""The bytes in such a load. A raster with shorter rows needs this much slack after its end."""

_ONE = 1 << 24  # Positions are fixed-point, so that every CPU rounds them alike.
_TO_SIXTEENTHS = 20
_BIAS = 1 << 13  # Makes a position positive, so that truncating it rounds down.
_LANE_CENTRES = np.arange(16, dtype=np.float32) + np.float32(0.5)
# Copies the low byte of each 64-bit lane into its four 16-bit lanes.
_TO_FOUR_CHANNELS = np.tile(np.array([0, 1] * 4 + [8, 9] * 4, np.uint8), 4)


class PixelFormat(NamedTuple):
    size: int  # The bytes from one pixel to the next.
    channels: int  # The bytes that resampling writes for a pixel: 1 for gray, or 4 for colour.
    order: tuple[int, int, int, int]  # Which of the pixel's bytes each channel is read from.


GRAY = PixelFormat(1, 1, (0, 0, 0, 0))


class Raster(NamedTuple):
    """A picture somewhere in a flat buffer."""

    pixels: Bytes
    offset: int  # The index of its first byte.
    stride: int  # The bytes from one row to the next.
    width: int
    height: int
    format: PixelFormat


class Canvas(NamedTuple):
    """Where resampled rows go."""

    pixels: Bytes
    offset: int  # The index of row 0.
    stride: int
    width: int


@kernel
def resample(source: Raster, left: float, top: float, step: float, out: Canvas, start: int, stop: int) -> None:
    """Write rows `start` to `stop` of a resized view of `source`.

    The view's top left corner is at (`left`, `top`) in the source, and each of its pixels is `step` source pixels wide.
    Past the source's edge, the edge pixels repeat.
    """
    size, channel_bits = source.format.size, 2 * (source.format.channels > 1)
    columns = ((out.width << channel_bits) + BLOCK - 1) // BLOCK * BLOCK
    advance = int(step * _ONE + 0.5)
    x_first = int((left + 0.5 * step - 0.5 + 1 / 32) * _ONE)
    y_first = int((top + 0.5 * step - 0.5 + 1 / 32) * _ONE)
    x_last, y_last = 16 * (source.width - 1), 16 * (source.height - 1)

    # 1. For each group of eight output bytes, where its load starts; for each byte, its two inputs and their weights.
    bases = np.empty(columns // 8, np.int64)
    taps, fractions = np.empty(columns, np.uint16), np.empty(columns, np.uint16)
    row_bytes = (source.width - 1) * size + max(source.format.order) + 1
    last_base = max(row_bytes - LOAD_BYTES, 0)  # No load runs past the row's end.
    for group in range(columns // 8):
        leftmost = min(max((x_first + (8 * group >> channel_bits) * advance) >> _TO_SIXTEENTHS, 0), x_last) >> 4
        bases[group] = min(leftmost * size, last_base)
        for lane in range(8):
            column = 8 * group + lane
            x = min(max((x_first + (column >> channel_bits) * advance) >> _TO_SIXTEENTHS, 0), x_last)
            near = min(max((x >> 4) - leftmost, 0), 14) * size + source.format.order[lane & 3]
            near = min(near + leftmost * size - bases[group], LOAD_BYTES - 1)
            taps[np.uint64(column)] = near + 256 * min(near + size, LOAD_BYTES - 1)
            fractions[np.uint64(column)] = x & 15

    # 2. The rows.
    pixels = source.pixels
    for row in range(start, stop):
        y = min(max((y_first + row * advance) >> _TO_SIXTEENTHS, 0), y_last)
        upper = source.offset + (y >> 4) * source.stride
        lower = source.offset + ((y + 15) >> 4) * source.stride
        for column in range(0, columns, BLOCK):
            at = np.uint64(column >> 3)
            a, b, c, d = bases[at], bases[at + np.uint64(1)], bases[at + np.uint64(2)], bases[at + np.uint64(3)]
            indices = view(load(taps, column, BLOCK), np.uint8)
            above = shuffle(load_blocks(pixels, upper + a, upper + b, upper + c, upper + d), indices)
            below = shuffle(load_blocks(pixels, lower + a, lower + b, lower + c, lower + d), indices)
            blend = _blend(above, below, load(fractions, column, BLOCK), y & 15)
            store(out.pixels, out.offset + row * out.stride + column, blend)


@kernel
def resample_turned(source: Raster, x: float, y: float, step: float, roll: float, out: Canvas, height: int) -> None:
    """Like `resample`, for a view centred on (`x`, `y`) in the source and rotated clockwise by `roll` radians.

    It takes any step. The rows of `out` must have no gaps, and a multiple of 16 pixels is written.
    """
    resample_stretched(source, x, y, step, step, roll, out, height)


@kernel
def resample_stretched(
    source: Raster, x: float, y: float, column_step: float, row_step: float, roll: float, out: Canvas, height: int
) -> None:
    """`resample_turned` with a step for each axis of the view. A negative step gives a mirror image."""
    width, size, pixels = out.width, source.format.size, source.pixels
    count = (width * height + 15) // 16 * 16

    # 1. Each pixel's place, in sixteenths from a pixel near the centre, so that it fits 32 bits in any image.
    column, row = min(max(int(x), 0), source.width - 1), min(max(int(y), 0), source.height - 1)
    across_x, across_y = 16 * column_step * np.cos(roll), 16 * column_step * np.sin(roll)
    down_x, down_y = -16 * row_step * np.sin(roll), 16 * row_step * np.cos(roll)
    x_first = 16 * (x - 0.5) + 0.5 - (width * across_x + (height - 1) * down_x) / 2 - 16 * column + _BIAS
    y_first = 16 * (y - 0.5) + 0.5 - (width * across_y + (height - 1) * down_y) / 2 - 16 * row + _BIAS
    x_low, x_high = max(_BIAS - 16 * column, 0), _BIAS + min(16 * (source.width - 1 - column), _BIAS)
    y_low, y_high = max(_BIAS - 16 * row, 0), _BIAS + min(16 * (source.height - 1 - row), _BIAS)
    offsets, fractions = np.empty(2 * count, np.int32), np.empty(2 * count, np.uint8)
    for i in range(0, count, 16):
        index = load(_LANE_CENTRES, 0, 16) + i
        down = convert(convert(index * (1 / width), np.int32), np.float32)
        across = index - down * width
        xs = convert(minimum(maximum(across * across_x + down * down_x + x_first, x_low), x_high), np.int32) - _BIAS
        ys = convert(minimum(maximum(across * across_y + down * down_y + y_first, y_low), y_high), np.int32) - _BIAS
        store(offsets, i, (ys >> 4) * source.stride + (xs >> 4) * size)
        store(offsets, count + i, ((ys + 15) >> 4) * source.stride + (xs >> 4) * size)
        store(fractions, i, convert(xs & 15, np.uint8))
        store(fractions, count + i, convert(ys & 15, np.uint8))

    # 2. Eight bytes from each place in the row above and in the row below. They hold a pixel and its neighbour.
    origin = source.offset + row * source.stride + column * size
    last_whole = len(pixels) - 8 - origin
    pairs = np.empty(2 * count * 8, np.uint8)
    for i in range(2 * count):
        offset = offsets[np.uint64(i)]
        if offset <= last_whole:
            store(pairs, 8 * i, load(pixels, origin + offset, 8))
        else:
            for byte in range(len(pixels) - origin - offset):
                pairs[8 * i + byte] = pixels[origin + offset + byte]

    # 3. Their blend.
    taps = np.empty(BLOCK, np.uint16)
    for lane in range(BLOCK):
        near = 8 * (lane >> 2 & 1) + source.format.order[lane & 3]
        taps[lane] = near + 256 * (near + size)
    indices = view(load(taps, 0, BLOCK), np.uint8)
    for i in range(0, count, 8):
        above = shuffle(load(pairs, 8 * i, LANES), indices)
        below = shuffle(load(pairs, 8 * (count + i), LANES), indices)
        blend = _blend(above, below, _for_each_channel(fractions, i), _for_each_channel(fractions, count + i))
        if source.format.channels == 1:
            store(out.pixels, out.offset + i, convert(view(blend, np.uint32), np.uint8))
        else:
            store(out.pixels, out.offset + 4 * i, blend)


@inlined
def _for_each_channel(fractions: Bytes, at: int) -> Any:
    spread = view(convert(load(fractions, at, 8), np.uint64), np.uint8)
    return view(shuffle(spread, load(_TO_FOUR_CHANNELS, 0, LANES)), np.uint16)


@inlined
def _blend(above: Any, below: Any, across: Any, down: Any) -> Any:
    """Mix byte pairs from two rows by sixteenths. A difference may wrap around; the sum comes out right."""
    upper, lower = view(above, np.uint16), view(below, np.uint16)
    near = (upper & 255) * 16 + ((lower & 255) - (upper & 255)) * down
    far = (upper >> 8) * 16 + ((lower >> 8) - (upper >> 8)) * down
    return convert((near * 16 + (far - near) * across + 128) >> 8, np.uint8)
