"""Linear combinations of other features: what PCA and ILC produce."""

import functools
from dataclasses import dataclass

import numpy as np

from facesieve.arrays import Array, Bytes, Floats
from facesieve.features.base import Features
from facesieve.kernels.matrix import Multiplier


@dataclass(frozen=True, eq=False)
class Projection(Features, kind="projection"):
    source: Features
    matrix: Floats  # (source.size, size)
    offsets: Floats  # (size,)

    def check(self) -> None:
        self.require_part("source", Features)
        self.require_array("matrix", np.float32, (self.source.size, None), 1e6)
        self.require_array("offsets", np.float32, (self.size,), 1e6)

    @property
    def shape(self) -> tuple[int, int]:
        return self.source.shape

    @property
    def size(self) -> int:
        return self.matrix.shape[1]

    @functools.cached_property
    def _multiply(self) -> Multiplier:
        return Multiplier(self.matrix, self.offsets)

    def _transform(self, patches: Bytes) -> Array:
        return self._multiply(self.source.transform(patches))
