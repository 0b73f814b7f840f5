"""What a detector returns."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from facesieve.arrays import Array, Floats
from facesieve.errors import OptionError


@dataclass(frozen=True, eq=False)
class Detections:
    """The objects found in one image, as parallel arrays with the most confident first.

    Coordinates are in pixels of the image as displayed. Any index, slice or mask gives `Detections` again.
    Iterating gives `Detections` of length one.
    """

    xyxy: Floats
    """(n, 4) left, top, right and bottom, clipped to the image."""

    confidence: Floats
    """(n,) the probability that the detection is right, from 0 to 1."""

    landmarks: Floats | None = None
    """(n, k, 2) x and y, or None if the model has none. They may lie outside the image."""

    labels: Array | None = None
    """(n,) the name of each object's class, such as "face". None only for boxes that no detector made."""

    track_ids: Array | None = None
    """(n,) in a video, a number that stays with an object from frame to frame. None for a photo."""

    def __post_init__(self) -> None:
        count = len(self.confidence)
        if np.shape(self.xyxy) != (count, 4):
            raise OptionError(f"xyxy must have shape ({count}, 4), not {np.shape(self.xyxy)}")
        if self.landmarks is not None and np.shape(self.landmarks)[::2] != (count, 2):
            raise OptionError(f"landmarks must have shape ({count}, k, 2), not {np.shape(self.landmarks)}")
        for name, values in (("labels", self.labels), ("track_ids", self.track_ids)):
            if values is not None and np.shape(values) != (count,):
                raise OptionError(f"{name} must have shape ({count},), not {np.shape(values)}")

    @property
    def xywh(self) -> Floats:
        """(n, 4) left, top, width and height."""
        return np.hstack([self.xyxy[:, :2], self.xyxy[:, 2:] - self.xyxy[:, :2]])

    def __len__(self) -> int:
        return len(self.confidence)

    def __getitem__(self, index: Any) -> Self:
        if isinstance(index, int | np.integer):
            index = [index]
        fields: list[Any] = [None if values is None else values[index] for values in vars(self).values()]
        return type(self)(*fields)

    def __iter__(self) -> Iterator[Self]:
        return (self[index] for index in range(len(self)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Detections) and all(
            np.array_equal(ours, theirs) for ours, theirs in zip(vars(self).values(), vars(other).values(), strict=True)
        )

    def to_records(self) -> list[dict[str, Any]]:
        """Return a dict for each detection, as in jsonl output.

        Its keys are "box", "confidence" and "landmarks", and "label" and "track" where those are known.
        """
        boxes = self.xyxy.astype(float).round(2).tolist()
        confidences = self.confidence.astype(float).round(6).tolist()
        points = [None] * len(self) if self.landmarks is None else self.landmarks.astype(float).round(2).tolist()
        columns = {"box": boxes, "confidence": confidences, "landmarks": points}
        for key, values in (("label", self.labels), ("track", self.track_ids)):
            if values is not None:
                columns[key] = values.tolist()
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
