"""Aligning objects by their keypoints, so that each part is always at the same position in the window."""

from dataclasses import replace

import numpy as np

from facesieve.arrays import Array
from facesieve.errors import DataError
from facesieve.geometry import centres, from_centres, sizes
from facesieve.training.data.sampling import Samples


def with_keypoints(samples: Samples) -> Samples:
    """The samples whose keypoints are all known."""
    complete = samples[np.flatnonzero(~np.isnan(samples.keypoints).any((1, 2)))]
    if not len(complete) or samples.keypoints.shape[1] < 2:
        raise DataError("this needs boxes with two keypoints or more")
    return complete


def mean_shape(samples: Samples) -> Array:
    """The mean position of each keypoint, (k, 2), in box heights from the box's centre."""
    samples = with_keypoints(samples)
    return ((samples.keypoints - centres(samples.boxes)[:, None]) / sizes(samples.boxes)[:, None, 1:]).mean(0)


def align(samples: Samples, shape: Array, max_error: float = np.inf) -> Samples:
    """Move, scale and rotate each box so that its keypoints best fit `shape`, which is as `mean_shape` gives it.

    A sample is dropped if the root mean square error of its keypoints is still over `max_error` box heights. Among
    faces, that drops those that look far to one side.
    """
    samples = with_keypoints(samples)
    # With points as complex numbers, a rotation and a scale are one factor, and least squares has a closed form.
    points, target = samples.keypoints @ (1, 1j), shape @ (1, 1j)
    spread = target - target.mean()
    factors = points @ spread.conj() / (spread @ spread.conj())
    middles = points.mean(1) - factors * target.mean()
    errors = np.abs((points - middles[:, None]) / factors[:, None] - target)
    extents = sizes(samples.boxes) / sizes(samples.boxes)[:, 1:] * np.abs(factors)[:, None]
    boxes = from_centres(np.column_stack([middles.real, middles.imag]), extents)
    return replace(samples, boxes=boxes, rolls=np.angle(factors))[np.sqrt((errors**2).mean(1)) <= max_error]
