"""Merge rules: from many overlapping candidates to one for each object."""

from dataclasses import dataclass

import numpy as np

from facesieve.arrays import Array, Floats, Ints
from facesieve.kernels.compiler import kernel
from facesieve.parts import Part
from facesieve.scan.stage import Candidates


class MergeRule(Part):
    def merge(self, candidates: Candidates) -> Candidates:
        """One candidate for each object, best first."""
        raise NotImplementedError


def rows_within(boxes: Floats, reach: float) -> tuple[Ints, Array]:
    """The boxes' order by middle, top down, and (2, n) ranges in it within `reach` heights of each box."""
    middles = (boxes[:, 1] + boxes[:, 3]) / 2
    top_down = np.argsort(middles, kind="stable")
    distances = (boxes[:, 3] - boxes[:, 1]) * np.float32(reach)
    return top_down, middles[top_down].searchsorted((middles - distances, middles + distances))


@dataclass(frozen=True, eq=False)
class OverlapMerge(MergeRule, kind="overlap-merge"):
    """Greedy suppression, best first.

    A weaker box goes if its IoU with a kept one exceeds `max_iou`, or more than `max_inside` of it lies in
    one. A kept box and its keypoints become the mean of those that it suppressed at an IoU over
    `blend_iou`, weighted by exp(score).
    """

    max_iou: float = 0.3
    max_inside: float = 1.0
    blend_iou: float = 1.0

    def check(self) -> None:
        self.require_number("max_iou", 0.05, 1)
        self.require_number("max_inside", 0.5, 1)
        self.require_number("blend_iou", 0, 1)

    def merge(self, candidates: Candidates) -> Candidates:
        boxes, keypoints = candidates.boxes.copy(), candidates.keypoints.copy()
        best_first = np.argsort(-candidates.scores, kind="stable")
        # A box that reaches the IoU is at most 1 / IoU times as tall, which bounds its middle.
        top_down, nearby = rows_within(boxes, 0.5 / self.max_iou)
        limits = float(self.max_iou), float(self.max_inside), float(self.blend_iou)
        kept = _suppress(boxes, candidates.scores, keypoints, best_first, top_down, nearby, *limits)
        return Candidates(boxes, candidates.scores, keypoints)[best_first[:kept]]


@kernel
def _suppress(
    boxes: Floats,
    scores: Floats,
    keypoints: Floats,
    best_first: Ints,
    top_down: Ints,
    nearby: Array,
    max_iou: float,
    max_inside: float,
    blend_iou: float,
) -> int:
    """Move the kept indices to the front of `best_first`, blend in place, and return their number."""
    settled = np.empty(len(scores), np.uint8)
    for i in range(len(scores)):
        settled[i] = 0
    kept = 0
    for rank in range(len(scores)):
        i = best_first[rank]
        if settled[i]:
            continue
        settled[i] = 1
        best_first[kept] = i
        kept += 1
        x0, y0, x1, y1 = boxes[i, 0], boxes[i, 1], boxes[i, 2], boxes[i, 3]
        total = 1.0
        for position in range(nearby[0, i], nearby[1, i]):
            j = top_down[position]
            across = min(x1, boxes[j, 2]) - max(x0, boxes[j, 0])
            if across <= 0 or settled[j]:
                continue
            shared = across * (min(y1, boxes[j, 3]) - max(y0, boxes[j, 1]))
            area = (boxes[j, 2] - boxes[j, 0]) * (boxes[j, 3] - boxes[j, 1])
            iou = shared / ((x1 - x0) * (y1 - y0) + area - shared)
            settled[j] = iou > max_iou or shared / area > max_inside
            if settled[j] and iou > blend_iou:
                weight = np.exp(scores[j] - scores[i])
                total += weight
                for side in range(4):
                    boxes[i, side] += weight / total * (boxes[j, side] - boxes[i, side])
                for k in range(keypoints.shape[1]):
                    for axis in range(2):
                        keypoints[i, k, axis] += weight / total * (keypoints[j, k, axis] - keypoints[i, k, axis])
    return kept
