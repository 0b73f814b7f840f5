"""The contract between a detector and its stages."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from facesieve.arrays import Array, Floats
from facesieve.model.parts import Part
from facesieve.scan.pyramid import Pyramid, Window

X0, Y0, X1, Y1, SCORE, ROLL, POINTS = range(7)
"""The columns of a table of candidates. From `POINTS` on, they hold the x and y of each keypoint."""

QUARTER = np.pi / 2
"""A quarter turn, in radians."""


@dataclass(frozen=True, slots=True)
class Candidates:
    """A contiguous float32 table with a row for each candidate, in the image's coordinates."""

    table: Floats

    @classmethod
    def of(cls, boxes: Array, scores: Array | float, keypoints: Array | None = None, rolls: Array | float = 0) -> Self:
        count = 0 if keypoints is None else keypoints.shape[1]
        table = np.empty((len(boxes), POINTS + 2 * count), np.float32)
        table[:, :4], table[:, SCORE], table[:, ROLL] = boxes, scores, rolls
        if keypoints is not None:
            table[:, POINTS:] = keypoints.reshape(len(boxes), 2 * count)
        return cls(table)

    @classmethod
    def join(cls, pieces: Sequence[Self]) -> Self:
        """Keypoints are kept if all the pieces have as many."""
        widths = {piece.table.shape[1] for piece in pieces}
        kept = widths.pop() if len(widths) == 1 else POINTS
        return cls(np.concatenate([piece.table[:, :kept] for piece in pieces]))

    @property
    def boxes(self) -> Floats:
        """(n, 4) around each object as if it were turned upright about its centre; not clipped."""
        return self.table[:, :4]

    @property
    def scores(self) -> Floats:
        """(n,) in the units of the stage that gave them; higher is more likely."""
        return self.table[:, SCORE]

    @property
    def rolls(self) -> Floats:
        """(n,) clockwise radians from upright."""
        return self.table[:, ROLL]

    @property
    def keypoints(self) -> Floats:
        """(n, k, 2); k is 0 until a stage places some."""
        return self.table[:, POINTS:].reshape(len(self), (self.table.shape[1] - POINTS) // 2, 2)

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, index: Array | slice) -> Self:
        return type(self)(self.table[index])


class Stage(Part):
    """Features plus a classifier. `run` may be called from several threads at once."""

    @property
    def input_channels(self) -> int:
        """The bytes in a pixel of the pyramid that it reads: 1 for gray, 4 for colour."""
        return 1

    def run(self, pyramid: Pyramid, candidates: Candidates | None, threshold: float) -> Candidates:
        """Score windows, and return those that reach `threshold`, with better boxes if it can.

        `candidates` is `None` for a detector's first stage, which searches all scanned levels.
        The result must not depend on the number of `pyramid.workers`.
        """
        raise NotImplementedError

    def check_place(self, window: Window, *, first: bool) -> None:
        """Raise `ModelError` unless the stage can run with this window, as the first or as a later one."""
        raise NotImplementedError

    def for_effort(self, effort: int) -> "Stage":
        """The stage's form for an index into `EFFORTS`. Most differ only in their threshold."""
        return self

    def for_all_quarters(self, window: Window) -> "Stage | None":
        """The stage's form in a search that also takes objects sideways and upside down, if it has one."""
        return None

    def describe(self) -> str:
        """A line for people."""
        raise NotImplementedError


def run_stages(stages: Sequence[Stage], thresholds: Sequence[float], pyramid: Pyramid) -> Candidates:
    candidates = stages[0].run(pyramid, None, thresholds[0])
    for stage, threshold in zip(stages[1:], thresholds[1:], strict=True):
        candidates = stage.run(pyramid, candidates, threshold)
    return candidates
