"""Gradient and Haar features of the equalised window, each scaled to 0..1 (Heisele et al., chapter 2)."""

import functools
from dataclasses import dataclass

import numpy as np

from facesieve.arrays import Array, Bytes
from facesieve.features.base import Features
from facesieve.features.gray import EqualisedGray
from facesieve.features.masks import full_mask


@dataclass(frozen=True, eq=False)
class _Filtered(Features):
    width: int = 19
    height: int = 19

    def check(self) -> None:
        self.require_number("width", 4, 256, whole=True)
        self.require_number("height", 4, 256, whole=True)

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @functools.cached_property
    def size(self) -> int:
        return self._transform(np.zeros((1, *self.shape), np.uint8)).shape[1]

    @functools.cached_property
    def _equaliser(self) -> EqualisedGray:
        return EqualisedGray(full_mask(self.width, self.height))

    def maps(self, images: Array) -> list[Array]:
        """Filter (height, width, n) images, and return the responses of each filter as (rows, columns, n)."""
        raise NotImplementedError

    def _transform(self, patches: Bytes) -> Array:
        # Put the patches on the last axis, because NumPy is fastest when its inner loop is long.
        images = self._equaliser.transform(patches).T.copy().reshape(*self.shape, len(patches))
        features = np.concatenate([m.reshape(m.shape[0] * m.shape[1], -1) for m in self.maps(images)])
        return self._rescale(features).T

    def _rescale(self, features: Array) -> Array:
        """Bring (features, n) into 0..1."""
        return features / np.maximum(features.max(0), 1e-6)


@dataclass(frozen=True, eq=False)
class Gradients(_Filtered, kind="gradients"):
    """The magnitude of the 3x3 Sobel gradient: 289 features for 19x19."""

    def maps(self, images: Array) -> list[Array]:
        across, down = images[:, 2:] - images[:, :-2], images[2:] - images[:-2]
        across = across[:-2] + 2 * across[1:-1] + across[2:]
        down = down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]
        return [np.sqrt(across * across + down * down)]


@dataclass(frozen=True, eq=False)
class HaarWavelets(_Filtered, kind="haar-wavelets"):
    """Vertical, horizontal and diagonal 2x2 and 4x4 wavelets: 1,740 features for 19x19.

    They are magnitudes. With `signed`, they keep their sign, and no response is 0.5.
    """

    signed: bool = False

    def check(self) -> None:
        super().check()
        self.require(isinstance(self.signed, bool), "signed must be true or false")

    def maps(self, images: Array) -> list[Array]:
        maps = []
        for half in (1, 2):
            a, b = images[:-half, :-half], images[:-half, half:]
            c, d = images[half:, :-half], images[half:, half:]
            maps += [a - b + c - d, a + b - c - d, a - b - c + d]
            images = (a + b + c + d) / 4
        return maps if self.signed else list(map(np.abs, maps))

    def _rescale(self, features: Array) -> Array:
        return 0.5 + features / 4 if self.signed else super()._rescale(features)
