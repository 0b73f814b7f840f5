"""Searching at any roll (rotation in the image's plane), by searching rotated copies of the image."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image

from facesieve.arrays import Bytes
from facesieve.errors import OptionError
from facesieve.geometry import centres, turned_objects
from facesieve.scan.stage import Candidates

_MAX_CANVAS = 1_000_000_000  # Pixels. Rotating a long, thin image takes a canvas far larger than the image.
_SECTORS, _NEAR_SECTORS = 36, np.arange(-5, 6)  # Rolls count as similar within about 55 degrees.


def search_turned(search: Callable[[Bytes], Candidates], image: Bytes, degrees: float) -> Candidates:
    """Run `search` on the image rotated anticlockwise, and map its candidates back to the original image."""
    if not degrees:
        return search(image)
    shape = image.shape[:2]
    if sum(shape) ** 2 / 2 > _MAX_CANVAS:
        raise OptionError("the image is too long for this model to turn; use rotation='upright'")
    canvas = turn_image(image, degrees)
    found, roll = search(canvas), math.radians(degrees)
    boxes, keypoints = turned_objects(found.boxes, found.keypoints, roll, canvas.shape[:2], shape)
    is_inside = ((centres(boxes) >= 0) & (centres(boxes) <= shape[::-1])).all(1)
    return Candidates.of(boxes, found.scores, keypoints, found.rolls + roll, found.classes)[np.flatnonzero(is_inside)]


def turn_image(image: Bytes, degrees: float, fill: int = 128) -> Bytes:
    """Rotate an image anticlockwise, onto a canvas that is large enough to hold all of it."""
    colour = (fill,) * 3 if image.ndim == 3 else fill
    return np.asarray(Image.fromarray(image).rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor=colour))


@dataclass(frozen=True)
class RollPrior:
    """A sideways object scores lower when the image's other objects are upright.

    The objects in an image mostly have the same orientation, and every extra roll that is searched adds false
    positives. So a roll counts as usual only if it is about upright, or similar to that of a candidate that scores over
    `sure`. A candidate with an unusual roll loses `penalty` times the amount by which its score is under `sure`. If no
    candidate is sure, the whole image may be rotated, and `even` is used in place of `sure`.
    """

    even: float  # The score at which the confidence is one half.
    sure: float
    penalty: float

    def apply(self, found: Candidates) -> Candidates:
        sectors = np.rint(found.rolls / (2 * np.pi) * _SECTORS).astype(int)
        is_sure = found.scores > self.sure
        usual = np.unique(np.append(sectors[is_sure], 0) % _SECTORS)
        is_unusual = ~np.isin(sectors % _SECTORS, np.add.outer(usual, _NEAR_SECTORS) % _SECTORS)
        shortfalls = np.maximum((self.sure if is_sure.any() else self.even) - found.scores, 0)
        return found.with_scores(found.scores - self.penalty * is_unusual * shortfalls)
