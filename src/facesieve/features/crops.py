"""Crops around candidate boxes."""

import numpy as np

from facesieve.arrays import Bytes, Floats
from facesieve.kernels.compiler import kernel
from facesieve.kernels.simd import LANES
from facesieve.scan.pyramid import Levels, level_for, raster_of
from facesieve.scan.resample import Canvas, resample, resample_turned
from facesieve.scan.stage import QUARTER, ROLL, X0, X1, Y0, Y1


@kernel
def crop_candidates(levels: Levels, table: Floats, width: int, height: int, box_height: float, crops: Bytes) -> None:
    """Fill `crops` with one crop for each candidate. The object is centred, upright and `box_height` pixels tall."""
    zero = min(height, 0)  # Not a literal, for which Numba would compile `resample` again.
    spare = np.empty(width * height + LANES, np.uint8)
    for i in range(len(table)):
        scale = box_height / (table[i, Y1] - table[i, Y0])
        level = level_for(levels.scales, scale)
        source, level_scale = raster_of(levels, level), levels.scales[level]
        channels = source.format.channels
        crop = Canvas(crops, i * width * height * channels, width * channels, width)
        x, y = (table[i, X0] + table[i, X1]) / 2 * level_scale, (table[i, Y0] + table[i, Y1]) / 2 * level_scale
        step, roll = level_scale / scale, table[i, ROLL]
        left, top = x - width / 2 * step, y - height / 2 * step
        quarters = int(np.rint(roll / QUARTER))
        # `resample` is the faster sampler, but the levels of a colour pyramid are too far apart for it.
        if channels == 1 and not roll:
            resample(source, left, top, step, crop, zero, height)
        elif channels == 1 and width == height and abs(roll - quarters * QUARTER) < 1e-5:
            resample(source, left, top, step, Canvas(spare, zero, width, width), zero, height)
            _turn_back(spare, quarters & 3, width, crops, crop.offset)
        else:
            resample_turned(source, x, y, step, roll, crop, height)


@kernel
def _turn_back(square: Bytes, quarters: int, side: int, out: Bytes, at: int) -> None:
    """`np.rot90` of a flat square."""
    corner = (0, side - 1, side * side - 1, side * (side - 1))[quarters]
    steps = 1, side, -1, -side
    across, down = steps[quarters], steps[(quarters + 1) & 3]
    for row in range(side):
        for column in range(side):
            out[np.uint64(at + row * side + column)] = square[np.uint64(corner + row * down + column * across)]
