"""Aligning faces for recognition, so that each landmark is at nearly the same place in every crop."""

import numpy as np

from facesieve.arrays import Array
from facesieve.editing.frames import Frame, Size
from facesieve.errors import OptionError

ARCFACE_SIZE = 112
ARCFACE_LANDMARKS = "left_eye", "right_eye", "nose", "left_mouth", "right_mouth"
ARCFACE_POINTS = np.array(
    [[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]]
)
"""Where those landmarks belong in a crop of 112x112 pixels (Deng et al., "ArcFace", 2019)."""

_NARROW_SIZE = 96, 112  # Older recognisers take the same crop without 8 columns on each side.


def arcface_frame(landmarks: Array, output_size: Size) -> Frame:
    """The frame that brings (5, 2) landmarks closest to ArcFace's points, which are scaled to suit `output_size`."""
    if not np.isfinite(landmarks).all():
        raise OptionError("a face cannot be aligned, because some of its landmarks are not finite")
    scale = np.divide(output_size, _NARROW_SIZE).min()
    targets = (ARCFACE_POINTS - ARCFACE_SIZE / 2) * scale + np.divide(output_size, 2)
    return Frame.from_transform(estimate_similarity(landmarks, targets), output_size)


def estimate_similarity(points: Array, targets: Array) -> Array:
    """The 2x3 matrix of the rotation, scale and shift that map (k, 2) points to targets with least squared error."""
    # With points as complex numbers, a rotation and a scale are one factor, and least squares has a closed form.
    source, target = points @ (1, 1j), targets @ (1, 1j)
    spread = source - source.mean()
    if abs(covariance := np.vdot(spread, target)) < 1e-6:
        raise OptionError("a face cannot be aligned, because its landmarks are all at one point")
    factor = covariance / np.vdot(spread, spread)
    shift = target.mean() - factor * source.mean()
    return np.array([[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag]])
