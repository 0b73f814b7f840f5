"""Matching detections to labelled objects, and the curves that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from facesieve.arrays import Array, Ints, Mask
from facesieve.datasets.example import Example
from facesieve.detections import Detections
from facesieve.errors import DataError
from facesieve.geometry import ious

MIN_IOU = 0.35
"""Lenient, so that detectors with square, tall and tight boxes are judged alike."""

FALSE = -1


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
        """For each object, whether it is found before one false positive more than allowed."""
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
    """Best first, each detection goes to the box that it overlaps most; a second on one object is false."""
    if len(examples) != len(detections):
        raise DataError(f"expected detections for {len(examples)} images, not {len(detections)}")
    rows, first = [], 0
    for image, (example, found) in enumerate(zip(examples, detections, strict=True)):
        numbers = first + np.cumsum(~example.ignored) - 1
        overlaps = ious(found.xyxy.astype(float), example.boxes)
        claimed = set()
        for index in np.lexsort((*found.xyxy.T[::-1], -found.confidence)):
            number = FALSE
            if overlaps[index].max(initial=0) >= min_iou:
                box = overlaps[index].argmax()
                if example.ignored[box]:
                    continue
                number = FALSE if box in claimed else numbers[box]
                claimed.add(box)
            rows.append((found.confidence[index], number, image, index))
        first += int((~example.ignored).sum())
    table = np.array(rows, float).reshape(-1, 4)
    table = table[np.lexsort((table[:, 1] != FALSE, -table[:, 0]))]  # A tie counts against the detector.
    objects, images, indices = table[:, 1:].T.astype(np.int64)
    return Matches(table[:, 0], objects, images, indices, first)
