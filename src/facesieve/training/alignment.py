"""Aligning objects by their keypoints, so that a small window sees each part in the same place."""

from dataclasses import replace

import numpy as np

from facesieve.arrays import Array
from facesieve.errors import DataError
from facesieve.geometry import centres, from_centres, sizes
from facesieve.training.data.sampling import Samples


def with_keypoints(samples: Samples) -> Samples:
    complete = samples[np.flatnonzero(~np.isnan(samples.keypoints).any((1, 2)))]
    if not len(complete) or samples.keypoints.shape[1] < 2:
        raise DataError("this needs boxes with two keypoints or more")
    return complete


def mean_shape(samples: Samples) -> Array:
    """The usual (k, 2) place of the keypoints, in box heights from the box's centre."""
    samples = with_keypoints(samples)
    return ((samples.keypoints - centres(samples.boxes)[:, None]) / sizes(samples.boxes)[:, None, 1:]).mean(0)


def align(samples: Samples, shape: Array, max_error: float = np.inf) -> Samples:
    """Move, scale and turn each box so that its keypoints best fit `shape`, given as by `mean_shape`.

    Places whose keypoints stay more than `max_error` box heights off, at the root mean square, are dropped:
    among faces, those are the ones turned far to the side.
    """
    samples = with_keypoints(samples)
    points, target = samples.keypoints @ (1, 1j), shape @ (1, 1j)
    spread = target - target.mean()
    turns = points @ spread.conj() / (spread @ spread.conj())
    middles = points.mean(1) - turns * target.mean()
    errors = np.abs((points - middles[:, None]) / turns[:, None] - target)
    extents = sizes(samples.boxes) / sizes(samples.boxes)[:, 1:] * np.abs(turns)[:, None]
    boxes = from_centres(np.column_stack([middles.real, middles.imag]), extents)
    return replace(samples, boxes=boxes, rolls=np.angle(turns))[np.sqrt((errors**2).mean(1)) <= max_error]
