"""Choosing the windows and the augmentation from the labelled boxes, so that the user need not set them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from facesieve.arrays import Array, Bytes, Mask
from facesieve.datasets.example import Example
from facesieve.features.channels import CELL
from facesieve.features.hog import OrientedGradients
from facesieve.geometry import centres, sizes, with_aspect
from facesieve.options import SMALLEST_SIZE
from facesieve.scan.pyramid import Window
from facesieve.training.data.sampling import Samples
from facesieve.training.patches import Jitter, cut_windows

_BOX_SIDE = 17  # The side of a square object's box in the window, in pixels.
_CONTEXT = 0.18  # The window extends this fraction of a box side past the box, unless the images are tight crops.
_MAX_ASPECT_RANGE = 2.4  # The largest ratio between aspect ratios that one window can handle.
_MAX_SHAPES = 3
_USUAL_MIN_SIZE = 20  # In pixels; in a large image, the next fraction of its shorter side.
_USUAL_MIN_FRACTION = 1 / 30
_MIN_SIZE_WITHOUT_NEED = 16  # Searching for less means enlarging the image, which is slow.
_MAX_ENLARGEMENT = 2.5


@dataclass(frozen=True)
class Plan:
    """How to train on the objects of one shape."""

    window: Window
    min_size: float
    jitter: Jitter  # Only `mirror` and `reflect` are set. Each recipe adds its own amounts of jitter.
    any_angle: bool  # The objects look the same at any angle, as cells do.

    def describe(self) -> str:
        changes = ["mirrored"] * (self.jitter.mirror is not None) + ["turned"] * self.any_angle
        crops = ", as crops without context" * self.jitter.reflect
        return f"{self.window.width}x{self.window.height} window{crops}, {' and '.join(changes) or 'not mirrored'}"


def default_min_size(examples: Sequence[Example], objects: Samples) -> float:
    """The smallest box height to search for. People label the clear, large objects, and expect to find smaller ones."""
    heights = sizes(objects.boxes)[:, 1]
    smallest = min(np.quantile(heights[objects.classes == index], 0.02) for index in np.unique(objects.classes))
    image_side = np.median([min(example.width, example.height) for example in examples])
    wanted = min(smallest / 2, max(_USUAL_MIN_SIZE, _USUAL_MIN_FRACTION * image_side))
    return round(max(float(min(max(wanted, _MIN_SIZE_WITHOUT_NEED), 0.85 * smallest)), SMALLEST_SIZE))


def split_by_shape(objects: Samples) -> list[Mask]:
    """Group the objects by aspect ratio, with k-means. Most data sets are one group, and a few outliers add none."""
    aspects = np.log(np.divide(*sizes(objects.boxes).T))
    groups = np.zeros(len(aspects), int)
    for count in range(2, _MAX_SHAPES + 1):
        spreads = [np.ptp(np.quantile(aspects[groups == g], (0.1, 0.9))) for g in np.unique(groups)]
        if max(spreads) <= np.log(_MAX_ASPECT_RANGE):
            break
        middles = np.linspace(np.quantile(aspects, 0.08), np.quantile(aspects, 0.92), count)
        for _ in range(10):
            trial = np.abs(aspects[:, None] - middles).argmin(1)
            middles = np.array([aspects[trial == g].mean() for g in np.unique(trial)])
        if np.unique(trial, return_counts=True)[1].min() < 4:
            break
        groups = trial
    return [groups == group for group in np.unique(groups)]


def plan(
    examples: Sequence[Example], objects: Samples, min_size: float, mirror: bool | None, rng: np.random.Generator
) -> Plan:
    """Plan the training for one group of objects. The examples must have their true `width` and `height`."""
    extents = sizes(objects.boxes)
    aspect = float(np.median(extents[:, 0] / extents[:, 1]).clip(1 / 12, 12))
    box = _BOX_SIDE * np.array([aspect**0.5, aspect**-0.5])
    box *= max(11 / box.min(), 1)
    image_sizes = np.array([(e.width, e.height) for e in examples])[objects.images]
    margins = np.hstack([objects.boxes[:, :2], image_sizes - objects.boxes[:, 2:]])
    # In a scene, an object is near one edge now and then. In a crop, it is near all four.
    are_crops = bool((margins.max(1) < _CONTEXT * extents.max(1)).mean() > 0.25)
    width, height = (CELL * np.rint((box + 2 * _CONTEXT * _BOX_SIDE * (not are_crops)) / CELL)).astype(int).tolist()
    window = Window(width, height, *box.round(2).tolist())

    reshaped = replace(objects, boxes=with_aspect(objects.boxes, aspect))
    min_size = round(max(min_size, window.box_height / _MAX_ENLARGEMENT))

    sample = reshaped[np.sort(rng.permutation(len(reshaped))[:300])]
    patches = cut_windows(examples, sample, Window(32, 32, 32, 32 / max(aspect, 1)), Jitter(reflect=True), rng)
    if mirror is None:
        mirror = _looks_alike(patches, patches[:, :, ::-1], 0.2)
    any_angle = not objects.keypoints.size and _looks_alike(patches, np.rot90(patches, axes=(1, 2)), 0.04)
    jitter = Jitter(mirror=_mirrored_order(objects) if mirror else None, reflect=are_crops)
    return Plan(window, min_size, jitter, any_angle and mirror and len(patches) >= 10)


def _looks_alike(patches: Bytes, changed: Bytes, limit: float) -> bool:
    """Whether the changed patches could pass for originals.

    They could if the change does not move all their features in the same direction. `limit` is the largest fraction of
    the squared change that may be common to all patches.
    """
    features = OrientedGradients(4, 4, 8)
    differences = features.transform(patches) - features.transform(changed)
    common = (differences.mean(0) ** 2).sum() / max((differences**2).sum(1).mean(), 1e-9)
    return bool(common - 1 / len(patches) < limit)


def _mirrored_order(objects: Samples) -> tuple[int, ...]:
    """For each keypoint, the one that it becomes in a mirror image, matched by their mean positions."""
    positions: Array = (objects.keypoints - centres(objects.boxes)[:, None]) / sizes(objects.boxes)[:, None]
    usual = np.nan_to_num(positions).sum(0) / np.maximum((~np.isnan(positions)).sum(0), 1)
    distances = ((usual[:, None] - usual * (-1, 1)) ** 2).sum(2)
    return tuple(linear_sum_assignment(distances)[1].tolist())
