"""How `blur` looks for faces: several searches of one picture, whose detections are fused.

A face tends to be found by every search, and a chance pattern by one. So the mean of their confidences tells a weak
face from a false one better than any single search does.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np

from facesieve.arrays import Bytes, Floats, Ints
from facesieve.detections import Detections
from facesieve.detector import Detector
from facesieve.geometry import ious, sizes
from facesieve.kernels.compiler import kernel
from facesieve.options import SMALLEST_SIZE, Rotation, SearchOptions, checked

BLUR_SEARCH = SearchOptions(effort="thorough", rotation="any")
"""The search options that `blur` uses where the caller gives none. `min_size` is half of the model's own."""

_WEAKEST = 0.005  # Detections with less confidence change no mean enough to matter.
_MIRRORED_SIZE_FACTOR = 5 / 3  # The mirrored search starts at larger faces, so it also sees them at another scale.
_CLEARLY_A_FACE, _SIDEWAYS_DISCOUNT = 0.9, 0.2
_HUGE = 0.08  # A box with this fraction of the picture's area.
_SAME_FACE_IOU = 0.4
_PEER_CONFIDENCE = 0.3  # A fused box holds each of its boxes that has this fraction of the best one's confidence.


@dataclass(frozen=True)
class BlurSearch:
    detector: Detector
    options: SearchOptions  # Complete and checked.

    @classmethod
    def of(cls, detector: Detector, given: SearchOptions) -> "BlurSearch":
        """An option that is None counts as not given."""
        options = BLUR_SEARCH | {"min_size": max(detector.min_size / 2, SMALLEST_SIZE)}
        options |= {name: value for name, value in given.items() if value is not None}  # type: ignore[typeddict-item]
        return cls(detector, checked(options, detector.min_size))

    @property
    def sure(self) -> float:
        """The confidence from which one search alone is believed."""
        return self.detector.threshold if self.options["threshold"] is None else self.options["threshold"]

    def quickly(self, pixels: Bytes) -> Detections:
        """What `detect` finds at its defaults, and the weaker detections of the same search."""
        return self._search(pixels, self._usual_size)

    def fully(self, pixels: Bytes) -> Detections:
        """Everything that `quickly` finds, and also faces that are smaller, less clear, or turned."""
        usual = self.quickly(pixels)
        found = fuse([usual, *self._finely(pixels, "upright")], self.sure)
        if self.options["rotation"] == "upright":
            return found
        # A search at every rotation takes four times as long, so it is as fine only if the picture seems to be turned.
        turned = self._search(pixels, self._usual_size, rotation="any")
        is_upright = (ious(turned.xyxy, usual.xyxy[usual.confidence >= self.sure]) > _SAME_FACE_IOU).any(1)
        is_sure = turned.confidence >= self.sure
        # Most sideways detections are false, so one search alone is believed only from a higher confidence.
        believed = max(_CLEARLY_A_FACE, self.sure) if self.options["threshold"] is None else self.sure
        if (is_sure & ~is_upright).sum() > (is_sure & is_upright).sum():
            turned = fuse([self._doubting_huge(turned, pixels), *self._finely(pixels, "any")], believed)
        else:
            turned = self._doubting_huge(turned[is_sure & ~is_upright], pixels)
            turned.confidence[turned.confidence < believed] *= _SIDEWAYS_DISCOUNT
        return fuse([found, turned], self.sure, averages=False)

    @property
    def _least_size(self) -> float:
        return self.options["min_size"] or self.detector.min_size

    @property
    def _usual_size(self) -> float:
        return max(self._least_size, self.detector.min_size)

    def _finely(self, pixels: Bytes, rotation: Rotation) -> list[Detections]:
        """Search the picture and its mirror image, at the chosen effort."""
        options = SearchOptions(effort=self.options["effort"], rotation=rotation)
        mirrored = self._search(pixels[:, ::-1], _MIRRORED_SIZE_FACTOR * self._least_size, **options)
        boxes = mirrored.xyxy.copy()
        boxes[:, [0, 2]] = pixels.shape[1] - boxes[:, [2, 0]]
        both = self._search(pixels, self._least_size, **options), replace(mirrored, xyxy=boxes)
        return [self._doubting_huge(found, pixels) for found in both]

    def _doubting_huge(self, found: Detections, pixels: Bytes) -> Detections:
        """Make each huge box less than sure, so that it counts only if the searches agree on it.

        A false one would ruin the picture, and `detect` seldom misses a face of that size.
        """
        if self.options["threshold"] is not None:
            return found
        is_huge = sizes(found.xyxy).prod(1) > _HUGE * pixels.shape[0] * pixels.shape[1]
        ceiling = np.where(is_huge, 0.99 * self.sure, 1).astype(np.float32)
        return replace(found, confidence=np.minimum(found.confidence, ceiling))

    def _search(self, pixels: Bytes, size: float, **options: Unpack[SearchOptions]) -> Detections:
        largest = self.options["max_size"]
        settings = self.options | {"effort": "balanced", "rotation": "upright", "channels": "rgb"}
        settings |= {"min_size": min(size, largest or size), "threshold": min(_WEAKEST, self.sure)}
        return replace(self.detector.detect(pixels, **settings | options), landmarks=None)


