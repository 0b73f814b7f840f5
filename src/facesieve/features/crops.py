"""Crops around candidate boxes."""

import numpy as np

from facesieve.arrays import Array, Bytes, Floats
from facesieve.features.colour import split_crops
from facesieve.kernels.compiler import kernel
from facesieve.kernels.simd import LANES
from facesieve.scan.pyramid import Levels, Pyramid, level_for, raster_of
from facesieve.scan.resample import Canvas, resample, resample_stretched, resample_turned
from facesieve.scan.stage import QUARTER, ROLL, X0, X1, Y0, Y1

# Where a crop lies in an image, in its pixels.
_FOOTPRINT = np.dtype(
    [
        ("x", np.float64),  # The centre.
        ("y", np.float64),
        ("column_step", np.float64),  # From one column of the crop to the next; negative for a mirror image.
        ("row_step", np.float64),
        ("roll", np.float64),  # Clockwise radians.
        ("scale", np.float64),  # The least scale of the level to cut it from.
    ]
)


def footprints_of(middles: Array, steps: Array, rolls: Array) -> Array:
    """Describe crops by their centres, (n, 2), their steps across and down, (n, 2), and their rolls."""
    footprints = np.empty(len(middles), _FOOTPRINT)
    footprints["x"], footprints["y"] = middles.T
    footprints["column_step"], footprints["row_step"] = steps.T
    footprints["roll"], footprints["scale"] = rolls, np.abs(steps.prod(1)) ** -0.5
    return footprints


def crop_footprints(pyramid: Pyramid, footprints: Array, width: int, height: int) -> tuple[Bytes, Bytes | None]:
    """The luma and the chroma of a crop for each footprint; see `split_crops`."""
    channels = pyramid.levels.reduced_format.channels
    flat = np.empty(len(footprints) * width * height * channels + 2 * LANES, np.uint8)
    _crop_footprints(pyramid.levels, footprints, width, height, flat)
    return split_crops(flat, len(footprints), height, width, channels)


@kernel
def _crop_footprints(levels: Levels, footprints: Array, width: int, height: int, crops: Bytes) -> None:
    for i, crop in enumerate(footprints):
        place = crop.x, crop.y, crop.column_step, crop.row_step, crop.roll, crop.scale
        _crop_footprint(levels, place, i, width, height, crops)


@kernel
def _crop_footprint(
    levels: Levels, place: tuple[float, ...], index: int, width: int, height: int, crops: Bytes
) -> None:
    """Fill one of the crops. `place` has the fields of a footprint."""
    x, y, column_step, row_step, roll, least_scale = place
    level = level_for(levels.scales, least_scale)
    source, scale = raster_of(levels, level), levels.scales[level]
    canvas = Canvas(crops, index * width * height * source.format.channels, width * source.format.channels, width)
    resample_stretched(source, x * scale, y * scale, column_step * scale, row_step * scale, roll, canvas, height)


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
def crop_stretched(levels: Levels, table: Floats, width: int, height: int, box_side: float, crops: Bytes) -> None:
    """Like `crop_candidates`, but each box is stretched to a square of `box_side` pixels."""
    for i in range(len(table)):
        column_step, row_step = (table[i, X1] - table[i, X0]) / box_side, (table[i, Y1] - table[i, Y0]) / box_side
        x, y = (table[i, X0] + table[i, X1]) / 2, (table[i, Y0] + table[i, Y1]) / 2
        place = x, y, column_step, row_step, np.float64(table[i, ROLL]), 1 / np.sqrt(column_step * row_step)
        _crop_footprint(levels, place, i, width, height, crops)


@kernel
def _turn_back(square: Bytes, quarters: int, side: int, out: Bytes, at: int) -> None:
    """`np.rot90` of a flat square."""
    corner = (0, side - 1, side * side - 1, side * (side - 1))[quarters]
    steps = 1, side, -1, -side
    across, down = steps[quarters], steps[(quarters + 1) & 3]
    for row in range(side):
        for column in range(side):
            out[np.uint64(at + row * side + column)] = square[np.uint64(corner + row * down + column * across)]
