"""The contract between a detector and its stages."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from facesieve.arrays import Array, Floats
from facesieve.parts import Part
from facesieve.scan.pyramid import Pyramid, Window


@dataclass(frozen=True, slots=True)
class Candidates:
    """Parallel float32 arrays, in the image's coordinates."""

    boxes: Floats  # (n, 4) x0, y0, x1, y1; not clipped
    scores: Floats  # (n,) in the units of the stage that gave them; higher is more likely
    keypoints: Floats  # (n, k, 2); k is 0 until a stage places some

    @classmethod
    def without_keypoints(cls, boxes: Array, scores: Array) -> Self:
        boxes, scores = np.ascontiguousarray(boxes, np.float32), np.ascontiguousarray(scores, np.float32)
        return cls(boxes, scores, np.empty((len(scores), 0, 2), np.float32))

    @classmethod
    def join(cls, pieces: Sequence[Self]) -> Self:
        """Keypoints are kept if all the pieces have as many."""
        counts = {piece.keypoints.shape[1] for piece in pieces}
        kept = counts.pop() if len(counts) == 1 else 0
        columns = zip(*((p.boxes, p.scores, p.keypoints[:, :kept]) for p in pieces), strict=True)
        return cls(*map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: Array | slice) -> Self:
        return type(self)(self.boxes[index], self.scores[index], self.keypoints[index])


class Stage(Part):
    """Features plus a classifier. `run` may be called from several threads at once."""

    def run(self, pyramid: Pyramid, candidates: Candidates | None, threshold: float) -> Candidates:
        """Score windows, and return those that reach `threshold`, with better boxes if it can.

        `candidates` is `None` for a detector's first stage, which searches all scanned levels.
        The result must not depend on the number of `pyramid.workers`.
        """
        raise NotImplementedError

    def check_place(self, window: Window, *, first: bool) -> None:
        """Raise `ModelError` unless the stage can run with this window, as the first or as a later one."""
        raise NotImplementedError

    def describe(self) -> str:
        """A line for people."""
        raise NotImplementedError


def run_stages(stages: Sequence[Stage], thresholds: Sequence[float], pyramid: Pyramid) -> Candidates:
    candidates = stages[0].run(pyramid, None, thresholds[0])
    for stage, threshold in zip(stages[1:], thresholds[1:], strict=True):
        candidates = stage.run(pyramid, candidates, threshold)
    return candidates
