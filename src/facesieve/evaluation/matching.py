"""Matching detections to labelled objects, and the curves that follow from it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from facesieve.arrays import Array, Ints, Mask
from facesieve.datasets.example import Example
from facesieve.detections import Detections
from facesieve.errors import DataError
from facesieve.geometry import intersections, ious, sizes

MIN_IOU = 0.35
"""It is low, so that detectors with square, tall and tight boxes are judged alike."""

FALSE = -1
"""In `Matches.objects`, a false positive."""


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


def match(examples: Sequence[Example], detections: Sequence[Detections], min_iou: float = MIN_IOU) -> Matches:
    """Match detections to objects, best first. Each is a hit or a false positive, or is on an ignored region.

    Examples whose `matching` is "coco", as all from `read_dataset` are, follow the rule of pycocotools. The others
    follow that of Pascal VOC, as the face benchmarks do.
    """
    if len(examples) != len(detections):
        raise DataError(f"expected detections for {len(examples)} images, not {len(detections)}")
    rows, first = [], 0
    for image, (example, found) in enumerate(zip(examples, detections, strict=True)):
        numbers = first + np.cumsum(~example.ignored) - 1
        assign = _assign_as_coco if example.matching == "coco" else _assign_as_voc
        order = np.lexsort((*found.xyxy.T[::-1], -found.confidence))
        for index, box in zip(order, assign(found.xyxy[order].astype(float), example, min_iou), strict=True):
            if box is None:
                rows.append((found.confidence[index], FALSE, image, index))
            elif not example.ignored[box]:
                rows.append((found.confidence[index], numbers[box], image, index))
        first += int((~example.ignored).sum())
    table = np.array(rows, float).reshape(-1, 4)
    table = table[np.lexsort((table[:, 1] != FALSE, -table[:, 0]))]  # A tie counts against the detector.
    objects, images, indices = table[:, 1:].T.astype(np.int64)
    return Matches(table[:, 0], objects, images, indices, first)


def _assign_as_voc(found: Array, example: Example, min_iou: float) -> Iterator[int | None]:
    """For each detection, the box that it overlaps most. It is None if there is none, or that object is taken."""
    is_free = np.ones(len(example.boxes), bool)
    for overlaps in ious(found, example.boxes):
        box = _best(overlaps, overlaps >= min_iou)
        if box is None or not is_free[box]:
            yield None
        else:
            is_free[box] = example.ignored[box]
            yield box


def _assign_as_coco(found: Array, example: Example, min_iou: float) -> Iterator[int | None]:
    """For each detection, the best object that is not yet taken, or else an ignored region, or else None."""
    table = ious(found, example.boxes)
    # A crowd holds many objects, so what counts is how much of the detection lies inside it.
    crowds = [box for box, info in enumerate(example.box_info) if info.is_crowd]
    areas = np.maximum(sizes(found).prod(1, keepdims=True), 1e-12)
    table[:, crowds] = intersections(found, example.boxes[crowds]) / areas
    is_free = ~example.ignored
    for overlaps in table:
        is_close = overlaps >= min_iou
        box = _best(overlaps, is_close & is_free)
        if box is None:
            yield _best(overlaps, is_close & example.ignored)
        else:
            is_free[box] = False
            yield box


def _best(overlaps: Array, allowed: Mask) -> int | None:
    return int(np.where(allowed, overlaps, -1).argmax()) if allowed.any() else None
