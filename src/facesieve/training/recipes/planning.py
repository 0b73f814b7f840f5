"""Choosing the windows and the augmentation from the labelled boxes, so that the user need not set them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from facesieve.arrays import Array, Mask
from facesieve.datasets.example import Example
from facesieve.features.channels import CELL
from facesieve.features.crops import footprints_of
from facesieve.features.hog import OrientedGradients
from facesieve.geometry import centres, intersections, ious, sizes
from facesieve.options import SMALLEST_SIZE
from facesieve.scan.merging import OverlapMerge
from facesieve.scan.pyramid import Window
from facesieve.scan.size_prior import SizePrior
from facesieve.training.data.sampling import Pyramids, Samples, by_image
from facesieve.training.patches import Jitter, PatchFormat, cut_footprints

_BOX_SIDE = 17  # The side of a square object's box in the window, in pixels.
_CONTEXT = 0.18  # The window extends this fraction of a box side past the box, unless the images are tight crops.
_MAX_ASPECT_RANGE = 2.4  # The largest ratio between aspect ratios that one window can handle.
_MAX_SHAPES = 3
_MIN_BOX_SIDE, _MAX_ASPECT = 11, 20
_MAX_COMPARED = 150  # Objects of each class, in the test of its symmetry.
_MAX_MIRROR_CHANGE, _MAX_TURN_CHANGE = 0.2, 0.08  # See `_could_pass`.
_USUAL_MIN_SIZE = 20  # In pixels; in a large image, the next fraction of its shorter side.
_USUAL_MIN_FRACTION = 1 / 30
_MIN_SIZE_WITHOUT_NEED = 16  # Searching for less means enlarging the image, which is slow.
_MAX_ENLARGEMENT = 2.5
_MAX_SIZE_PENALTY, _OBJECTS_FOR_HALF_TRUST = 1.8, 300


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


@dataclass(frozen=True)
class Symmetry:
    """For each class, the changes that leave an object a good example of it."""

    may_mirror: Mask
    may_turn: Mask  # By multiples of 90 degrees.
    mirrored_order: tuple[int, ...]  # For each keypoint, the one that it becomes in a mirror image.

    def describe(self, labels: Sequence[str]) -> str:
        names = (", ".join(np.array(labels)[chosen]) or "none" for chosen in (self.may_mirror, self.may_turn))
        return "also learned mirrored: {}; rotated: {}".format(*names)


def default_min_size(examples: Sequence[Example], objects: Samples) -> float:
    """The smallest box height to search for. People label the clear, large objects, and expect to find smaller ones."""
    smallest = smallest_height(objects)
    image_side = np.median([min(example.width, example.height) for example in examples])
    wanted = min(smallest / 2, max(_USUAL_MIN_SIZE, _USUAL_MIN_FRACTION * image_side))
    return round(max(float(min(max(wanted, _MIN_SIZE_WITHOUT_NEED), 0.85 * smallest)), SMALLEST_SIZE))


def smallest_height(objects: Samples) -> float:
    """That of the smallest objects of any class, leaving out a few that may be slips of the labeller."""
    heights = sizes(objects.boxes)[:, 1]
    return float(min(np.quantile(heights[objects.classes == index], 0.02) for index in np.unique(objects.classes)))


def size_prior_of(objects: Samples) -> SizePrior:
    """That no labelled object is smaller says little if there are few of them, and more if there are many."""
    trust = len(objects) / (len(objects) + _OBJECTS_FOR_HALF_TRUST)
    return SizePrior(round(smallest_height(objects), 3), penalty=round(_MAX_SIZE_PENALTY * trust, 2))


def merge_rule(objects: Samples) -> OverlapMerge:
    """Let boxes overlap a little more than nearly all the labelled ones do."""
    overlaps = np.zeros((3, len(objects)))
    for _, members in by_image(objects.images):
        boxes, classes = objects.boxes[members], objects.classes[members]
        is_other_class = classes[:, None] != classes
        is_same_class = ~is_other_class & ~np.eye(len(members), dtype=bool)
        iou, inside = ious(boxes, boxes), intersections(boxes, boxes) / sizes(boxes).prod(1, keepdims=True)
        overlaps[:, members] = np.max([iou * is_same_class, inside * is_same_class, iou * is_other_class], axis=2)
    limits = (np.quantile(overlaps, 0.97, axis=1) + 0.1).clip((0.35, 0.7, 0.5), (0.6, 0.95, 0.6)).round(2).tolist()
    return OverlapMerge(max_iou=limits[0], max_inside=limits[1], blend_iou=0.6, max_iou_across_classes=limits[2])


def split_by_shape(objects: Samples, max_range: float = _MAX_ASPECT_RANGE) -> list[Mask]:
    """Group the objects by aspect ratio, with k-means. Most data sets are one group, and a few outliers add none."""
    aspects = np.log(np.divide(*sizes(objects.boxes).T))
    groups = np.zeros(len(aspects), int)
    for count in range(2, _MAX_SHAPES + 1):
        spreads = [np.ptp(np.quantile(aspects[groups == g], (0.1, 0.9))) for g in np.unique(groups)]
        if max(spreads) <= np.log(max_range):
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
    """Plan the training for the objects of one class and shape."""
    tight = are_crops(examples, objects)
    window = window_for(objects, tight)
    symmetry = symmetry_of(examples, replace(objects, classes=0 * objects.classes), 1, mirror, rng)
    jitter = Jitter(mirror=symmetry.mirrored_order if symmetry.may_mirror[0] else None, reflect=tight)
    return Plan(window, reachable(min_size, window), jitter, bool(symmetry.may_turn[0]))


def are_crops(examples: Sequence[Example], objects: Samples) -> bool:
    """Whether most images are cut tightly around their objects."""
    return bool(fill_their_images(examples, objects).mean() > 0.6)


def fill_their_images(examples: Sequence[Example], objects: Samples) -> Mask:
    """The examples must have their true sizes."""
    image_sizes = np.array([(e.width, e.height) for e in examples])[objects.images]
    margins = np.hstack([objects.boxes[:, :2], image_sizes - objects.boxes[:, 2:]])
    # In a scene, an object is near one edge now and then. In a crop, it is near all four.
    return margins.max(1) < _CONTEXT * sizes(objects.boxes).max(1)


def window_for(objects: Samples, are_crops: bool) -> Window:
    aspect = float(np.median(np.divide(*sizes(objects.boxes).T)).clip(1 / _MAX_ASPECT, _MAX_ASPECT))
    box = _BOX_SIDE * np.array([aspect**0.5, aspect**-0.5])
    box *= max(_MIN_BOX_SIDE / box.min(), 1)
    width, height = (CELL * np.rint((box + 2 * _CONTEXT * _BOX_SIDE * (not are_crops)) / CELL)).astype(int).tolist()
    return Window(width, height, *box.round(2).tolist())


def reachable(min_size: float, window: Window) -> float:
    """`min_size`, or more if a search for it with this window would enlarge the image too much."""
    return round(max(min_size, window.box_height / _MAX_ENLARGEMENT))


def symmetry_of(
    examples: Sequence[Example], objects: Samples, classes: int, mirror: bool | None, rng: np.random.Generator
) -> Symmetry:
    """Find out from each class's gradients whether its mirrored and rotated objects could pass for real ones."""
    drawn = [rng.permutation(np.flatnonzero(objects.classes == index))[:_MAX_COMPARED] for index in range(classes)]
    sample = objects[np.concatenate(drawn)]
    footprints = footprints_of(centres(sample.boxes), sizes(sample.boxes) / 32, sample.rolls)
    pyramids = Pyramids(examples, Window(16, 16, 16, 16, is_scanned=False), 16, np.empty(0, int))
    patches, _ = cut_footprints(
        lambda image: pyramids.open(image, turned=False)[1],
        sample.images,
        footprints,
        PatchFormat(32, 32, 32),
        is_colour=False,
    )
    views = patches, patches[:, :, ::-1], np.rot90(patches, axes=(1, 2))
    upright, mirrored, turned = map(OrientedGradients(4, 4, 8).transform, views)
    may_mirror, may_turn = np.zeros((2, classes), bool)
    for index in range(classes):
        own = sample.classes == index
        rivals = [upright[sample.classes == other] for other in range(classes) if other != index]
        looks_symmetric = _could_pass(mirrored[own], upright[own], rivals, _MAX_MIRROR_CHANGE)
        may_mirror[index] = looks_symmetric if mirror is None else mirror
        tall, wide = np.quantile(np.divide(*sizes(sample.boxes[own]).T), (0.1, 0.9))
        has_no_usual_direction = tall < 1.1 and wide > 0.9
        is_turnable = may_mirror[index] and has_no_usual_direction and own.sum() >= 10 and not objects.keypoints.size
        may_turn[index] = is_turnable and _could_pass(turned[own], upright[own], rivals, _MAX_TURN_CHANGE)
    return Symmetry(may_mirror, may_turn, _mirrored_order(objects))


def _could_pass(changed: Array, originals: Array, rivals: Sequence[Array], limit: float) -> bool:
    """Whether changed objects could pass for the originals, going by their features.

    They could if the change does not move all their features in the same direction, nor toward a rival class, as from
    "turn left" to "turn right". `limit` is the largest fraction of the squared change that may be common to all.
    """
    differences = originals - changed
    common = (differences.mean(0) ** 2).sum() / max((differences**2).sum(1).mean(), 1e-9)
    for rival in rivals:
        toward_rival = rival.mean(0) - originals.mean(0)
        if -differences.mean(0) @ toward_rival > 0.5 * toward_rival @ toward_rival:
            return False
    return bool(common - 1 / len(originals) < limit)


def _mirrored_order(objects: Samples) -> tuple[int, ...]:
    """For each keypoint, the one that it becomes in a mirror image, matched by their mean positions."""
    positions: Array = (objects.keypoints - centres(objects.boxes)[:, None]) / sizes(objects.boxes)[:, None]
    usual = np.nan_to_num(positions).sum(0) / np.maximum((~np.isnan(positions)).sum(0), 1)
    distances = ((usual[:, None] - usual * (-1, 1)) ** 2).sum(2)
    return tuple(linear_sum_assignment(distances)[1].tolist())
