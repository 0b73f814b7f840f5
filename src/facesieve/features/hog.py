"""Histograms of oriented gradients (Dalal and Triggs 2005), which generalise from a handful of examples."""

import functools
from dataclasses import dataclass

import numpy as np

from facesieve.arrays import Array, Bytes, Floats
from facesieve.features.base import Features
from facesieve.kernels.compiler import kernel
from facesieve.kernels.simd import load, minimum, multiply_add, square_root, store

_BINS = 16  # Signed directions: one vector of floats.
_PER_CELL = _BINS + _BINS // 2 + 2
_LARGEST = 255  # Of a pixel, and so of a difference.
_CLIP = 0.6


@dataclass(frozen=True, eq=False)
class OrientedGradients(Features, kind="oriented-gradients"):
    """For each cell of a patch: 16 signed directions, 8 unsigned ones, its amount of gradient, and its gray.

    Gradients are shared between neighbouring directions and cells. A cell's histogram is divided by the
    gradient around it, clipped, and square-rooted.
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
    """For each gradient, one of 256 directions; for each direction, its share of every bin."""
    down, across = np.indices((2 * _LARGEST + 1,) * 2) - _LARGEST
    directions = np.rint(np.arctan2(down, across) / (2 * np.pi) * 256).astype(int) % 256
    apart = (np.arange(256)[:, None] * _BINS / 256 - np.arange(_BINS) + _BINS / 2) % _BINS - _BINS / 2
    return directions.astype(np.uint8), np.maximum(1 - np.abs(apart) / 1.5, 0).astype(np.float32)


@kernel
def _describe(patches: Bytes, cell: int, directions: Bytes, shares: Floats, out: Floats) -> None:
    count, height, width = patches.shape
    rows, columns = out.shape[1], out.shape[2]
    # A border of cells takes what falls off the edge.
    histograms = np.empty((rows + 2, columns + 2, _BINS), np.float32)
    line, totals = np.empty((columns + 2, _BINS), np.float32), np.empty((rows + 2, columns + 2), np.float32)
    zero = load(shares, 0, _BINS) * 0
    for n in range(count):
        patch = patches[n]
        for i in range(totals.size):
            store(histograms, i * _BINS, zero)
        for y in range(height):
            above, here, below = patch[max(y - 1, 0)], patch[y], patch[min(y + 1, height - 1)]
            carried = zero
            for column in range(columns + 1):
                near, far, first = carried, zero, column * cell - cell // 2
                for x in range(max(first, 0), min(first + cell, width)):
                    across = np.int64(here[min(x + 1, width - 1)]) - np.int64(here[max(x - 1, 0)])
                    down = np.int64(below[x]) - np.int64(above[x])
                    vote = load(shares, _BINS * np.int64(directions[down + _LARGEST, across + _LARGEST]), _BINS)
                    strength = np.sqrt(np.float32(across * across + down * down))
                    onward = strength * np.float32(x - first + 0.5) / np.float32(cell)
                    near, far = multiply_add(near, vote, strength - onward), multiply_add(far, vote, onward)
                store(line, column * _BINS, near)
                carried = far
            upper, downward = (y + cell // 2) // cell, ((y + cell // 2) % cell + 0.5) / cell
            for column in range(1, columns + 1):
                for row, share in ((upper, 1 - downward), (upper + 1, downward)):
                    at = (row * (columns + 2) + column) * _BINS
                    store(
                        histograms,
                        at,
                        multiply_add(load(histograms, at, _BINS), load(line, column * _BINS, _BINS), share),
                    )
        for row in range(1, rows + 1):
            for column in range(1, columns + 1):
                amount = np.float32(0)
                for i in range(_BINS):
                    amount += histograms[row, column, i]
                totals[row, column] = amount
        for row in range(rows):
            for column in range(columns):
                around = gray = 0.0
                for y in range(row, row + 3):
                    for x in range(column, column + 3):
                        around += totals[min(max(y, 1), rows), min(max(x, 1), columns)]
                for y in range(row * cell, row * cell + cell):
                    for x in range(column * cell, column * cell + cell):
                        gray += patch[y, x]
                gain = 27 / (around + 27 * cell * cell)
                source = ((row + 1) * (columns + 2) + column + 1) * _BINS
                target = ((n * rows + row) * columns + column) * _PER_CELL
                store(out, target, square_root(minimum(load(histograms, source, _BINS) * gain, _CLIP)))
                unsigned = load(histograms, source, 8) + load(histograms, source + 8, 8)
                store(out, target + _BINS, square_root(minimum(unsigned * gain, _CLIP)))
                # Normalising hides contrast and shade, which for some objects are the best signs.
                out[n, row, column, _PER_CELL - 2] = 0.2 * np.sqrt(totals[row + 1, column + 1]) / cell
                out[n, row, column, _PER_CELL - 1] = gray / (cell * cell * 48)
