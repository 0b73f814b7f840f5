"""The papers' merge rules. They accept a detection only if several nearby windows agree with it."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from facesieve.arrays import Array, Floats
from facesieve.kernels.compiler import kernel
from facesieve.scan.merging import MergeRule, OverlapMerge, VerticalIndex, index_vertically, top_down_order
from facesieve.scan.pyramid import Window
from facesieve.scan.stage import SCORE, X0, X1, Y0, Y1, Candidates


class _Neighbourhood(NamedTuple):
    """Which candidates count as neighbours; see `_NeighbourhoodMerge`."""

    max_distance: float
    scale_ratio: float
    maxima_only: bool  # Reject a candidate that has a better neighbour.


class _NeighbourTotals(NamedTuple):
    """For each candidate, totals over its neighbours, itself included."""

    best_scores: Floats  # (n, min_count) in falling order, and -inf where there are too few
    box_sums: Array  # (n, 4)
    counts: Array  # (n,)


@dataclass(frozen=True, eq=False)
class _NeighbourhoodMerge(MergeRule):
    max_distance: float  # Between the centres of neighbours, in box heights, in x and in y.
    scale_ratio: float  # The largest ratio between the heights of neighbours.
    min_count: int  # The number of neighbours that a candidate needs, counting itself.

    def check(self) -> None:
        self.require_number("max_distance", 1e-3, 4)
        self.require_number("scale_ratio", 1, 16)
        self.require_number("min_count", 1, 100, whole=True)

    def _with_enough_neighbours(
        self, candidates: Candidates, *, maxima_only: bool
    ) -> tuple[Candidates, _NeighbourTotals]:
        """The candidates that have `min_count` neighbours or more, best first, and the totals over those."""
        candidates = candidates[np.argsort(-candidates.scores, kind="stable")]
        totals = _NeighbourTotals(
            best_scores=np.full((len(candidates), self.min_count), -np.inf, np.float32),
            box_sums=np.zeros((len(candidates), 4)),
            counts=np.zeros(len(candidates)),
        )
        neighbourhood = _Neighbourhood(float(self.max_distance), float(self.scale_ratio), maxima_only)
        nearby = index_vertically(candidates.table, top_down_order(candidates.table), neighbourhood.max_distance)
        _sum_neighbours(candidates.table, nearby, neighbourhood, totals)
        kept = np.flatnonzero(np.isfinite(totals.best_scores[:, -1]))
        return candidates[kept], _NeighbourTotals(*(array[kept] for array in totals))


@dataclass(frozen=True, eq=False)
class MaximumMerge(_NeighbourhoodMerge, kind="maximum-merge"):
    """Heisele et al.'s rule: keep a candidate that is the best of at least `min_count` in its neighbourhood.

    Its score becomes the lowest of the `min_count` best scores there, which is the highest threshold at which it would
    survive. So a single scan gives the same curve as a scan at every threshold would.
    """

    @classmethod
    def for_window(cls, window: Window, min_count: int = 3) -> Self:
        """The paper's neighbourhood: the window's own extent, and scales from 0.5 to 2."""
        return cls(window.height / 2 / window.box_height, 2, min_count)

    def merge(self, candidates: Candidates) -> Candidates:
        kept, totals = self._with_enough_neighbours(candidates, maxima_only=True)
        scores = totals.best_scores[:, -1]
        return kept.with_scores(scores)[np.argsort(-scores, kind="stable")]


@dataclass(frozen=True, eq=False)
class ClusterMerge(_NeighbourhoodMerge, kind="cluster-merge"):
    """Rowley et al.'s rule: replace each cluster of candidates with its centroid, then suppress overlaps.

    A cluster's score is the mean of its `min_count` best scores, plus `count_weight` times the logarithm of its size. A
    voting classifier needs the second term to break ties, because many windows get every vote.
    """

    max_iou: float = 0.15
    count_weight: float = 0.0

    def check(self) -> None:
        super().check()
        self.require_number("max_iou", 0.05, 1)
        self.require_number("count_weight", 0, 1000)

    def merge(self, candidates: Candidates) -> Candidates:
        kept, totals = self._with_enough_neighbours(candidates, maxima_only=False)
        centroids = (totals.box_sums / totals.counts[:, None]).astype(np.float32)
        scores = totals.best_scores.mean(1) + (self.count_weight * np.log(totals.counts)).astype(np.float32)
        clusters = Candidates.of(centroids, scores, kept.keypoints, kept.rolls, kept.classes)
        return OverlapMerge(self.max_iou, max_inside=0.7).merge(clusters)


@kernel
def _sum_neighbours(
    table: Floats, nearby: VerticalIndex, neighbourhood: _Neighbourhood, totals: _NeighbourTotals
) -> None:
    """Fill in `totals` for a table of candidates that is sorted best first."""
    best = totals.best_scores
    for i in range(len(table)):
        height = table[i, Y1] - table[i, Y0]
        for position in range(nearby.starts[i], nearby.stops[i]):
            j = nearby.top_down[position]
            if abs(table[j, X0] + table[j, X1] - table[i, X0] - table[i, X1]) > 2 * neighbourhood.max_distance * height:
                continue
            if not 1 / neighbourhood.scale_ratio <= (table[j, Y1] - table[j, Y0]) / height <= neighbourhood.scale_ratio:
                continue
            if neighbourhood.maxima_only and j < i:
                best[i, -1] = -np.inf
                break
            score = table[j, SCORE]
            for rank in range(best.shape[1]):  # Insert it in order.
                best[i, rank], score = max(best[i, rank], score), min(best[i, rank], score)
            for side in range(4):
                totals.box_sums[i, side] += table[j, side]
            totals.counts[i] += 1
