"""Running a `Program`, a network compiled to flat tables, on 7-bit activations and 8-bit weights."""

import functools
import math
from typing import NamedTuple

import numpy as np

from facesieve.arrays import Array, Bytes, Floats, Record
from facesieve.kernels.compiler import inlined, kernel
from facesieve.kernels.simd import LANES, convert, load, maximum, minimum, store
from facesieve.kernels.tile import BLOCK_CHANNELS, TILE_PIXELS, multiply_tile
from facesieve.kernels.workers import Workers
from facesieve.nn.graph import NONE, Program
from facesieve.nn.inputs import TOP

_PRODUCTS_PER_TASK = 60_000_000  # With fewer, handing work to another thread costs more than it saves.
_WIDEST_TILE = 48


class Workspace(NamedTuple):
    """The memory for one batch. The caller writes the input, without gaps, at the start of `activations`."""

    maps: Array  # See `graph.MAP`.
    activations: Bytes
    outputs: Floats  # The maps of the output layers.


def workspace(program: Program, images: int, rows: int, columns: int) -> Workspace:
    maps = program.maps.copy()
    byte_count, float_count = place_maps(program.steps, maps, images, rows, columns)
    return Workspace(maps, np.empty(byte_count, np.uint8), np.empty(float_count, np.float32))


def forward_on_threads(program: Program, space: Workspace, workers: Workers) -> None:
    """`forward` for one image. The threads divide each layer's rows among them."""
    if workers.threads == 1:
        forward(program, space, 1)
        return
    for index, step in enumerate(program.steps):
        source, target = space.maps[step["source"]], space.maps[index + 1]
        products_per_row = target["columns"] * target["channels"] * step["rows"] * step["columns"] * source["channels"]
        _clear_border(target, space.activations, 1)
        work = functools.partial(_convolve, program, space, index)
        workers.divide(work, int(target["rows"]), math.ceil(_PRODUCTS_PER_TASK / products_per_row))


@kernel
def forward(program: Program, space: Workspace, images: int) -> None:
    for index in range(len(program.steps)):
        target = space.maps[index + 1]
        _clear_border(target, space.activations, images)
        _convolve(program, space, index, min(images, 0), images * target.rows)


@kernel
def place_maps(steps: Array, maps: Array, images: int, rows: int, columns: int) -> tuple[int, int]:
    """Fill in each feature map's size and its offset in the workspace. Returns the numbers of bytes and floats needed.

    Both are zero if the input size makes a map empty, or gives a shortcut the wrong size.
    """
    maps[0].rows, maps[0].columns = rows, columns
    for index, step in enumerate(steps):
        source, target = maps[step.source], maps[index + 1]
        target.rows = (source.rows + 2 * step.padding - step.rows) // step.stride + 1
        target.columns = (source.columns + 2 * step.padding - step.columns) // step.stride + 1
        if target.rows < 1 or target.columns < 1:
            return 0, 0
        if step.shortcut != NONE:
            shortcut, shift = maps[step.shortcut], step.shortcut_shift
            if shortcut.rows != (target.rows + shift) >> shift or shortcut.columns != (target.columns + shift) >> shift:
                return 0, 0

    byte_count = float_count = 0
    for each in maps:
        each.row_size = (each.columns + 2 * each.border) * each.channels
        each.image_size = (each.rows + 2 * each.border) * each.row_size
        if each.buffer == NONE:
            each.start = float_count
            float_count += images * each.image_size
    for buffer in range(len(maps)):
        largest = 0
        for each in maps:
            if each.buffer == buffer:
                each.start = byte_count + each.border * (each.row_size + each.channels)
                largest = max(largest, images * each.image_size + 2 * LANES)
        byte_count += largest // LANES * LANES
    return byte_count, float_count


