"""Random views of boxes, and what a cell network should answer for each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from facesieve.arrays import Array, Ints, Mask
from facesieve.datasets.example import Example
from facesieve.geometry import centres, from_centres, intersections, ious, sizes
from facesieve.training.data.sampling import Samples, by_image

NO_OBJECT = -1

# The target score rises from 0 to 1 over this range of IoUs, so that a tight box outranks a loose one.
SCORED_IOUS = 0.35, 0.75
MIN_IOU = 0.3  # A box with less shows too little of the object to learn its class and its box from.
_MAX_IGNORED_FRACTION = 0.5


@dataclass(frozen=True)
class Overlaps:
    """For each of some boxes, the object that it overlaps most."""

    objects: Ints  # An index, or NO_OBJECT if the box overlaps none by `MIN_IOU`.
    ious: Array
    is_known: Mask  # False for a box that may show an object that is ignored or not labelled.

    @classmethod
    def of(cls, boxes: Samples, objects: Samples, examples: Sequence[Example]) -> "Overlaps":
        nearest, best, is_known = np.full(len(boxes), NO_OBJECT), np.zeros(len(boxes)), np.ones(len(boxes), bool)
        objects_in = dict(by_image(objects.images))
        for image, members in by_image(boxes.images):
            example, own = examples[image], boxes.boxes[members]
            if image in objects_in:
                table = ious(own, objects.boxes[objects_in[image]])
                nearest[members], best[members] = objects_in[image][table.argmax(1)], table.max(1)
            if not example.exhaustive:
                is_known[members] = best[members] >= MIN_IOU / 2
            if example.ignored.any():
                regions = example.boxes[example.ignored]
                is_inside = intersections(own, regions).max(1) >= _MAX_IGNORED_FRACTION * sizes(own).prod(1)
                is_clear = ~is_inside & (ious(own, regions).max(1) < MIN_IOU)
                is_known[members] &= is_clear | (best[members] > 0.5)
        return cls(np.where(best >= MIN_IOU, nearest, NO_OBJECT), best, is_known)

    @property
    def target_scores(self) -> Array:
        return np.interp(self.ious, SCORED_IOUS, (0, 1))


def jittered(boxes: Array, strengths: Array, rng: np.random.Generator) -> Array:
    """Move and resize boxes at random. At a strength of 1, the usual IoU with the original is about 0.45."""
    noise = strengths[:, None] * rng.standard_normal((len(boxes), 5)).clip(-2, 2)
    extents = sizes(boxes) * np.exp(0.25 * noise[:, :1] + 0.18 * noise[:, 1:3])
    return from_centres(centres(boxes) + 0.17 * sizes(boxes) * noise[:, 3:], extents)


def box_targets(views: Samples, is_mirrored: Mask, objects: Samples, mirrored_order: Sequence[int]) -> Array:
    """(n, 4 + 2k) the corrections of the box and the keypoints that turn each view into its object.

    A view is a box that is rotated by its roll about its centre, and then perhaps mirrored.
    """
    points = np.concatenate([centres(objects.boxes)[:, None], objects.keypoints], axis=1)
    offsets = (points - centres(views.boxes)[:, None]) @ (1, 1j) * np.exp(-1j * views.rolls)[:, None]
    offsets = np.stack([offsets.real, offsets.imag], axis=-1) / sizes(views.boxes)[:, None]
    offsets[is_mirrored] = offsets[is_mirrored][:, [0, *(1 + k for k in mirrored_order)]] * (-1, 1)
    log_sizes = np.log(turned_extents(sizes(objects.boxes), views.rolls) / sizes(views.boxes))
    return np.hstack([offsets[:, 0], log_sizes, offsets[:, 1:].reshape(len(views), 2 * len(mirrored_order))])


def turned_extents(extents: Array, rolls: Array) -> Array:
    """The widths and heights of rotated objects, each taken to be the ellipse that fills its box."""
    return np.hypot(extents * np.cos(rolls)[:, None], extents[:, ::-1] * np.sin(rolls)[:, None])
