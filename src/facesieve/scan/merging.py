"""Merge rules, which reduce many overlapping candidates to one for each object."""

import functools
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from facesieve.arrays import Floats, Ints
from facesieve.kernels.compiler import kernel
from facesieve.model.parts import Part
from facesieve.scan.stage import CLASS, ROLL, SCORE, X0, X1, Y0, Y1, Candidates

_MAX_BLENDED_ROLL_DIFFERENCE = 0.6  # Radians. Averaging a face with an upside-down copy of it makes no sense.


class MergeRule(Part):
    def merge(self, candidates: Candidates) -> Candidates:
        """One candidate for each object, best first."""
        raise NotImplementedError

    def for_any_roll(self) -> "MergeRule":
        """The variant of this rule for `rotation="any"`.

        An early stage may get the roll wrong, so overlapping candidates with very different rolls should both survive.
        """
        return self


class VerticalIndex(NamedTuple):
    """Finds the candidates at about the same y as a given one, so that a merge need not compare all pairs.

    Those near candidate i are `top_down[starts[i] : stops[i]]`.
    """

    top_down: Ints  # The candidates' indices, sorted by the y of their centres.
    starts: Ints
    stops: Ints


def top_down_order(table: Floats) -> Ints:
    return (table[:, Y0] + table[:, Y1]).argsort(kind="stable")


@kernel
def index_vertically(table: Floats, top_down: Ints, max_distance: float) -> VerticalIndex:
    """Index the candidates whose centres are at most `max_distance` box heights above or below each one's."""
    ends = np.empty((2, len(table)), np.int64)
    for i in range(len(table)):
        for end, sign in enumerate((-1, 1)):
            # A binary search. Y0 + Y1 is twice a centre's y, so the distance is doubled too.
            limit = table[i, Y0] + table[i, Y1] + 2 * sign * max_distance * (table[i, Y1] - table[i, Y0])
            low, high = 0, len(table)
            while low < high:
                middle = (low + high) >> 1
                is_above = table[top_down[middle], Y0] + table[top_down[middle], Y1] < limit
                low, high = (middle + 1, high) if is_above else (low, middle)
            ends[end, i] = low
    return VerticalIndex(top_down, starts=ends[0], stops=ends[1])


class _OverlapLimits(NamedTuple):
    """The fields of an `OverlapMerge`, in a form that a kernel can take."""

    max_iou: float
    max_inside: float
    blend_iou: float
    max_roll_difference: float
    max_iou_across_classes: float


@dataclass(frozen=True, eq=False)
class OverlapMerge(MergeRule, kind="overlap-merge"):
    """Greedy non-maximum suppression, with optional averaging of the suppressed boxes.

    A box is suppressed if its IoU with a better, kept box exceeds `max_iou`, or if more than the fraction `max_inside`
    of it lies inside that box. The kept box and its keypoints are averaged with the suppressed ones that have an IoU
    over `blend_iou` and a similar roll. Each counts with the weight exp(score).

    A box of another class is suppressed only if it is the same object, with an IoU over `max_iou_across_classes` as
    well. So one object gets one class, but a number plate may lie inside a car.
    """

    max_iou: float = 0.3
    max_inside: float = 1.0
    blend_iou: float = 1.0
    max_roll_difference: float = 180  # Degrees. Boxes whose rolls differ by more do not suppress each other.
    max_iou_across_classes: float = 0.5

    def check(self) -> None:
        self.require_number("max_iou", 0.05, 1)
        self.require_number("max_inside", 0.5, 1)
        self.require_number("blend_iou", 0, 1)
        self.require_number("max_roll_difference", 0, 180)
        self.require_number("max_iou_across_classes", 0, 1)

    def for_any_roll(self) -> MergeRule:
        return replace(self, max_roll_difference=60)

    @functools.cached_property
    def _limits(self) -> _OverlapLimits:
        return _OverlapLimits(**{name: float(value) for name, value in self.fields().items()})

    def merge(self, candidates: Candidates) -> Candidates:
        if len(candidates) < 2:
            return candidates
        table = candidates.table.copy()
        best_first = (-candidates.scores).argsort(kind="stable")
        kept = _suppress(table, best_first, top_down_order(table), self._limits)
        return Candidates(table.take(best_first[:kept], 0))


@kernel
def _suppress(table: Floats, best_first: Ints, top_down: Ints, limits: _OverlapLimits) -> int:
    """Move the indices of the kept boxes to the front of `best_first`, and return their number.

    The kept rows of `table` are blended in place.
    """
    # A box with this IoU is at most 1 / IoU times as tall, which limits how far away its centre can be.
    nearby = index_vertically(table, top_down, 0.5 / limits.max_iou)
    is_settled = np.empty(len(table), np.uint8)  # Already kept or suppressed.
    for i in range(len(table)):
        is_settled[i] = 0
    kept = 0
    for rank in range(len(table)):
        # 1. Keep the best box that is left.
        i = best_first[rank]
        if is_settled[i]:
            continue
        is_settled[i] = 1
        best_first[kept] = i
        kept += 1
        x0, y0, x1, y1 = table[i, X0], table[i, Y0], table[i, X1], table[i, Y1]
        total_weight = 1.0
        for position in range(nearby.starts[i], nearby.stops[i]):
            # 2. Suppress each box that overlaps it.
            j = nearby.top_down[position]
            overlap_width = min(x1, table[j, X1]) - max(x0, table[j, X0])
            if overlap_width <= 0 or is_settled[j]:
                continue
            overlap = overlap_width * (min(y1, table[j, Y1]) - max(y0, table[j, Y0]))
            area = (table[j, X1] - table[j, X0]) * (table[j, Y1] - table[j, Y0])
            iou = overlap / ((x1 - x0) * (y1 - y0) + area - overlap)
            roll_difference = table[j, ROLL] - table[i, ROLL]
            roll_difference -= 2 * np.pi * np.rint(roll_difference / (2 * np.pi))
            has_similar_roll = abs(roll_difference) * 180 / np.pi < limits.max_roll_difference + 1e-3
            if table[j, CLASS] != table[i, CLASS]:
                is_settled[j] = iou > max(limits.max_iou, limits.max_iou_across_classes) and has_similar_roll
                continue
            is_settled[j] = (iou > limits.max_iou or overlap / area > limits.max_inside) and has_similar_roll

            # 3. If it is close enough, add it to the kept box's running mean.
            if is_settled[j] and iou > limits.blend_iou and abs(roll_difference) < _MAX_BLENDED_ROLL_DIFFERENCE:
                table[j, ROLL] = table[i, ROLL] + roll_difference
                weight = np.exp(table[j, SCORE] - table[i, SCORE])
                total_weight += weight
                for column in range(table.shape[1]):
                    if column != SCORE:
                        table[i, column] += weight / total_weight * (table[j, column] - table[i, column])
    return kept