@kernel
def _clear_border(target: Record, activations: Bytes, images: int) -> None:
    """Zero the padding around a feature map.

    One row's right padding and the next row's left padding are adjacent in memory, so one slice clears both. Likewise
    the top padding adjoins the first row's left padding, and the bottom padding adjoins the last row's right padding.
    """
    side = target.border * target.channels
    if not side:
        return
    edge = target.border * target.row_size + side
    for image in range(images):
        first = target.start + image * target.image_size
        activations[first - edge : first] = 0
        for row in range(1, target.rows):
            activations[first + row * target.row_size - 2 * side : first + row * target.row_size] = 0
        end = first + target.rows * target.row_size - 2 * side
        activations[end : end + edge] = 0


@kernel
def _convolve(program: Program, space: Workspace, index: int, start: int, stop: int) -> None:
    """Compute rows `start` to `stop` of one layer's output. Row numbers run on from one image to the next."""
    step, activations = program.steps[index], space.activations
    source, target, shortcut = space.maps[step.source], space.maps[index + 1], space.maps[max(step.shortcut, 0)]
    quads, shift = step.columns * source.channels // 4, step.shortcut_shift
    corners, targets, shortcuts = (
        np.empty(TILE_PIXELS, np.int64),
        np.empty(TILE_PIXELS, np.int64),
        np.empty(TILE_PIXELS, np.int64),
    )
    sums = np.empty(TILE_PIXELS * _WIDEST_TILE + BLOCK_CHANNELS, np.int32)
    sums = sums[(-np.int64(sums.ctypes.data) & (LANES - 1)) >> 2 :]  # On a cache line.
    image, y, x = start // target.rows, start % target.rows, 0
    waiting = (stop - start) * target.columns
    while waiting > 0:
        # A tile is the next `TILE_PIXELS` output pixels, computed together. It can span rows and images.
        # The last tile is filled up by repeating its last pixel.
        for pixel in range(TILE_PIXELS):
            corners[pixel] = _place(source, image, y * step.stride - step.padding, x * step.stride - step.padding)
            targets[pixel] = _place(target, image, y, x)
            shortcuts[pixel] = _place(shortcut, image, y >> shift, x >> shift)
            waiting -= 1
            x += waiting > 0
            if x == target.columns:
                x, y = 0, y + 1
                if y == target.rows:
                    y, image = 0, image + 1

        for first in range(0, target.channels, step.tile_channels):
            first_weight = step.first_weight + first * step.rows * quads * 4
            weights, runs = program.weights[first_weight:], program.runs[first_weight // LANES :]
            if step.tile_channels == 48:
                multiply_tile(activations, corners, step.rows, quads, source.row_size, weights, runs, sums, 3)
            elif step.tile_channels == 32:
                multiply_tile(activations, corners, step.rows, quads, source.row_size, weights, runs, sums, 2)
            else:
                multiply_tile(activations, corners, step.rows, quads, source.row_size, weights, runs, sums, 1)

            for block in range(0, step.tile_channels, BLOCK_CHANNELS):
                channel = first + block
                biases = load(program.biases, step.first_channel + channel, BLOCK_CHANNELS)
                scales = load(program.scales, step.first_channel + channel, BLOCK_CHANNELS)
                shortcut_scales = load(program.shortcut_scales, step.first_channel + channel, BLOCK_CHANNELS)
                has_shortcut, is_output, width = step.shortcut != NONE, target.buffer == NONE, step.tile_channels
                for pixel in range(TILE_PIXELS):
                    values = convert(load(sums, pixel * width + block, BLOCK_CHANNELS) + biases, np.float32) * scales
                    if has_shortcut:
                        added = convert(load(activations, shortcuts[pixel] + channel, BLOCK_CHANNELS), np.int32)
                        values = values + convert(added, np.float32) * shortcut_scales
                    if is_output:
                        store(space.outputs, targets[pixel] + channel, values)
                    else:
                        rounded = convert(minimum(maximum(values + 0.5, 0), TOP), np.int32)
                        store(activations, targets[pixel] + channel, convert(rounded, np.uint8))


@inlined
def _place(a_map: Record, image: int, y: int, x: int) -> int:
    return a_map.start + image * a_map.image_size + y * a_map.row_size + x * a_map.channels
