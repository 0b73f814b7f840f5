"""How the whole picture changes from one frame to the next: the camera's movement, and cuts."""

from collections import deque
from typing import NamedTuple

import numpy as np
from PIL import Image

from facesieve.arrays import Array, Bytes, Floats

_THUMBNAIL_SIDE = 64
_FLAT_VARIANCE = 9.0  # Keeps the noise of a blank or black picture from looking like a change.

# A change is 0 between equal pictures, and about 1 between unrelated ones.
_SURE_CUT = 0.6
_LEAST_CUT = 0.1  # A smaller change than `_SURE_CUT` is a cut if it is this large,
_SUDDEN = 4  # and also this many times any in the frames just before.
_RECENT_FRAMES = 8


class Motion(NamedTuple):
    shift: Array  # How far the picture has moved since the previous frame: x and y, in pixels.
    is_cut: bool  # Whether this frame starts a shot.


def thumbnail_of(pixels: Bytes) -> Floats:
    """A tiny gray square of a gray or RGB frame, to give to `MotionEstimator.update`."""
    step = max(min(pixels.shape[:2]) // (4 * _THUMBNAIL_SIDE), 1)
    green = np.atleast_3d(pixels)[::step, ::step, pixels.ndim - 2]
    return np.asarray(Image.fromarray(green).resize((_THUMBNAIL_SIDE,) * 2, Image.Resampling.BILINEAR), np.float32)


class MotionEstimator:
    def __init__(self) -> None:
        self._previous: Floats | None = None
        self._changes: deque[float] = deque(maxlen=_RECENT_FRAMES)

    def update(self, thumbnail: Floats, frame_size: tuple[int, int]) -> Motion:
        previous, self._previous = self._previous, thumbnail
        if previous is None:
            return Motion(np.zeros(2), is_cut=True)
        shifts = np.zeros(2), _phase_correlation(previous, thumbnail)
        change, best = min((_change(previous, thumbnail, shift), index) for index, shift in enumerate(shifts))
        is_sudden = bool(self._changes) and change > max(_LEAST_CUT, _SUDDEN * max(self._changes))
        if change > _SURE_CUT or is_sudden:
            self._changes.clear()
            return Motion(np.zeros(2), is_cut=True)
        self._changes.append(change)
        return Motion(shifts[best] * frame_size / _THUMBNAIL_SIDE, is_cut=False)


def _phase_correlation(before: Floats, after: Floats) -> Array:
    """The x and y by which `after` is `before` moved, in whole pixels."""
    taper = np.outer(*[np.hanning(_THUMBNAIL_SIDE)] * 2)
    first, second = (np.fft.rfft2((picture - picture.mean()) * taper) for picture in (before, after))
    cross_power = second * first.conj()
    response = np.fft.irfft2(cross_power / (np.abs(cross_power) + 1e-6))
    peak = np.array(np.unravel_index(response.argmax(), response.shape))[::-1]
    shift = (peak + _THUMBNAIL_SIDE // 2) % _THUMBNAIL_SIDE - _THUMBNAIL_SIDE // 2
    return shift if np.abs(shift).max() <= _THUMBNAIL_SIDE // 4 else np.zeros(2)  # A small overlap can match by chance.


def _change(before: Floats, after: Floats, shift: Array) -> float:
    """One minus the correlation of the part that both pictures show."""
    x, y = (int(value) for value in shift)
    first, second = (
        picture[max(sign * y, 0) :][: _THUMBNAIL_SIDE - abs(y), max(sign * x, 0) :][:, : _THUMBNAIL_SIDE - abs(x)]
        for picture, sign in ((before, -1), (after, 1))
    )
    covariance = ((first - first.mean()) * (second - second.mean())).mean()
    spread = np.sqrt((first.var() + _FLAT_VARIANCE) * (second.var() + _FLAT_VARIANCE))
    return float(1 - (covariance + _FLAT_VARIANCE) / spread)
