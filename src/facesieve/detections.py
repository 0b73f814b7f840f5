"""What a detector returns."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from facesieve.arrays import Floats
from facesieve.errors import OptionError


@dataclass(frozen=True, eq=False)
class Detections:
    """The objects found in one image, as parallel float32 arrays with the most confident first.

    Coordinates are in pixels of the image as displayed. Any index, slice or mask gives `Detections` again.
    Iterating gives `Detections` of length one.
    """

    xyxy: Floats
    """(n, 4) left, top, right and bottom, clipped to the image."""

    confidence: Floats
    """(n,) the probability that the detection is right, from 0 to 1."""

    landmarks: Floats | None = None
    """(n, k, 2) x and y, or None if the model has none. They may lie outside the image."""

    def __post_init__(self) -> None:
        count = len(self.confidence)
        if np.shape(self.xyxy) != (count, 4):
            raise OptionError(f"xyxy must have shape ({count}, 4), not {np.shape(self.xyxy)}")
        if self.landmarks is not None and np.shape(self.landmarks)[::2] != (count, 2):
            raise OptionError(f"landmarks must have shape ({count}, k, 2), not {np.shape(self.landmarks)}")

    def __len__(self) -> int:
        return len(self.confidence)

    def __getitem__(self, index: Any) -> Self:
        if isinstance(index, int | np.integer):
            index = [index]
        landmarks = None if self.landmarks is None else self.landmarks[index]
        return type(self)(self.xyxy[index], self.confidence[index], landmarks)

    def __iter__(self) -> Iterator[Self]:
        return (self[index] for index in range(len(self)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Detections) and all(
            np.array_equal(ours, theirs) for ours, theirs in zip(vars(self).values(), vars(other).values(), strict=True)
        )

    def to_records(self) -> list[dict[str, Any]]:
        """Return a dict for each detection, with the keys "box", "confidence" and "landmarks", as in jsonl output."""
        boxes = self.xyxy.astype(float).round(2).tolist()
        confidences = self.confidence.astype(float).round(6).tolist()
        points = [None] * len(self) if self.landmarks is None else self.landmarks.astype(float).round(2).tolist()
        return [
            {"box": box, "confidence": confidence, "landmarks": landmarks}
            for box, confidence, landmarks in zip(boxes, confidences, points, strict=True)
        ]
