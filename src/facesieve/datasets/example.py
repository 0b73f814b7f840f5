"""One labelled image. A data set is a sequence of these; no pixels are held until asked for."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from facesieve.arrays import Array, Bytes, Mask
from facesieve.geometry import turned_objects
from facesieve.images import read_gray, read_picture
from facesieve.scan.turning import turn_image


@dataclass(frozen=True)
class Example:
    image: Path | Array
    boxes: Array  # (n, 4) x0, y0, x1, y1 in the image as displayed
    ignored: Mask  # (n,) regions that are neither an object nor background
    keypoints: Array  # (n, k, 2), NaN where unknown
    exhaustive: bool = True  # Every object is boxed, so the rest of the image is safe to mine.
    tags: Mapping[str, Any] = field(default_factory=dict)  # The image's entry in its annotation file.
    box_tags: tuple[Mapping[str, Any], ...] = ()  # Each box's entry.

    @classmethod
    def of(cls, image: Path | Array, boxes: Any = ()) -> Self:
        """An image with plain boxes."""
        boxes = np.asarray(boxes, float).reshape(-1, 4)
        return cls(image, boxes, np.zeros(len(boxes), bool), np.empty((len(boxes), 0, 2)))

    def gray(self) -> Bytes:
        return read_gray(self.image)

    def rgb(self) -> Bytes:
        return np.asarray(read_picture(self.image, "RGB"))

    def only(self, chosen: Mask) -> Self:
        """The example with only some of its boxes."""
        box_tags = tuple(tags for tags, keep in zip(self.box_tags, chosen, strict=False) if keep)
        arrays = {name: getattr(self, name)[chosen] for name in ("boxes", "ignored", "keypoints")}
        return dataclasses.replace(self, box_tags=box_tags, **arrays)

    def plus(self, other: Self) -> Self:
        """The example with the boxes of `other` too. Keypoints are kept if both have as many."""
        count = self.keypoints.shape[1] * (self.keypoints.shape[1] == other.keypoints.shape[1])
        return dataclasses.replace(
            self,
            boxes=np.concatenate([self.boxes, other.boxes]),
            ignored=np.concatenate([self.ignored, other.ignored]),
            keypoints=np.concatenate([self.keypoints[:, :count], other.keypoints[:, :count]]),
            box_tags=self.box_tags + other.box_tags,
        )

    def rotated(self, degrees: float, fill: int = 128) -> Self:
        """The image turned anticlockwise on a larger canvas. Boxes move, and keep their size.

        It is gray unless the example holds a colour array.
        """
        pixels = self.rgb() if isinstance(self.image, np.ndarray) and self.image.ndim == 3 else self.gray()
        turned = turn_image(pixels, degrees, fill)
        shapes = pixels.shape[:2], turned.shape[:2]
        boxes, keypoints = turned_objects(self.boxes, self.keypoints, -np.radians(degrees), *shapes)
        return dataclasses.replace(self, image=turned, boxes=boxes, keypoints=keypoints)

    def as_turned_background(self, quarters: int) -> Self:
        """The image turned anticlockwise, with every object an ignored region."""
        gray, boxes = self.gray(), self.boxes
        for _ in range(quarters):
            x0, y0, x1, y1 = boxes.T
            boxes = np.column_stack([y0, gray.shape[1] - x1, y1, gray.shape[1] - x0])
            gray = np.rot90(gray)
        return dataclasses.replace(self, image=gray, boxes=boxes, ignored=np.ones_like(self.ignored))
