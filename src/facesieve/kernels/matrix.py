"""A float32 matrix product on the calling thread. BLAS would start threads of its own."""

import numpy as np

from facesieve.arrays import Array, Floats
from facesieve.kernels.compiler import kernel
from facesieve.kernels.simd import accumulator_count, aligned, load, multiply_add, store

_PANEL_COLUMNS = 16  # The matrix is stored as panels of this many columns, one vector wide.
_CACHED_ROWS = 128  # This many rows of `x` stay in the cache while they meet every panel.


class Multiplier:
    """Computes `x @ matrix + offsets` for one matrix and many `x`. An upper triangular matrix takes half the time."""

    def __init__(self, matrix: Array, offsets: Array) -> None:
        self._rows, self._columns = matrix.shape
        padding = -self._columns % _PANEL_COLUMNS
        panels = np.pad(matrix, ((0, 0), (0, padding))).reshape(self._rows, -1, _PANEL_COLUMNS).transpose(1, 0, 2)
        self._depths = (panels.any(2) * np.arange(1, self._rows + 1)).max(1)  # Below its depth, a panel is all zeros.
        self._panels = aligned(panels.astype(np.float32).ravel())
        self._offsets = np.pad(offsets, (0, padding)).astype(np.float32)

    def __call__(self, x: Floats) -> Floats:
        assert x.shape[1] == self._rows
        out = np.empty((len(x), len(self._offsets)), np.float32)
        _multiply(x, self._panels, self._depths, self._offsets, out)
        return out[:, : self._columns]


@kernel
def _multiply(x: Floats, panels: Floats, depths: Array, offsets: Floats, out: Floats) -> None:
    # The loop is written for eight rows. Where the registers hold fewer sums, LLVM drops those that are never stored.
    tile_rows = accumulator_count()
    last, stride = len(x) - 1, out.shape[1]
    for first in range(0, len(x), _CACHED_ROWS):
        for panel in range(len(depths)):
            column = panel * _PANEL_COLUMNS
            for row in range(first, min(first + _CACHED_ROWS, len(x)), tile_rows):
                a, b, c, d = x[row], x[min(row + 1, last)], x[min(row + 2, last)], x[min(row + 3, last)]
                e, f = x[min(row + 4, last)], x[min(row + 5, last)]
                g, h = x[min(row + 6, last)], x[min(row + 7, last)]
                s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = load(offsets, column, _PANEL_COLUMNS)
                for k in range(depths[panel]):
                    w = load(panels, column * x.shape[1] + k * _PANEL_COLUMNS, _PANEL_COLUMNS)
                    s0, s1 = multiply_add(s0, w, a[k]), multiply_add(s1, w, b[k])
                    s2, s3 = multiply_add(s2, w, c[k]), multiply_add(s3, w, d[k])
                    s4, s5 = multiply_add(s4, w, e[k]), multiply_add(s5, w, f[k])
                    s6, s7 = multiply_add(s6, w, g[k]), multiply_add(s7, w, h[k])
                for index, total in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
                    if index < tile_rows:
                        store(out, min(row + index, last) * stride + column, total)
