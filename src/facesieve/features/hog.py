"""Histograms of oriented gradients (Dalal and Triggs 2005), which generalise from a handful of examples."""

import functools
from dataclasses import dataclass

import numpy as np

from facesieve.arrays import Array, Bytes, Floats
from facesieve.features.base import Features
from facesieve.kernels.compiler import kernel
from facesieve.kernels.simd import load, maximum, minimum, multiply_add, square_root, store

_BINS = 16  # Signed directions. They fill exactly one vector of floats.
_PER_CELL = _BINS + _BINS // 2 + 2
_LARGEST = 255  # The largest pixel value, and so the largest difference between two.
_CLIP = 0.6


@dataclass(frozen=True, eq=False)
class OrientedGradients(Features, kind="oriented-gradients"):
    """For each cell: 16 signed directions, 8 unsigned ones, the total gradient, and the relative brightness.

    Each gradient votes for the neighbouring directions and cells, with linear interpolation. A cell's histogram is
    divided by the total gradient in the 3x3 cells around it, then clipped and square-rooted.
    """

    columns: int
    rows: int
    cell: int = 4

    def check(self) -> None:
        self.require_number("columns", 1, 64, whole=True)
        self.require_number("rows", 1, 64, whole=True)
        self.require_number("cell", 2, 16, whole=True)
        self.require(self.cell % 2 == 0, "cell must be even")

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows * self.cell, self.columns * self.cell

    @property
    def size(self) -> int:
        return self.rows * self.columns * _PER_CELL

    def _transform(self, patches: Bytes) -> Array:
        out = np.empty((len(patches), self.rows, self.columns, _PER_CELL), np.float32)
        _describe(patches, self.cell, *_tables(), out)
        return out.reshape(len(patches), self.size)


@functools.cache
def _tables() -> tuple[Bytes, Floats]:
    """Two lookup tables: from a gradient to one of 256 directions, and from a direction to its weight in each bin."""
    down, across = np.indices((2 * _LARGEST + 1,) * 2) - _LARGEST
    directions = np.rint(np.arctan2(down, across) / (2 * np.pi) * 256).astype(int) % 256
    apart = (np.arange(256)[:, None] * _BINS / 256 - np.arange(_BINS) + _BINS / 2) % _BINS - _BINS / 2
    return directions.astype(np.uint8).ravel(), np.maximum(1 - np.abs(apart) / 1.5, 0).astype(np.float32)


@kernel
def _describe(patches: Bytes, cell: int, directions: Bytes, bin_weights: Floats, out: Floats) -> None:
    # An extra border of cells receives the votes that fall outside the patch.
    histograms = np.empty((out.shape[1] + 2, out.shape[2] + 2, _BINS), np.float32)
    for n in range(len(patches)):
        _fill_histograms(patches[n], cell, directions, bin_weights, histograms)
        _normalise(patches[n], cell, histograms, out[n])


@kernel
def _fill_histograms(patch: Bytes, cell: int, directions: Bytes, bin_weights: Floats, histograms: Floats) -> None:
    (height, width), columns, half = patch.shape, histograms.shape[1] - 2, cell // 2
    # Pad each row with half a cell of zero gradient, so that it divides into whole runs between cell centres.
    magnitudes, gradients = np.zeros(width + cell, np.float32), np.zeros(width + cell, np.uint32)
    inner_magnitudes, inner_gradients = magnitudes[half:], gradients[half:]
    line = np.empty(width + 2, np.uint8)
    onward = (np.arange(cell, dtype=np.float32) + np.float32(0.5)) / np.float32(cell)
    histograms[:] = 0
    zero = load(histograms, 0, _BINS)
    for y in range(height):
        above, here, below = patch[max(y - 1, 0)], patch[y], patch[min(y + 1, height - 1)]
        line[0], line[-1] = here[0], here[-1]
        for x in range(width):
            line[x + 1] = here[x]
        for x in range(width):
            across, down = np.int32(line[x + 2]) - np.int32(line[x]), np.int32(below[x]) - np.int32(above[x])
            inner_magnitudes[x] = np.sqrt(np.float32(np.int32(across * across + down * down)))
            inner_gradients[x] = (down + _LARGEST) * (2 * _LARGEST + 1) + across + _LARGEST
        upper, downward = (y + half) // cell * (columns + 2), onward[(y + half) % cell]
        carried = zero
        for column in range(columns + 1):
            whole = far = zero
            for step in range(cell):
                at = np.uint64(column * cell + step)
                vote = load(bin_weights, _BINS * np.int64(directions[gradients[at]]), _BINS) * magnitudes[at]
                whole, far = whole + vote, multiply_add(far, vote, onward[step])
            total, carried = carried + whole - far, far
            first, second = (upper + column) * _BINS, (upper + columns + 2 + column) * _BINS
            store(histograms, first, multiply_add(load(histograms, first, _BINS), total, np.float32(1) - downward))
            store(histograms, second, multiply_add(load(histograms, second, _BINS), total, downward))


@kernel
def _normalise(patch: Bytes, cell: int, histograms: Floats, out: Floats) -> None:
    rows, columns, _ = out.shape
    totals, sums = np.zeros((rows, columns), np.float32), np.zeros((rows, patch.shape[1]), np.int32)
    for y in range(len(patch)):
        line, pixels = sums[y // cell], patch[y]
        for x in range(len(line)):
            line[x] += pixels[x]
    for i in range(_BINS):
        for row in range(rows):
            for column in range(columns):
                totals[row, column] += histograms[row + 1, column + 1, i]
    mean = sums.sum() / patch.size
    for row in range(rows):
        above, here, below = totals[max(row - 1, 0)], totals[row], totals[min(row + 1, rows - 1)]
        for column in range(columns):
            around = gray = 0.0
            for x in (max(column - 1, 0), column, min(column + 1, columns - 1)):
                around += above[x] + here[x] + below[x]
            for step in range(cell):
                gray += sums[row, column * cell + step]
            gain = 27 / (around + 27 * cell * cell)
            source, target = ((row + 1) * (columns + 2) + column + 1) * _BINS, (row * columns + column) * _PER_CELL
            signed = maximum(load(histograms, source, _BINS), 0)
            unsigned = maximum(load(histograms, source, 8) + load(histograms, source + 8, 8), 0)
            store(out, target, square_root(minimum(signed * gain, _CLIP)))
            store(out, target + _BINS, square_root(minimum(unsigned * gain, _CLIP)))
            # Normalising removes contrast and brightness, which are the best cues for some objects, so add them back.
            # Clip them, or a glare brighter than anything in training could outweigh the shape.
            out[row, column, _PER_CELL - 2] = min(0.2 * np.sqrt(max(here[column], 0)) / cell, 1)
            out[row, column, _PER_CELL - 1] = min(max((gray / (cell * cell) - mean) / 64, -0.8), 0.8)