def fuse(searches: Sequence[Detections], sure: float, *, averages: bool = True) -> Detections:
    """One detection for each face that any of the searches found, best first.

    Its confidence is the highest of theirs if that reaches `sure`, and otherwise their mean. Without `averages` it is
    always the highest, for searches that cannot all see the same faces.
    """
    order = np.argsort(-np.concatenate([found.confidence for found in searches]), kind="stable")
    boxes = np.concatenate([found.xyxy for found in searches])[order]
    confidence = np.concatenate([found.confidence for found in searches])[order]
    labels = np.concatenate([np.asarray(found.labels) for found in searches])[order]
    classes = np.unique(labels, return_inverse=True)[1]
    leaders = _fuse_groups(boxes, confidence, classes, np.float32(sure), len(searches) if averages else 1)
    fused = Detections(boxes, confidence, labels=labels)[leaders == np.arange(len(leaders))]
    return fused[np.argsort(-fused.confidence, kind="stable")]


@kernel
def _fuse_groups(boxes: Floats, confidence: Floats, classes: Ints, sure: np.float32, searches: int) -> Ints:
    """Group the boxes, which are best first, and write each group's result over its best box: its leader.

    Return the index of each box's leader.
    """
    leaders = np.empty(len(boxes), np.int64)
    for i in range(len(boxes)):
        leaders[i] = i
    for best in range(len(boxes)):
        if leaders[best] != best:
            continue
        x0, y0, x1, y1 = boxes[best, 0], boxes[best, 1], boxes[best, 2], boxes[best, 3]
        total = confidence[best]
        for i in range(best + 1, len(boxes)):
            width, height = min(x1, boxes[i, 2]) - max(x0, boxes[i, 0]), min(y1, boxes[i, 3]) - max(y0, boxes[i, 1])
            if width <= 0 or height <= 0 or leaders[i] != i or classes[i] != classes[best]:
                continue
            areas = (x1 - x0) * (y1 - y0) + (boxes[i, 2] - boxes[i, 0]) * (boxes[i, 3] - boxes[i, 1])
            if width * height <= _SAME_FACE_IOU * (areas - width * height):
                continue
            leaders[i], total = best, total + confidence[i]
            if confidence[i] >= min(_PEER_CONFIDENCE * confidence[best], sure):
                for axis in range(2):
                    boxes[best, axis] = min(boxes[best, axis], boxes[i, axis])
                    boxes[best, axis + 2] = max(boxes[best, axis + 2], boxes[i, axis + 2])
        if confidence[best] < sure:
            confidence[best] = min(total / searches, confidence[best])
    return leaders
