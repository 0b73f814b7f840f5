"""Searching at any roll (rotation in the image's plane), by searching rotated copies of the image."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image

from facesieve.arrays import Bytes
from facesieve.errors import OptionError
from facesieve.geometry import centres, turned_objects
from facesieve.nn.inputs import COLOUR_CHANNELS
from facesieve.scan.pyramid import as_flat_colour
from facesieve.scan.resample import Canvas, Raster, resample_turned
from facesieve.scan.stage import Candidates

_MAX_CANVAS = 1_000_000_000  # Pixels. Rotating a long, thin image takes a canvas far larger than the image.
_TILE = 128  # The sampler reaches only a few hundred pixels from the centre of its view.
_SECTORS, _NEAR_SECTORS = 36, np.arange(-5, 6)  # Rolls count as similar within about 55 degrees.


def search_turned(search: Callable[[Bytes], Candidates], image: Bytes, degrees: float) -> Candidates:
    """Run `search` on the image rotated anticlockwise, and map its candidates back to the original image."""
    if not degrees:
        return search(image)
    shape = image.shape[:2]
    if sum(shape) ** 2 / 2 > _MAX_CANVAS:
        raise OptionError("the image is too long for this model to turn; use rotation='upright'")
    canvas = turn_image(image, degrees) if image.ndim == 2 else turn_colour_quickly(image, degrees)
    found, roll = search(canvas), math.radians(degrees)
    boxes, keypoints = turned_objects(found.boxes, found.keypoints, roll, canvas.shape[:2], shape)
    is_inside = ((centres(boxes) >= 0) & (centres(boxes) <= shape[::-1])).all(1)
    return Candidates.of(boxes, found.scores, keypoints, found.rolls + roll, found.classes)[np.flatnonzero(is_inside)]


def turn_image(image: Bytes, degrees: float, fill: int = 128) -> Bytes:
    """Rotate an image anticlockwise, onto a canvas that is large enough to hold all of it."""
    colour = (fill,) * 3 if image.ndim == 3 else fill
    return np.asarray(Image.fromarray(image).rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor=colour))


def turn_colour_quickly(image: Bytes, degrees: float) -> Bytes:
    """Like `turn_image`, which takes longer on colour than a search does. It is bilinear, and edge pixels repeat."""
    (height, width), roll = image.shape[:2], math.radians(degrees)
    cosine, sine = math.cos(roll), math.sin(roll)
    columns, rows = (math.ceil(a * abs(cosine) + b * abs(sine) - 1e-6) for a, b in ((width, height), (height, width)))
    flat, pixel_format = as_flat_colour(image)
    source = Raster(flat, 0, width * pixel_format.size, width, height, pixel_format)
    canvas, tile = (np.empty((*shape, COLOUR_CHANNELS), np.uint8) for shape in ((rows, columns), (_TILE, _TILE)))
    out = Canvas(tile.ravel(), 0, _TILE * COLOUR_CHANNELS, _TILE)
    for top, left in itertools.product(range(0, rows, _TILE), range(0, columns, _TILE)):
        across, down = left + (_TILE - columns) / 2, top + (_TILE - rows) / 2
        x, y = width / 2 + across * cosine - down * sine, height / 2 + across * sine + down * cosine
        # Far outside the image, the sampler's fixed-point places would overflow.
        x, y = min(max(x, -_TILE), width + _TILE), min(max(y, -_TILE), height + _TILE)
        resample_turned(source, float(x), float(y), 1.0, roll, out, _TILE)
        canvas[top : top + _TILE, left : left + _TILE] = tile[: rows - top, : columns - left]
    return canvas[..., :3]


@dataclass(frozen=True)
class RollPrior:
    """A sideways object scores lower when the image's other objects are upright.

    The objects in an image mostly have the same orientation, and every extra roll that is searched adds false
    positives. So a roll counts as usual only if it is about upright, or similar to that of a candidate that scores over
    `sure`. A candidate with an unusual roll loses `penalty` times the amount by which its score is under `sure`. If no
    candidate is sure, the whole image may be rotated, and `even` is used in place of `sure`.

    Every candidate also loses `offset`, which makes up for the extra chances of a false positive.
    """

    even: float  # The score at which the confidence is one half.
    sure: float
    penalty: float
    offset: float = 0.0

    def apply(self, found: Candidates) -> Candidates:
        sectors = np.rint(found.rolls / (2 * np.pi) * _SECTORS).astype(int)
        is_sure = found.scores > self.sure
        usual = np.unique(np.append(sectors[is_sure], 0) % _SECTORS)
        is_unusual = ~np.isin(sectors % _SECTORS, np.add.outer(usual, _NEAR_SECTORS) % _SECTORS)
        shortfalls = np.maximum((self.sure if is_sure.any() else self.even) - found.scores, 0)
        return found.with_scores(found.scores - self.offset - self.penalty * is_unusual * shortfalls)
