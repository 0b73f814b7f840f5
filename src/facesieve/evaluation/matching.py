"""Matching detections to labelled objects, and the curves that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from facesieve.arrays import Array, Ints, Mask
from facesieve.datasets.classes import class_names, normalised_label
from facesieve.datasets.example import Example
from facesieve.detections import Detections
from facesieve.errors import DataError
from facesieve.geometry import intersections, ious, sizes

MIN_IOU = 0.35
"""It is low, so that detectors with square, tall and tight boxes are judged alike."""

FALSE = -1
"""In `Matches.objects`, a false positive."""

NO_CLASS = -1
"""In `ClassNumbers`, a box without a class, or a detection of a class that the examples do not have."""


@dataclass(frozen=True)
class Matches:
    """The detections of a data set, best first, without those on ignored regions.

    Objects are numbered through the data set in order, leaving out ignored regions.
    """

    confidence: Array  # (n,)
    objects: Ints  # (n,) the object that each found, or FALSE
    images: Ints  # (n,) the example that each is in
    indices: Ints  # (n,) its index in that example's detections
    object_count: int

    @property
    def hits(self) -> Mask:
        return self.objects != FALSE

    def roc(self) -> tuple[Ints, Array]:
        """The false positives and the recall so far, after each detection."""
        return np.cumsum(~self.hits), np.cumsum(self.hits) / max(self.object_count, 1)

    def found(self, false_positives: float = np.inf) -> Mask:
        """For each object, whether it is found at the lowest threshold that gives at most this many false positives."""
        found = np.zeros(self.object_count, bool)
        found[self.objects[self.hits & (self.roc()[0] <= false_positives)]] = True
        return found

    def recall(self, false_positives: float = np.inf) -> float:
        return int(self.found(false_positives).sum()) / max(self.object_count, 1)

    def average_precision(self) -> float:
        """The area under the precision-recall curve, with precision made monotone."""
        precision = np.cumsum(self.hits) / np.arange(1, len(self.objects) + 1)
        return float(np.maximum.accumulate(precision[::-1])[::-1][self.hits].sum()) / max(self.object_count, 1)


@dataclass(frozen=True)
class ClassNumbers:
    """The class of each box and each detection of a data set, as an index into `names`."""

    names: tuple[str, ...]
    of_boxes: list[Ints]  # For each example.
    of_detections: list[Ints]

    @classmethod
    def of(cls, examples: Sequence[Example], detections: Sequence[Detections], *, by_name: bool = False) -> Self:
        """See `match` for `by_name`."""
        if len(examples) != len(detections):
            raise DataError(f"expected detections for {len(examples)} images, not {len(detections)}")
        names = class_names(examples)
        found_names = {name for found in detections if found.labels is not None for name in found.labels.tolist()}
        compares_names = len(names) > 1 or len(found_names) > 1 or (by_name and bool(found_names))
        if not names or not compares_names:
            of_boxes = [np.zeros(len(example.boxes), np.int64) for example in examples]
            return cls(names or ("",), of_boxes, [np.zeros(len(found), np.int64) for found in detections])
        if any(found.labels is None and len(found) for found in detections):
            raise DataError("the examples have several classes, so the detections need labels")
        numbers = {normalised_label(name): number for number, name in enumerate(names)}

        def numbered(labels: Array | None) -> Ints:
            keys = [] if labels is None else map(normalised_label, labels.tolist())
            return np.array([numbers.get(key, NO_CLASS) for key in keys], np.int64)

        return cls(names, [numbered(e.labels) for e in examples], [numbered(found.labels) for found in detections])

    def agreement(self, image: int) -> Mask:
        """(detections, boxes) whether each pair in an image may be matched."""
        boxes = self.of_boxes[image]
        return np.asarray((self.of_detections[image][:, None] == boxes) | (boxes == NO_CLASS))


def match(
    examples: Sequence[Example], detections: Sequence[Detections], min_iou: float = MIN_IOU, *, by_name: bool = False
) -> Matches:
    """Match detections to objects, best first. Each is a hit or a false positive, or is on an ignored region.

    Examples whose `matching` is "coco", as all from `read_dataset` are, follow the rule of pycocotools. The others
    follow that of Pascal VOC, as the face benchmarks do.

    A hit must have the object's class, and detections of classes that the examples do not have are left out. But if
    each side has just one class, their names need agree only with `by_name`. So "face" can find boxes of "head".
    """
    classes = ClassNumbers.of(examples, detections, by_name=by_name)
    rows, first = [], 0
    for image, (example, found) in enumerate(zip(examples, detections, strict=True)):
        numbers = first + np.cumsum(~example.ignored) - 1
        order = np.lexsort((*found.xyxy.T[::-1], -found.confidence))
        order = order[classes.of_detections[image][order] != NO_CLASS]
        table = (overlaps(found.xyxy, example) * classes.agreement(image))[order]
        if example.matching == "coco":
            boxes = assign_as_coco(table, example.ignored, np.array([min_iou]))[0]
        else:
            boxes = _assign_as_voc(table, example.ignored, min_iou)
        for index, box in zip(order, boxes, strict=True):
            if box == FALSE:
                rows.append((found.confidence[index], FALSE, image, index))
            elif not example.ignored[box]:
                rows.append((found.confidence[index], numbers[box], image, index))
        first += int((~example.ignored).sum())
    table = np.array(rows, float).reshape(-1, 4)
    table = table[np.lexsort((table[:, 1] != FALSE, -table[:, 0]))]  # A tie counts against the detector.
    objects, images, indices = table[:, 1:].T.astype(np.int64)
    return Matches(table[:, 0], objects, images, indices, first)


def overlaps(found: Array, example: Example) -> Array:
    """(detections, boxes) the IoU of each pair. For a crowd, COCO's rule takes how much of the detection is inside."""
    found = found.astype(float)
    table = ious(found, example.boxes)
    if example.matching == "coco" and (crowds := [box for box, info in enumerate(example.box_info) if info.is_crowd]):
        areas = np.maximum(sizes(found).prod(1, keepdims=True), 1e-12)
        table[:, crowds] = intersections(found, example.boxes[crowds]) / areas
    return table


def _assign_as_voc(table: Array, ignored: Mask, min_iou: float) -> Ints:
    """For each detection, the box that it overlaps most. It is FALSE if there is none, or that object is taken."""
    assigned, is_free = np.full(len(table), FALSE), np.ones(len(ignored), bool)
    for detection in np.flatnonzero((table >= min_iou).any(1)):
        if is_free[box := table[detection].argmax()]:
            assigned[detection], is_free[box] = box, ignored[box]
    return assigned


def assign_as_coco(table: Array, ignored: Mask, min_ious: Array) -> Ints:
    """For each detection, the best object that is not yet taken, or else an ignored region, or else FALSE.

    `table` holds the `overlaps`, with the best detection first. The result has a row for each of `min_ious`.
    """
    assigned, is_free = np.full((len(min_ious), len(table)), FALSE), np.ones((len(min_ious), len(ignored)), bool)
    for detection in np.flatnonzero((table >= min_ious.min()).any(1)):
        is_open = is_free & (table[detection] >= min_ious[:, None])
        preference = np.where(is_open, table[detection] + 2 * ~ignored, -1)
        best = len(ignored) - 1 - preference[:, ::-1].argmax(1)  # Of equal boxes, pycocotools takes the last.
        rows = np.flatnonzero(is_open.any(1))
        assigned[rows, detection], is_free[rows, best[rows]] = best[rows], ignored[best[rows]]
    return assigned
