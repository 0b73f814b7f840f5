"""The interface of the features of a window."""

import numpy as np

from facesieve.arrays import Array, Bytes, Floats
from facesieve.errors import OptionError
from facesieve.model.parts import Part


class Features(Part):
    @property
    def shape(self) -> tuple[int, int]:
        """The height and width of a patch."""
        raise NotImplementedError

    @property
    def size(self) -> int:
        """The number of features."""
        raise NotImplementedError

    def transform(self, patches: Array) -> Floats:
        """(n, size) features of (n, height, width) uint8 patches."""
        if patches.dtype != np.uint8 or patches.shape[1:] != self.shape:
            expected = f"uint8 patches of shape (n, {self.shape[0]}, {self.shape[1]})"
            raise OptionError(f"expected {expected}, not {patches.dtype} {patches.shape}")
        return np.ascontiguousarray(self._transform(np.require(patches, requirements=["C", "W"])), np.float32)

    def as_picture(self, values: Array) -> Array | None:
        """Arrange one value for each feature as an image of the window, with NaN for unused pixels.

        Returns None if the features do not correspond to pixels.
        """
        return None

    def _transform(self, patches: Bytes) -> Array:
        raise NotImplementedError
