"""Local binary patterns. SNoW needs them, because it weighs each input alone and cannot compare two pixels."""

from dataclasses import dataclass

import numpy as np

from facesieve.arrays import Array, Bytes, Floats
from facesieve.features.base import Features
from facesieve.kernels.compiler import kernel

_SPANS = 1, 2, 3


@dataclass(frozen=True, eq=False)
class WithCensus(Features, kind="with-census"):
    """The features of `source`, followed by a census code (after Froeba and Ernst 2004) for each neighbourhood.

    The window is divided into square blocks of 1, 2 and then 3 pixels, and every 3x3 group of blocks is a
    neighbourhood. Its code has one bit for each of the eight outer blocks, which is set if that block is brighter than
    the mean of all nine. The feature is (code + 0.5) / 256.
    """

    source: Features

    def check(self) -> None:
        self.require_part("source", Features)
        self.require(min(self.shape) >= 3 * _SPANS[-1], "the window is too small")

    @property
    def shape(self) -> tuple[int, int]:
        return self.source.shape

    @property
    def size(self) -> int:
        height, width = self.shape
        return self.source.size + sum((height // span - 2) * (width // span - 2) for span in _SPANS)

    def as_picture(self, values: Array) -> Array | None:
        return self.source.as_picture(values[: self.source.size])

    def _transform(self, patches: Bytes) -> Array:
        out = np.empty((len(patches), self.size), np.float32)
        out[:, : self.source.size] = self.source.transform(patches)
        _census(patches, out, self.source.size)
        return out


@kernel
def _census(patches: Bytes, out: Floats, first: int) -> None:
    count, height, width = patches.shape
    blocks = np.empty((height, width), np.int32)
    for n in range(count):
        at = first
        for span in _SPANS:
            rows, columns = height // span, width // span
            top, left = height % span // 2, width % span // 2
            blocks[:] = 0
            for y in range(rows * span):
                line, sums = patches[n, top + y, left:], blocks[y // span]
                for x in range(columns):
                    for step in range(span):
                        sums[x] += line[x * span + step]
            for y in range(rows - 2):
                above, middle, below = blocks[y], blocks[y + 1], blocks[y + 2]
                for x in range(columns - 2):
                    a, b, c, d, e = above[x], above[x + 1], above[x + 2], middle[x], middle[x + 2]
                    f, g, h = below[x], below[x + 1], below[x + 2]
                    mean = (a + b + c + d + e + f + g + h + middle[x + 1]) // 9
                    code = (a > mean) + 2 * (b > mean) + 4 * (c > mean) + 8 * (d > mean)
                    code += 16 * (e > mean) + 32 * (f > mean) + 64 * (g > mean) + 128 * (h > mean)
                    out[n, at + x] = (code + 0.5) / 256
                at += columns - 2
