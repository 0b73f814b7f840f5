"""The interface of a stage, and the candidates that pass from one stage to the next.

A stage is one step of a detector. The first stage searches the whole image, and each later one scores only the
candidates that the stage before it let through.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from facesieve.arrays import Array, Floats, Ints
from facesieve.model.parts import Part
from facesieve.scan.pyramid import Pyramid, Window

X0, Y0, X1, Y1, SCORE, ROLL, CLASS, POINTS = range(8)
"""The columns of a table of candidates. From `POINTS` on, they hold the x and y of each keypoint."""

QUARTER = np.pi / 2
"""A quarter turn, in radians."""


@dataclass(frozen=True, slots=True)
class Candidates:
    """Possible objects, as a contiguous float32 table with one row for each. Coordinates are the image's."""

    table: Floats

    @classmethod
    def of(
        cls,
        boxes: Array,
        scores: Array | float,
        keypoints: Array | None = None,
        rolls: Array | float = 0,
        classes: Array | int = 0,
    ) -> Self:
        count = 0 if keypoints is None else keypoints.shape[1]
        table = np.empty((len(boxes), POINTS + 2 * count), np.float32)
        table[:, :4], table[:, SCORE], table[:, ROLL], table[:, CLASS] = boxes, scores, rolls, classes
        if keypoints is not None:
            table[:, POINTS:] = keypoints.reshape(len(boxes), 2 * count)
        return cls(table)

    @classmethod
    def join(cls, pieces: Sequence[Self]) -> Self:
        """Concatenate the pieces. Keypoints are kept only if all pieces have the same number."""
        widths = {piece.table.shape[1] for piece in pieces}
        kept = widths.pop() if len(widths) == 1 else POINTS
        return cls(np.concatenate([piece.table[:, :kept] for piece in pieces]))

    @property
    def boxes(self) -> Floats:
        """(n, 4) the box that each object would have if it were rotated upright about its centre. Not clipped."""
        return self.table[:, :4]

    @property
    def scores(self) -> Floats:
        """(n,) in the units of the stage that gave them. A higher score means a likelier object."""
        return self.table[:, SCORE]

    @property
    def rolls(self) -> Floats:
        """(n,) clockwise radians from upright."""
        return self.table[:, ROLL]

    @property
    def classes(self) -> Ints:
        """(n,) indices into the detector's `labels`. They are 0 until a stage has told the classes apart."""
        return self.table[:, CLASS].astype(np.int64)

    @property
    def keypoints(self) -> Floats:
        """(n, k, 2), where k is 0 until a stage has located keypoints."""
        return self.table[:, POINTS:].reshape(len(self), (self.table.shape[1] - POINTS) // 2, 2)

    def with_scores(self, scores: Array) -> Self:
        table = self.table.copy()
        table[:, SCORE] = scores
        return type(self)(table)

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, index: Array | slice) -> Self:
        return type(self)(self.table[index])


class Stage(Part):
    """Features plus a classifier. `run` may be called from several threads at once."""

    @property
    def input_channels(self) -> int:
        """The bytes per pixel of the pyramid that the stage reads: 1 for gray, 4 for colour."""
        return 1

    @property
    def class_count(self) -> int:
        """The number of classes that the stage tells apart. With 1, it leaves each candidate's class as it is."""
        return 1

    def run(self, pyramid: Pyramid, candidates: Candidates | None, threshold: float) -> Candidates:
        """Return the candidates that score `threshold` or more. A stage may also correct their boxes.

        `candidates` is `None` for a detector's first stage, which searches the whole pyramid. The result must not
        depend on the number of `pyramid.workers`.
        """
        raise NotImplementedError

    def check_place(self, window: Window, *, first: bool) -> None:
        """Raise `ModelError` unless the stage can run with this window and at this position in a detector."""
        raise NotImplementedError

    def for_effort(self, effort: int) -> "Stage":
        """The variant of this stage for an index into `EFFORTS`. Most stages need only another threshold."""
        return self

    def for_any_roll(self, window: Window) -> "Stage | None":
        """The variant of this stage that also finds objects sideways and upside down, or None if it has none."""
        return None

    def describe(self) -> str:
        """A one-line description, as `facesieve models` prints it."""
        raise NotImplementedError


def run_stages(stages: Sequence[Stage], thresholds: Sequence[float], pyramid: Pyramid) -> Candidates:
    candidates = stages[0].run(pyramid, None, thresholds[0])
    for stage, threshold in zip(stages[1:], thresholds[1:], strict=True):
        candidates = stage.run(pyramid, candidates, threshold)
    return candidates
