"""Bilinear resampling of a gray raster, upright or turned. It makes pyramid levels and crops alike."""

import numpy as np

from facesieve.arrays import Bytes, Ints
from facesieve.kernels.compiler import kernel
from facesieve.kernels.simd import convert, gather_quads, load, load_blocks, maximum, minimum, shuffle, store, view

BLOCK = 32
"""Rows are written in whole blocks of this many pixels."""

MAX_STEP = 2.0
"""The largest step at which eight outputs still find their inputs in one 16-byte load."""

# A raster is a row of an int64 table, and describes pixels in a flat buffer.
OFFSET, STRIDE, WIDTH, HEIGHT = range(4)

_ONE = 1 << 24  # Positions are fixed-point, so that every CPU rounds them alike.
_TO_SIXTEENTHS = 20
_BIAS = 1 << 13  # Makes a position positive, so that truncating it rounds down.
_LANE_CENTRES = np.arange(16, dtype=np.float32) + np.float32(0.5)


@kernel
def resample(
    pixels: Bytes,
    raster: Ints,
    left: float,
    top: float,
    step: float,
    out: Bytes,
    at: int,
    stride: int,
    width: int,
    start: int,
    stop: int,
) -> None:
    """Write rows `start` to `stop` of the picture whose pixels are `step` wide from (`left`, `top`).

    Row 0 is at `out[at]`. Past the raster's edge, the edge pixels repeat.
    """
    columns = (width + BLOCK - 1) // BLOCK * BLOCK
    bases = np.empty(columns // 8, np.int64)
    taps = np.empty(2 * columns, np.uint16)  # Two byte indices a column, then one weight a column.
    advance = int(step * _ONE + 0.5)
    x_first = int((left + 0.5 * step - 0.5 + 1 / 32) * _ONE)
    y_first = int((top + 0.5 * step - 0.5 + 1 / 32) * _ONE)
    x_last, y_last = 16 * (raster[WIDTH] - 1), 16 * (raster[HEIGHT] - 1)
    for group in range(columns // 8):
        base = min(max((x_first + 8 * group * advance) >> _TO_SIXTEENTHS, 0), x_last) >> 4
        bases[group] = base
        for lane in range(8):
            column = 8 * group + lane
            x = min(max((x_first + column * advance) >> _TO_SIXTEENTHS, 0), x_last)
            index = min(max((x >> 4) - base, 0), 14)
            taps[np.uint64(column)] = index + 256 * (index + 1)
            taps[np.uint64(columns + column)] = x & 15
    origin, source_stride = raster[OFFSET], raster[STRIDE]
    for row in range(start, stop):
        y = min(max((y_first + row * advance) >> _TO_SIXTEENTHS, 0), y_last)
        upper = origin + (y >> 4) * source_stride
        lower = origin + ((y + 15) >> 4) * source_stride
        for column in range(0, columns, BLOCK):
            at_group = np.uint64(column >> 3)
            a, b = bases[at_group], bases[at_group + np.uint64(1)]
            c, d = bases[at_group + np.uint64(2)], bases[at_group + np.uint64(3)]
            indices = view(load(taps, column, BLOCK), np.uint8)
            above = load_blocks(pixels, upper + a, upper + b, upper + c, upper + d)
            below = load_blocks(pixels, lower + a, lower + b, lower + c, lower + d)
            above, below = view(shuffle(above, indices), np.uint16), view(shuffle(below, indices), np.uint16)
            near = (above & 255) * (16 - (y & 15)) + (below & 255) * (y & 15)
            far = (above >> 8) * (16 - (y & 15)) + (below >> 8) * (y & 15)
            blend = near * 16 + (far - near) * load(taps, columns + column, BLOCK)
            store(out, at + row * stride + column, convert((blend + 128) >> 8, np.uint8))


@kernel
def resample_turned(
    pixels: Bytes,
    raster: Ints,
    x: float,
    y: float,
    step: float,
    roll: float,
    out: Bytes,
    at: int,
    width: int,
    height: int,
) -> None:
    """`resample` for a picture centred on (`x`, `y`) whose rows run `roll` radians clockwise, without gaps in `out`."""
    # Positions are sixteenths from a pixel near the centre, so that they fit 32 bits in any image.
    column, row = min(max(int(x), 0), raster[WIDTH] - 1), min(max(int(y), 0), raster[HEIGHT] - 1)
    origin = raster[OFFSET] + row * raster[STRIDE] + column
    cosine, sine = 16 * step * np.cos(roll), 16 * step * np.sin(roll)
    x_first = 16 * (x - 0.5) + 0.5 - (width * cosine - (height - 1) * sine) / 2 - 16 * column + _BIAS
    y_first = 16 * (y - 0.5) + 0.5 - (width * sine + (height - 1) * cosine) / 2 - 16 * row + _BIAS
    x_low, x_high = max(_BIAS - 16 * column, 0), _BIAS + min(16 * (raster[WIDTH] - 1 - column), _BIAS)
    y_low, y_high = max(_BIAS - 16 * row, 0), _BIAS + min(16 * (raster[HEIGHT] - 1 - row), _BIAS)
    stride, per_row = raster[STRIDE], 1 / width
    for i in range(0, width * height, 16):
        index = load(_LANE_CENTRES, 0, 16) + i
        down = convert(convert(index * per_row, np.int32), np.float32)
        across = index - down * width
        xs = convert(minimum(maximum(across * cosine - down * sine + x_first, x_low), x_high), np.int32) - _BIAS
        ys = convert(minimum(maximum(across * sine + down * cosine + y_first, y_low), y_high), np.int32) - _BIAS
        above = gather_quads(pixels, origin, (ys >> 4) * stride + (xs >> 4))
        below = gather_quads(pixels, origin, ((ys + 15) >> 4) * stride + (xs >> 4))
        near = (above & 255) * 16 + ((below & 255) - (above & 255)) * (ys & 15)
        above, below = (above >> 8) & 255, (below >> 8) & 255
        far = above * 16 + (below - above) * (ys & 15)
        store(out, at + i, convert((near * 16 + (far - near) * (xs & 15) + 128) >> 8, np.uint8))
