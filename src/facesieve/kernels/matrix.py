"""A float32 matrix product on the calling thread. BLAS would start threads of its own."""

import numpy as np

from facesieve.arrays import Array, Floats
from facesieve.kernels.compiler import kernel
from facesieve.kernels.simd import aligned, load, multiply_add, store

_COLUMNS = 16


class Multiplier:
    """`x @ matrix + offsets`, for many `x`. A triangular matrix takes half the time."""

    def __init__(self, matrix: Array, offsets: Array) -> None:
        self._rows, self._columns = matrix.shape
        padding = -self._columns % _COLUMNS
        panels = np.pad(matrix, ((0, 0), (0, padding))).reshape(self._rows, -1, _COLUMNS).transpose(1, 0, 2)
        self._depths = (panels.any(2) * np.arange(1, self._rows + 1)).max(1)
        self._panels = aligned(panels.astype(np.float32).ravel())
        self._offsets = np.pad(offsets, (0, padding)).astype(np.float32)

    def __call__(self, x: Floats) -> Floats:
        assert x.shape[1] == self._rows
        out = np.empty((len(x), len(self._offsets)), np.float32)
        _multiply(x, self._panels, self._depths, self._offsets, out)
        return out[:, : self._columns]


@kernel
def _multiply(x: Floats, panels: Floats, depths: Array, offsets: Floats, out: Floats) -> None:
    last, stride = len(x) - 1, out.shape[1]
    for first in range(0, len(x), 128):  # These rows stay in the cache while all panels pass.
        for panel in range(len(depths)):
            column = panel * _COLUMNS
            for row in range(first, min(first + 128, len(x)), 8):
                a, b, c, d = x[row], x[min(row + 1, last)], x[min(row + 2, last)], x[min(row + 3, last)]
                e, f = x[min(row + 4, last)], x[min(row + 5, last)]
                g, h = x[min(row + 6, last)], x[min(row + 7, last)]
                s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = load(offsets, column, _COLUMNS)
                for k in range(depths[panel]):
                    w = load(panels, column * x.shape[1] + k * _COLUMNS, _COLUMNS)
                    s0, s1 = multiply_add(s0, w, a[k]), multiply_add(s1, w, b[k])
                    s2, s3 = multiply_add(s2, w, c[k]), multiply_add(s3, w, d[k])
                    s4, s5 = multiply_add(s4, w, e[k]), multiply_add(s5, w, f[k])
                    s6, s7 = multiply_add(s6, w, g[k]), multiply_add(s7, w, h[k])
                to = row
                for total in (s0, s1, s2, s3, s4, s5, s6, s7):
                    store(out, min(to, last) * stride + column, total)
                    to += 1
