"""The papers' merge rules, which trust a place only if several nearby windows fire."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from facesieve.arrays import Array, Floats, Ints
from facesieve.kernels.compiler import kernel
from facesieve.scan.merging import MergeRule, OverlapMerge, rows_within
from facesieve.scan.pyramid import Window
from facesieve.scan.stage import SCORE, Candidates


@dataclass(frozen=True, eq=False)
class _NeighbourhoodMerge(MergeRule):
    max_distance: float  # Neighbours' centres are within this many box heights, across and down,
    scale_ratio: float  # and their sizes within this factor.
    min_count: int  # The detections needed in a neighbourhood, its own included.

    def check(self) -> None:
        self.require_number("max_distance", 1e-3, 4)
        self.require_number("scale_ratio", 1, 16)
        self.require_number("min_count", 1, 100, whole=True)

    def _survey(self, candidates: Candidates, *, maxima_only: bool) -> tuple[Candidates, Floats, Array]:
        """Candidates with enough neighbours, the best scores among those, and their summed boxes and count."""
        candidates = candidates[np.argsort(-candidates.scores, kind="stable")]
        best = np.full((len(candidates), self.min_count), -np.inf, np.float32)
        sums = np.zeros((len(candidates), 5))
        top_down, nearby = rows_within(candidates.table, self.max_distance)
        limits = float(self.max_distance), float(self.scale_ratio), maxima_only
        _survey(candidates.table, top_down, nearby, *limits, best, sums)
        enough = np.flatnonzero(np.isfinite(best[:, -1]))
        return candidates[enough], best[enough], sums[enough]


@dataclass(frozen=True, eq=False)
class MaximumMerge(_NeighbourhoodMerge, kind="maximum-merge"):
    """Heisele et al.: keep a detection that is the best of at least `min_count` in its neighbourhood.

    Its score becomes the last of those `min_count`, which is the highest threshold that it survives. So
    one scan gives the curve that a scan at every threshold would.
    """

    @classmethod
    def for_window(cls, window: Window, min_count: int = 3) -> Self:
        """The paper's neighbourhood: the window's own extent, and scales from 0.5 to 2."""
        return cls(window.height / 2 / window.box_height, 2, min_count)

    def merge(self, candidates: Candidates) -> Candidates:
        kept, best, _ = self._survey(candidates, maxima_only=True)
        return Candidates.of(kept.boxes, best[:, -1], kept.keypoints, kept.rolls)[
            np.argsort(-best[:, -1], kind="stable")
        ]


@dataclass(frozen=True, eq=False)
class ClusterMerge(_NeighbourhoodMerge, kind="cluster-merge"):
    """Rowley et al.: the centroids of places with enough detections, less those that overlap a stronger one.

    A place's strength is the mean of its `min_count` best scores, plus `count_weight` times the logarithm of
    its number of detections. Votes need that term, because many places get all of them.
    """

    max_iou: float = 0.15
    count_weight: float = 0.0

    def check(self) -> None:
        super().check()
        self.require_number("max_iou", 0.05, 1)
        self.require_number("count_weight", 0, 1000)

    def merge(self, candidates: Candidates) -> Candidates:
        kept, best, sums = self._survey(candidates, maxima_only=False)
        centroids = (sums[:, :4] / sums[:, 4:]).astype(np.float32)
        strengths = best.mean(1) + (self.count_weight * np.log(sums[:, 4])).astype(np.float32)
        return OverlapMerge(self.max_iou, 0.7).merge(Candidates.of(centroids, strengths, kept.keypoints, kept.rolls))


@kernel
def _survey(
    boxes: Floats,
    top_down: Ints,
    nearby: Array,
    max_distance: float,
    scale_ratio: float,
    maxima_only: bool,
    best: Floats,
    sums: Array,
) -> None:
    """`boxes` is a table of candidates, best first. Fills `best`, each row sorted, and `sums`: x0, y0, x1, y1, 1."""
    for i in range(len(boxes)):
        height = boxes[i, 3] - boxes[i, 1]
        for position in range(nearby[0, i], nearby[1, i]):
            j = top_down[position]
            if abs(boxes[j, 0] + boxes[j, 2] - boxes[i, 0] - boxes[i, 2]) > 2 * max_distance * height:
                continue
            if not 1 / scale_ratio <= (boxes[j, 3] - boxes[j, 1]) / height <= scale_ratio:
                continue
            if maxima_only and j < i:
                best[i, -1] = -np.inf
                break
            score = boxes[j, SCORE]
            for rank in range(best.shape[1]):
                best[i, rank], score = max(best[i, rank], score), min(best[i, rank], score)
            for side in range(4):
                sums[i, side] += boxes[j, side]
            sums[i, 4] += 1
