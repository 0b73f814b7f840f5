"""Choosing what to train on: the objects, and hard negatives (background that a detector mistakes for an object)."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from facesieve.arrays import Array, Bytes, Ints, Mask
from facesieve.datasets.example import Example
from facesieve.geometry import from_centres, intersections, ious, sizes
from facesieve.images import ImageLike, read_pages
from facesieve.scan.pyramid import Pyramid, Window
from facesieve.scan.stage import POINTS, SCORE, Candidates

_MAX_BACKGROUND_IOU = 0.25
_MAX_IGNORED_FRACTION = 0.5


@dataclass(frozen=True)
class Samples:
    """Boxes in the images of a data set, from which patches are cut. The fields are parallel arrays."""

    images: Ints  # (n,) index of the example
    boxes: Array  # (n, 4)
    keypoints: Array  # (n, k, 2), NaN where unknown
    weights: Array  # (n,) relative chance of being drawn
    rolls: Array  # (n,) clockwise radians; the patch is rotated back by this
    classes: Ints  # (n,) indices into the detector's labels

    @classmethod
    def upright(cls, images: Array, boxes: Array, weights: Array, keypoints: Array | None = None) -> Self:
        keypoints = np.empty((len(boxes), 0, 2)) if keypoints is None else keypoints
        return cls(
            images.astype(np.int64), boxes, keypoints, weights, np.zeros(len(boxes)), np.zeros(len(boxes), np.int64)
        )

    @classmethod
    def join(cls, pieces: Sequence[Self]) -> Self:
        count = max(piece.keypoints.shape[1] for piece in pieces)
        padded = [p if p.keypoints.size else replace(p, keypoints=np.full((len(p), count, 2), np.nan)) for p in pieces]
        return cls(*map(np.concatenate, zip(*(vars(piece).values() for piece in padded), strict=True)))

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: Array | slice) -> Self:
        return type(self)(*(array[index] for array in vars(self).values()))

    def distinct(self) -> int:
        """The number of different boxes, not counting repeats."""
        return len(np.unique(np.column_stack([self.images, self.boxes]), axis=0))

    def draw(self, count: int, rng: np.random.Generator) -> Self:
        return self[draw_by_weight(self.weights, count, rng.random())]


def draw_by_weight(weights: Array, count: int, phase: float) -> Ints:
    """Draw `count` sorted indices in proportion to the weights, by systematic resampling.

    That repeats as few indices as the weights allow. `phase` is a random number from 0 to 1.
    """
    cumulative = np.cumsum(weights, dtype=float)
    return cumulative.searchsorted((np.arange(count) + phase) / count * cumulative[-1:].sum())


def by_image(images: Ints) -> Iterator[tuple[int, Ints]]:
    """Each image's index, with the positions in `images` that hold it."""
    order = np.argsort(images, kind="stable")
    distinct, starts = np.unique(images[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, starts[1:]), strict=False)


def read_pixels(image: ImageLike) -> Bytes:
    """The first page: RGB if it is stored in colour, and otherwise gray."""
    return next(read_pages(image, colour=True)).pixels


def objects_of(examples: Sequence[Example]) -> Samples:
    """Every box that is not ignored, each with the same weight."""
    pieces = []
    for index, example in enumerate(examples):
        count = len(example.boxes)
        every_box = Samples.upright(np.full(count, index), example.boxes, np.ones(count), example.keypoints)
        pieces.append(every_box[~example.ignored])
    return Samples.join(pieces)


def is_background(boxes: Array, example: Example) -> Mask:
    """Which boxes overlap no object much, and lie mostly outside the ignored regions."""
    clear = ious(boxes, example.boxes).max(1, initial=0) < _MAX_BACKGROUND_IOU
    in_ignored = intersections(boxes, example.boxes[example.ignored]).max(1, initial=0)
    return clear & (in_ignored < _MAX_IGNORED_FRACTION * sizes(boxes).prod(1))


def random_windows(pyramid: Pyramid, window_fraction: float, rng: np.random.Generator) -> Candidates:
    """About `window_fraction` of the windows in the scanned levels, at random and with scores of zero."""
    window = pyramid.layout.window
    scales = pyramid.layout.scales[pyramid.layout.scanned]
    scales = np.repeat(scales, rng.poisson(window_fraction * pyramid.width * pyramid.height * scales**2))[:, None]
    middles = rng.random((len(scales), 2)) * (pyramid.width, pyramid.height)
    boxes = from_centres(middles, (window.box_width, window.box_height) / scales)
    return Candidates.of(boxes, 0)


@dataclass(frozen=True)
class Pyramids:
    """Makes the pyramids of a data set for one round of bootstrapping.

    Mining and cutting use the same ones, so that a patch is cut from the levels in which it was found.
    """

    examples: Sequence[Example]
    window: Window
    min_size: float
    turns: Ints  # The quarter turns of each image when it is used as background.
    is_colour: bool = False

    @classmethod
    def plain(cls, examples: Sequence[Example], window: Window) -> Self:
        """Pyramids of the upright images, which start at about the images' own scale."""
        return cls(examples, window, window.box_height, np.zeros(len(examples), np.int64))

    def open(self, index: int, *, turned: bool) -> tuple[Example, Pyramid]:
        """An example and its pyramid. With `turned`, the image is rotated by its `turns` for use as background."""
        example = self.examples[index]
        pixels = read_pixels(example.image) if self.is_colour else example.gray()
        if turned and self.turns[index]:
            one_channel = replace(example, image=np.atleast_3d(pixels)[..., 0])
            example, pixels = one_channel.as_turned_background(self.turns[index]), np.rot90(pixels, self.turns[index])
        return example, Pyramid(pixels, self.window, self.min_size, is_colour=self.is_colour)


def mine(
    pyramids: Pyramids,
    images: Iterable[int],
    hard_negatives: Callable[[Pyramid], Candidates],
    limit: int,
    rng: np.random.Generator,
) -> Samples:
    """Draw up to `limit` background boxes from the images' hard negatives, in proportion to exp(score).

    The memory used depends only on `limit`, and not on the number of images or of hard negatives.
    """
    found, keys, lowest_key = [np.empty((0, 1 + POINTS))], [np.empty(0)], -np.inf
    held = 0

    def keep_best() -> float:
        all_keys = np.concatenate(keys)
        best = np.sort(np.argsort(-all_keys, kind="stable")[:limit])
        found[:], keys[:] = [np.concatenate(found)[best]], [all_keys[best]]
        return all_keys[best].min(initial=np.inf)

    for index in images:
        example, pyramid = pyramids.open(index, turned=True)
        candidates = hard_negatives(pyramid)
        # Adding Gumbel noise to the scores and keeping the largest gives a weighted sample without replacement.
        key = candidates.scores + rng.gumbel(size=len(candidates))
        chosen = np.flatnonzero(key > lowest_key)
        chosen = chosen[is_background(candidates.boxes[chosen], example)]
        found.append(np.column_stack([candidates.table[chosen, :POINTS], np.full(len(chosen), index)]))
        keys.append(key[chosen])
        held += len(chosen)
        if held > 2 * limit:
            lowest_key, held = keep_best(), limit
    keep_best()
    table = found[0]
    return Samples.upright(images=table[:, -1], boxes=table[:, :4], weights=np.exp(table[:, SCORE]))
