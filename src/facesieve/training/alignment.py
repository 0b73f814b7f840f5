"""Aligning objects by their keypoints, so that a small window sees each part in the same place."""

from dataclasses import replace

import numpy as np

from facesieve.arrays import Array
from facesieve.errors import DataError
from facesieve.geometry import centres, from_centres, sizes
from facesieve.training.data.sampling import Places


def with_keypoints(places: Places) -> Places:
    complete = places[np.flatnonzero(~np.isnan(places.keypoints).any((1, 2)))]
    if not len(complete) or places.keypoints.shape[1] < 2:
        raise DataError("this needs boxes with two keypoints or more")
    return complete


def mean_shape(places: Places) -> Array:
    """The usual (k, 2) place of the keypoints, in box heights from the box's centre."""
    places = with_keypoints(places)
    return ((places.keypoints - centres(places.boxes)[:, None]) / sizes(places.boxes)[:, None, 1:]).mean(0)


def align(places: Places, shape: Array, max_error: float = np.inf) -> Places:
    """Move, scale and turn each box so that its keypoints best fit `shape`, given as by `mean_shape`.

    Places whose keypoints stay more than `max_error` box heights off, at the root mean square, are dropped:
    among faces, those are the ones turned far to the side.
    """
    places = with_keypoints(places)
    points, target = places.keypoints @ (1, 1j), shape @ (1, 1j)
    spread = target - target.mean()
    turns = points @ spread.conj() / (spread @ spread.conj())
    middles = points.mean(1) - turns * target.mean()
    errors = np.abs((points - middles[:, None]) / turns[:, None] - target)
    extents = sizes(places.boxes) / sizes(places.boxes)[:, 1:] * np.abs(turns)[:, None]
    boxes = from_centres(np.column_stack([middles.real, middles.imag]), extents)
    return replace(places, boxes=boxes, rolls=np.angle(turns))[np.sqrt((errors**2).mean(1)) <= max_error]
