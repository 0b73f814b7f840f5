"""Geometry of boxes, which are (n, 4) arrays of x0, y0, x1, y1."""

import numpy as np

from facesieve.arrays import Array


def centres(boxes: Array) -> Array:
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def sizes(boxes: Array) -> Array:
    """Widths and heights, (n, 2)."""
    return boxes[:, 2:] - boxes[:, :2]


def from_centres(middles: Array, extents: Array) -> Array:
    return np.hstack([middles - extents / 2, middles + extents / 2])


def with_aspect(boxes: Array, aspect: float | Array) -> Array:
    """Reshape boxes so that each is `aspect` times as wide as it is tall. Their centres and areas stay the same."""
    heights = np.sqrt(sizes(boxes).prod(1, keepdims=True) / aspect)
    return from_centres(centres(boxes), np.hstack([heights * aspect, heights]))


def from_xywh(boxes: Array) -> Array:
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def intersections(a: Array, b: Array) -> Array:
    """The area of the intersection of each box in `a` with each box in `b`, as (len(a), len(b))."""
    across, down = (
        np.maximum(np.minimum.outer(a[:, i + 2], b[:, i + 2]) - np.maximum.outer(a[:, i], b[:, i]), 0) for i in range(2)
    )
    return across * down


def ious(a: Array, b: Array) -> Array:
    """Intersection over union, (len(a), len(b))."""
    overlaps = intersections(a, b)
    return overlaps / np.maximum(np.add.outer(sizes(a).prod(1), sizes(b).prod(1)) - overlaps, 1e-12)


def turned_points(points: Array, roll: float, before: tuple[int, ...], after: tuple[int, ...]) -> Array:
    """Move (..., 2) points as their image is rotated clockwise about its centre by `roll` radians.

    `before` and `after` are the image's height and width before and after the rotation.
    """
    offsets = (points - np.divide(before[::-1], 2)) @ (1, 1j) * np.exp(1j * roll)
    return np.stack([offsets.real, offsets.imag], axis=-1) + np.divide(after[::-1], 2)


def turned_objects(
    boxes: Array, keypoints: Array, roll: float, before: tuple[int, ...], after: tuple[int, ...]
) -> tuple[Array, Array]:
    """Apply `turned_points` to the keypoints and to the boxes' centres. The boxes keep their width and height."""
    middles = turned_points(centres(boxes), roll, before, after)
    return from_centres(middles, sizes(boxes)), turned_points(keypoints, roll, before, after)
