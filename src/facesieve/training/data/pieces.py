"""Reducing a data set to pieces of its images that fit in memory, and are quick to search many times.

An image is shrunk as far as its smallest object allows. If it is still too large, one part of it is kept as
background, together with the surroundings of each object.
"""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from facesieve.arrays import Array, Bytes, Ints, Mask
from facesieve.datasets.example import Example
from facesieve.geometry import centres, from_centres, intersections, sizes
from facesieve.training.data.reading import decoding_threads
from facesieve.training.data.sampling import read_pixels

log = logging.getLogger("facesieve.training")

_PIXELS = 60_000_000  # In all the pieces, apart from the surroundings of objects.
_OBJECT_SIDE = 56  # An object is not shrunk to less than this, by the square root of its area.
_SURROUNDINGS = 3  # In sides of the object's box.
_MAX_IMAGES, _MAX_OBJECTS = 4000, 12_000
_MIN_IMAGES_OF_A_CLASS = 10
_REFLECTED_FRACTION = 0.7


@dataclass(frozen=True)
class Pieces:
    examples: list[Example]
    sources: Ints  # For each piece, the index of the example that it is from.
    zoom: float  # The usual scale of a piece.


def cut_into_pieces(examples: Sequence[Example], *, is_colour: bool, padded: Mask, seed: int) -> Pieces:
    """The `padded` examples get a margin. Tight crops need one, or an image's edge would be a sign of an object."""
    kept = _varied_subset(examples, np.random.default_rng(seed))
    if len(kept) < len(examples):
        log.warning("to bound its memory, this recipe learns from %d of the %d images", len(kept), len(examples))
    allowed_pixels = _allowed_pixels(np.array([examples[index].width * examples[index].height for index in kept]))
    smallest = {index: _smallest_side(examples[index]) for index in kept}
    usual_smallest = np.nanmedian(list(smallest.values()))

    def zoom_of(index: int) -> float:
        for_objects = _OBJECT_SIDE / np.nan_to_num(smallest[index], nan=usual_smallest)
        return float(min(max((allowed_pixels / examples[index].width / examples[index].height) ** 0.5, for_objects), 1))

    def cut(index: int) -> list[Example]:
        example, rng = _resized(examples[index], zoom_of(index), is_colour), np.random.default_rng([seed, index])
        parts = _parts(example, allowed_pixels, rng)
        return [_extended(part, rng) for part in parts] if padded[index] else parts

    with ThreadPoolExecutor(decoding_threads()) as pool:
        pieces = list(pool.map(cut, kept))
    sources = np.repeat(kept, [len(group) for group in pieces])
    return Pieces([piece for group in pieces for piece in group], sources, float(np.median([*map(zoom_of, kept)])))


def _varied_subset(examples: Sequence[Example], rng: np.random.Generator) -> list[int]:
    """The indices of the examples to learn from. Of too many, those with a rare class are kept first."""
    images_so_far: dict[str, int] = {}
    ranks = np.empty(len(examples))
    for index in rng.permutation(len(examples)):
        names = set(examples[index].labels[~examples[index].ignored].tolist()) or {"\0background"}
        ranks[index] = min(images_so_far.get(name, 0) for name in names)
        images_so_far |= {name: images_so_far.get(name, 0) + 1 for name in names}
    order = np.argsort(ranks, kind="stable")[:_MAX_IMAGES]
    objects_so_far = np.cumsum([(~examples[index].ignored).sum() for index in order])
    return sorted(order[(objects_so_far <= _MAX_OBJECTS) | (ranks[order] < _MIN_IMAGES_OF_A_CLASS)].tolist())


def _allowed_pixels(pixels: Array) -> float:
    """The limit for each image at which all of them together have `_PIXELS`. Small images leave more for the rest."""
    ordered = np.sort(pixels)
    shares = (_PIXELS - np.cumsum(ordered) + ordered) / np.arange(len(ordered), 0, -1)
    return float(shares.max())


def _smallest_side(example: Example) -> float:
    sides = np.sqrt(sizes(example.boxes[~example.ignored]).prod(1))
    return float(sides.min()) if len(sides) else np.nan


def _resized(example: Example, zoom: float, is_colour: bool) -> Example:
    pixels = read_pixels(example.image) if is_colour else example.gray()
    size = np.maximum(np.rint(zoom * np.array(pixels.shape[1::-1])), 1).astype(int)
    zooms = size / pixels.shape[1::-1]
    if zoom < 1:
        pixels = np.asarray(Image.fromarray(pixels).resize(size.tolist(), Image.Resampling.HAMMING, reducing_gap=2))
    scaled = replace(example, boxes=example.boxes * np.tile(zooms, 2), keypoints=example.keypoints * zooms)
    return _with_pixels(scaled, pixels, np.zeros(2))


def _extended(example: Example, rng: np.random.Generator) -> Example:
    """Add a margin that mostly reflects the image, and sometimes repeats its edge, as detection does.

    The reflection of an object has no box, so an image with objects is no longer `exhaustive`.
    """
    pixels, margin = np.asarray(example.image), int(min(example.width, example.height, 2 * _OBJECT_SIDE)) * 3 // 4
    widths = [(margin, margin)] * 2 + [(0, 0)] * (pixels.ndim - 2)
    padded = np.pad(pixels, widths, mode="reflect" if rng.random() < _REFLECTED_FRACTION else "edge")
    extended = _with_pixels(example, padded, np.full(2, -margin))
    return replace(extended, exhaustive=example.exhaustive and not len(example.boxes))


def _parts(example: Example, allowed_pixels: float, rng: np.random.Generator) -> list[Example]:
    """Each object is learned from one part. In the others, it is an ignored region."""
    size = np.array([example.width, example.height])
    objects = np.flatnonzero(~example.ignored)
    surroundings = from_centres(centres(example.boxes), _SURROUNDINGS * sizes(example.boxes))[objects]
    surroundings = np.rint(surroundings).clip(0, np.tile(size, 2))
    # A small object can keep an image large. The surroundings of the large objects in it are then shrunk on their own.
    sides = np.sqrt(sizes(example.boxes[objects]).prod(1))
    zooms = np.where(sides > 4 * _OBJECT_SIDE, 2 * _OBJECT_SIDE / sides, 1)
    if size.prod() <= 1.2 * allowed_pixels + sizes(surroundings).prod(1) @ zooms**2:
        return [example]
    extent = np.ceil(size * (allowed_pixels / size.prod()) ** 0.5)
    corner = np.floor(rng.uniform(0, size - extent))
    parts = [_part(example, np.r_[corner, corner + extent], None)] * example.exhaustive
    for region, box, zoom in zip(surroundings, objects.tolist(), zooms, strict=True):
        parts.append(_resized(_part(example, region, box), zoom, is_colour=np.asarray(example.image).ndim == 3))
    return parts


def _part(example: Example, region: Array, box: int | None) -> Example:
    x0, y0, x1, y1 = region.astype(int)
    part = replace(example, ignored=np.arange(len(example.boxes)) != box)
    part = part.only(intersections(region[None], example.boxes)[0] > 0)
    return _with_pixels(part, np.asarray(example.image)[y0:y1, x0:x1].copy(), region[:2])


def _with_pixels(example: Example, pixels: Bytes, corner: Array) -> Example:
    """The example for new pixels, whose top left corner was at `corner`."""
    boxes, keypoints = example.boxes - np.tile(corner, 2), example.keypoints - corner
    return replace(example, image=pixels, boxes=boxes, keypoints=keypoints, width=pixels.shape[1], height=len(pixels))
