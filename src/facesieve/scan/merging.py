"""Merge rules: from many overlapping candidates to one for each object."""

from dataclasses import dataclass, replace

import numpy as np

from facesieve.arrays import Floats, Ints
from facesieve.kernels.compiler import kernel
from facesieve.model.parts import Part
from facesieve.scan.stage import ROLL, SCORE, Candidates

_MAX_BLENDED_ROLL_DIFFERENCE = 0.6  # Radians. A face and its upside-down double have no useful mean.


class MergeRule(Part):
    def merge(self, candidates: Candidates) -> Candidates:
        """One candidate for each object, best first."""
        raise NotImplementedError

    def for_all_quarters(self) -> "MergeRule":
        """The rule's form in a search of all rolls, where an early guess at an object's roll may be wrong."""
        return self


def rows_within(table: Floats, max_distance: float) -> tuple[Ints, Ints]:
    """The candidates' order by middle, top down, and (2, n) ranges in it within `max_distance` heights of each."""
    top_down = (table[:, 1] + table[:, 3]).argsort(kind="stable")
    return top_down, _ranges(table, top_down, float(max_distance))


@kernel
def _ranges(table: Floats, top_down: Ints, max_distance: float) -> Ints:
    ranges = np.empty((2, len(table)), np.int64)
    for i in range(len(table)):
        for end in range(2):
            limit = table[i, 1] + table[i, 3] + (4 * end - 2) * max_distance * (table[i, 3] - table[i, 1])
            low, high = 0, len(table)
            while low < high:
                middle = (low + high) >> 1
                is_above = table[top_down[middle], 1] + table[top_down[middle], 3] < limit
                low, high = (middle + 1, high) if is_above else (low, middle)
            ranges[end, i] = low
    return ranges


@dataclass(frozen=True, eq=False)
class OverlapMerge(MergeRule, kind="overlap-merge"):
    """Greedy suppression, best first.

    A weaker box goes if its IoU with a kept one exceeds `max_iou`, or more than `max_inside` of it lies in
    one. A kept box and its keypoints become the mean of those that it suppressed at an IoU over
    `blend_iou` and a like roll, weighted by exp(score).
    """

    max_iou: float = 0.3
    max_inside: float = 1.0
    blend_iou: float = 1.0
    max_roll_difference: float = 180  # Degrees. Boxes whose rolls differ by more leave each other alone.

    def check(self) -> None:
        self.require_number("max_iou", 0.05, 1)
        self.require_number("max_inside", 0.5, 1)
        self.require_number("blend_iou", 0, 1)
        self.require_number("max_roll_difference", 0, 180)

    def for_all_quarters(self) -> MergeRule:
        return replace(self, max_roll_difference=60)

    def merge(self, candidates: Candidates) -> Candidates:
        if len(candidates) < 2:
            return candidates
        table = candidates.table.copy()
        best_first = (-candidates.scores).argsort(kind="stable")
        # A box that reaches the IoU is at most 1 / IoU times as tall, which bounds its middle.
        top_down, nearby = rows_within(table, 0.5 / self.max_iou)
        limits = float(self.max_iou), float(self.max_inside), float(self.blend_iou), float(self.max_roll_difference)
        return Candidates(table.take(best_first[: _suppress(table, best_first, top_down, nearby, *limits)], 0))


@kernel
def _suppress(
    table: Floats,
    best_first: Ints,
    top_down: Ints,
    nearby: Ints,
    max_iou: float,
    max_inside: float,
    blend_iou: float,
    max_roll_difference: float,
) -> int:
    """Move the kept indices to the front of `best_first`, blend in place, and return their number."""
    settled = np.empty(len(table), np.uint8)
    for i in range(len(table)):
        settled[i] = 0
    kept = 0
    for rank in range(len(table)):
        i = best_first[rank]
        if settled[i]:
            continue
        settled[i] = 1
        best_first[kept] = i
        kept += 1
        x0, y0, x1, y1 = table[i, 0], table[i, 1], table[i, 2], table[i, 3]
        total = 1.0
        for position in range(nearby[0, i], nearby[1, i]):
            j = top_down[position]
            across = min(x1, table[j, 2]) - max(x0, table[j, 0])
            if across <= 0 or settled[j]:
                continue
            shared = across * (min(y1, table[j, 3]) - max(y0, table[j, 1]))
            area = (table[j, 2] - table[j, 0]) * (table[j, 3] - table[j, 1])
            iou = shared / ((x1 - x0) * (y1 - y0) + area - shared)
            roll_difference = table[j, ROLL] - table[i, ROLL]
            roll_difference -= 2 * np.pi * np.rint(roll_difference / (2 * np.pi))
            settled[j] = (iou > max_iou or shared / area > max_inside) and abs(
                roll_difference
            ) * 180 / np.pi < max_roll_difference + 1e-3
            if settled[j] and iou > blend_iou and abs(roll_difference) < _MAX_BLENDED_ROLL_DIFFERENCE:
                table[j, ROLL] = table[i, ROLL] + roll_difference
                weight = np.exp(table[j, SCORE] - table[i, SCORE])
                total += weight
                for column in range(table.shape[1]):
                    if column != SCORE:
                        table[i, column] += weight / total * (table[j, column] - table[i, column])
    return kept
