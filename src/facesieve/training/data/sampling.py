"""Choosing what to train on: objects, and background that fools a detector."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from facesieve.arrays import Array, Ints, Mask
from facesieve.datasets.example import Example
from facesieve.geometry import from_centres, intersections, ious, sizes
from facesieve.scan.pyramid import Pyramid, Window
from facesieve.scan.stage import POINTS, SCORE, Candidates

_MAX_BACKGROUND_IOU = 0.25
_MAX_IGNORED_FRACTION = 0.5


@dataclass(frozen=True)
class Samples:
    """Boxes in the images of a data set, as parallel arrays."""

    images: Ints  # (n,) index of the example
    boxes: Array  # (n, 4)
    keypoints: Array  # (n, k, 2), NaN where unknown
    weights: Array  # (n,) relative chance of being drawn
    rolls: Array  # (n,) clockwise radians that cutting undoes

    @classmethod
    def upright(cls, images: Array, boxes: Array, weights: Array, keypoints: Array | None = None) -> Self:
        keypoints = np.empty((len(boxes), 0, 2)) if keypoints is None else keypoints
        return cls(images.astype(np.int64), boxes, keypoints, weights, np.zeros(len(boxes)))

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
        """How many objects there are, however often each is listed."""
        return len(np.unique(np.column_stack([self.images, self.boxes]), axis=0))

    def draw(self, count: int, rng: np.random.Generator) -> Self:
        return self[draw_by_weight(self.weights, count, rng.random())]


def draw_by_weight(weights: Array, count: int, phase: float) -> Ints:
    """`count` sorted indices in proportion to the weights, with as few repeats as that allows. `phase` is 0 to 1."""
    cumulative = np.cumsum(weights, dtype=float)
    return cumulative.searchsorted((np.arange(count) + phase) / count * cumulative[-1:].sum())


def objects_of(examples: Sequence[Example]) -> Samples:
    """Every box that is not ignored, each with the same weight."""
    pieces = []
    for index, example in enumerate(examples):
        count = len(example.boxes)
        every_box = Samples.upright(np.full(count, index), example.boxes, np.ones(count), example.keypoints)
        pieces.append(every_box[~example.ignored])
    return Samples.join(pieces)


def is_background(boxes: Array, example: Example) -> Mask:
    clear = ious(boxes, example.boxes).max(1, initial=0) < _MAX_BACKGROUND_IOU
    in_ignored = intersections(boxes, example.boxes[example.ignored]).max(1, initial=0)
    return clear & (in_ignored < _MAX_IGNORED_FRACTION * sizes(boxes).prod(1))


def random_windows(pyramid: Pyramid, window_fraction: float, rng: np.random.Generator) -> Candidates:
    """About `window_fraction` of the windows in the scanned levels, with scores of zero."""
    window = pyramid.layout.window
    scales = pyramid.layout.scales[pyramid.layout.scanned]
    scales = np.repeat(scales, rng.poisson(window_fraction * pyramid.width * pyramid.height * scales**2))[:, None]
    middles = rng.random((len(scales), 2)) * (pyramid.width, pyramid.height)
    boxes = from_centres(middles, (window.box_width, window.box_height) / scales)
    return Candidates.of(boxes, 0)


@dataclass(frozen=True)
class Pyramids:
    """How one round sees a data set. Mining and cutting share it, so a window is cut as it was scanned."""

    examples: Sequence[Example]
    window: Window
    min_size: float
    turns: Ints  # Quarter turns of each image, for background; objects are always cut upright.

    @classmethod
    def plain(cls, examples: Sequence[Example], window: Window) -> Self:
        """Upright, and from the images' own scale down."""
        return cls(examples, window, window.box_height, np.zeros(len(examples), np.int64))

    def open(self, index: int, *, turned: bool) -> tuple[Example, Pyramid]:
        example = self.examples[index]
        if turned and self.turns[index]:
            example = example.as_turned_background(self.turns[index])
        return example, Pyramid(example.gray(), self.window, self.min_size)


def mine(
    pyramids: Pyramids,
    images: Iterable[int],
    hard_negatives: Callable[[Pyramid], Candidates],
    limit: int,
    rng: np.random.Generator,
) -> Samples:
    """At most `limit` background windows among the suspects, drawn in proportion to exp(score).

    Memory is bounded by the limit, however many images there are and however many suspects.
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
        # The largest of the scores plus Gumbel noise are a weighted sample without replacement.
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
