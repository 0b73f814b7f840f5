"""Normalised gray values, from 0 to 1."""

import functools
from dataclasses import dataclass

import numpy as np

from facesieve.arrays import Array, Bytes, Floats, Mask
from facesieve.features.base import Features
from facesieve.kernels.compiler import kernel

_BINS = 2048  # Enough for every residual, since a fitted plane stays within a few times the range of the pixels.
_LOGISTIC_STEPS = 512  # Entries of the logistic table for each unit of its argument.
_LOGISTIC_LIMIT = 16 * _LOGISTIC_STEPS


@dataclass(frozen=True, eq=False)
class _Masked(Features):
    mask: Mask  # (height, width)

    def check(self) -> None:
        self.require_array("mask", np.bool_, (None, None))
        self.require(self.mask.any() and max(self.mask.shape) <= 256, "the mask is empty or too large")

    @property
    def shape(self) -> tuple[int, int]:
        return self.mask.shape[0], self.mask.shape[1]

    def as_picture(self, values: Array) -> Array:
        picture = np.full(self.mask.shape, np.nan)
        picture[self.mask] = values if len(values) == len(self._inside) else values[self._inside]
        return picture

    @functools.cached_property
    def _inside(self) -> Array:
        return np.flatnonzero(self.mask).astype(np.uint32)


@dataclass(frozen=True, eq=False)
class EqualisedGray(_Masked, kind="equalised-gray"):
    """The pixels inside the mask, histogram-equalised (Sung 1996).

    With `plane`, the best-fitting plane of brightness is subtracted first, which removes smooth shading. A feature is
    the fraction of the pixels that are darker, plus half the fraction that are equal.
    """

    plane: bool = True

    @property
    def size(self) -> int:
        return len(self._inside)

    @functools.cached_property
    def _plane_fit(self) -> tuple[Array, Array]:
        """The pixels' coordinates, and the weights that give the plane's slopes in units of 2^-24."""
        coordinates = np.array(np.nonzero(self.mask), np.int32)
        weights = np.linalg.pinv((coordinates - coordinates.mean(1, keepdims=True)).T) * (self.plane is True)
        return np.ascontiguousarray(coordinates), np.ascontiguousarray(np.rint(weights * 2**24), np.int32)

    def _transform(self, patches: Bytes) -> Array:
        out = np.empty((len(patches), self.size), np.float32)
        _equalise(patches.reshape(len(patches), self.mask.size), self._inside, *self._plane_fit, out)
        return out


@dataclass(frozen=True, eq=False)
class LogisticGray(_Masked, kind="logistic-gray"):
    """1 / (1 + exp(-pi * gain * (x - mean) / (sqrt(3) * deviation))) for every pixel (Movellan 1995).

    The mean and the deviation are taken inside the mask, and the pixels outside it are 0.
    """

    gain: float = 0.8

    def check(self) -> None:
        super().check()
        self.require_number("gain", 0, 100)

    @property
    def size(self) -> int:
        return self.mask.size

    def _transform(self, patches: Bytes) -> Array:
        out = np.zeros((len(patches), self.size), np.float32)
        slope = _LOGISTIC_STEPS * np.pi * self.gain / np.sqrt(3)
        _logistic(patches.reshape(out.shape), self._inside, slope, _logistic_table(), out)
        return out


@functools.cache
def _logistic_table() -> Floats:
    arguments = np.arange(-_LOGISTIC_LIMIT, _LOGISTIC_LIMIT + 1) / _LOGISTIC_STEPS
    return (1 / (1 + np.exp(-arguments))).astype(np.float32)


@kernel
def _equalise(patches: Bytes, inside: Array, coordinates: Array, weights: Array, out: Floats) -> None:
    size = len(inside)
    values, counts = np.empty(size, np.int32), np.zeros(_BINS, np.int32)
    fractions = np.empty(_BINS, np.float32)
    rows, columns, row_weights, column_weights = coordinates[0], coordinates[1], weights[0], weights[1]
    half_fraction = np.float32(0.5 / size)
    for n in range(len(patches)):
        patch, features = patches[n], out[n]
        for i in range(size):
            values[i] = patch[inside[i]]

        # 1. Fit the plane and subtract it, in fixed point with 12 fractional bits.
        down = across = 0
        for i in range(size):
            down += values[i] * row_weights[i]
            across += values[i] * column_weights[i]
        down, across = down >> 12, across >> 12
        middle = down * rows[size // 2] + across * columns[size // 2] + (_BINS // 2 << 12) + 2048
        low, high = np.int32(_BINS), np.int32(0)
        for i in range(size):
            residual = np.int32(values[i] + (np.int32(middle - down * rows[i] - across * columns[i]) >> 12))
            values[i] = min(max(residual, np.int32(0)), np.int32(_BINS - 1))
            low, high = min(low, values[i]), max(high, values[i])

        # 2. Map each value to its rank in the histogram.
        for i in range(size):
            counts[np.uint32(values[i])] += 1
        darker = 0
        for value in range(low, high + 1):
            equal = counts[np.uint32(value)]
            fractions[np.uint32(value)] = np.float32(2 * darker + equal) * half_fraction
            counts[np.uint32(value)] = 0
            darker += equal
        for i in range(size):
            features[i] = fractions[np.uint32(values[i])]


@kernel
def _logistic(patches: Bytes, inside: Array, slope: float, table: Floats, out: Floats) -> None:
    size = len(inside)
    values = np.empty(size, np.int32)
    for n in range(len(patches)):
        patch, features = patches[n], out[n]
        for i in range(size):
            values[i] = patch[inside[i]]
        total = squares = 0
        for i in range(size):
            total += values[i]
            squares += values[i] * values[i]
        gain = np.float32(slope * size / np.sqrt(max(size * squares - total * total, 1)))
        mean = np.float32(total / size)
        for i in range(size):
            step = (np.float32(values[i]) - mean) * gain + np.float32(_LOGISTIC_LIMIT + 0.5)
            values[i] = min(max(step, np.float32(0)), np.float32(2 * _LOGISTIC_LIMIT))
        for i in range(size):
            features[inside[i]] = table[np.uint32(values[i])]
