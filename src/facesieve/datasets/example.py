"""One labelled image. A data set is a sequence of these, and their pixels are read only when needed."""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from facesieve.arrays import Array, Bytes, Mask
from facesieve.errors import DataError
from facesieve.geometry import turned_objects
from facesieve.images import read_gray, read_picture
from facesieve.scan.turning import turn_image


@dataclass(frozen=True, kw_only=True)
class BoxInfo:
    """What an annotation file says about a box, apart from its coordinates."""

    label: str = ""  # Its class, or empty if it has none.
    is_crowd: bool = False  # It is an ignored region around many objects, as COCO's `iscrowd` marks.
    category_id: int | str | None = None  # In a COCO file.
    attributes: Mapping[str, Any] = field(default_factory=dict)  # Its whole entry in a COCO file.


class Category(NamedTuple):
    """A class, as a COCO file lists it."""

    id: int | str
    name: str
    is_used: bool  # Some box has it.


@dataclass(frozen=True, kw_only=True)
class FileInfo:
    """How an annotation file describes an image. This is what it takes to find the image and to place its boxes."""

    written_path: Path | None = None  # As the file gives it; None if the image need not be searched for.
    is_per_image: bool = False  # The file describes no other image.
    # "fractions" are of the image's sides. With "whole_image", the image is one cropped object.
    units: Literal["pixels", "fractions", "whole_image"] = "pixels"
    ignores_orientation: bool = False  # Coordinates refer to the stored pixels, before any EXIF orientation.
    categories: tuple[Category, ...] = ()  # Of a COCO file.
    possible_class_columns: tuple[str, ...] = ()  # The unknown headings of a table that has no class column.


@dataclass(frozen=True)
class Example:
    """An image and its boxes."""

    image: Path | Array
    boxes: Array  # (n, 4) x0, y0, x1, y1 in the image as displayed
    ignored: Mask  # (n,) regions that are neither an object nor background
    keypoints: Array  # (n, k, 2), NaN where unknown
    exhaustive: bool = True  # Every object has a box, so the rest of the image can be used as background.
    _: dataclasses.KW_ONLY
    width: float = 0  # As its annotation file declares it, or 0. `fit_to_image` sets the true size.
    height: float = 0
    classes: tuple[str, ...] = ()  # Those that `read_dataset` chose for the whole data set; none if unnamed.
    other_classes: tuple[str, ...] = ()  # Those that it left out.
    matching: Literal["voc", "coco"] = "voc"  # The rule that `evaluation.match` applies.
    image_id: int | str | None = None  # In a COCO file.
    group: str = ""  # Evaluation also reports the recall of each group of images.
    attributes: Mapping[str, Any] = field(default_factory=dict)  # Other facts, such as its whole entry in a COCO file.
    box_info: tuple[BoxInfo, ...] = ()  # One for each box, or none at all.
    file_info: FileInfo = FileInfo()

    @classmethod
    def of(cls, image: Path | Array, boxes: Any = (), labels: Iterable[str] | None = None) -> Self:
        """An image with plain boxes, and optionally the name of each box's class."""
        boxes = np.asarray(boxes, float).reshape(-1, 4)
        example = cls(image, boxes, np.zeros(len(boxes), bool), np.empty((len(boxes), 0, 2)))
        if labels is None:
            return example
        names = [labels] * len(boxes) if isinstance(labels, str) else [str(label) for label in labels]
        if len(names) != len(boxes):
            raise DataError(f"expected a label for each of {len(boxes)} boxes, not {len(names)}")
        box_info = tuple(BoxInfo(label=name) for name in names)
        return dataclasses.replace(example, box_info=box_info, classes=tuple(sorted(set(names) - {""})))

    @property
    def labels(self) -> Array:
        """(n,) the name of each box's class, or "" if it has none. An ignored region without one is of every class."""
        return np.array([info.label for info in self.box_info] or [""] * len(self.boxes), str)

    @property
    def result_id(self) -> int | str:
        """Its `image_id` in a list of COCO results: the annotations' id, or else the file's name without extension."""
        return Path(str(self.image)).stem if self.image_id is None else self.image_id

    def gray(self) -> Bytes:
        return read_gray(self.image)

    def rgb(self) -> Bytes:
        return np.asarray(read_picture(self.image, "RGB"))

    def only(self, chosen: Mask) -> Self:
        """The example with only some of its boxes."""
        box_info = tuple(info for info, keep in zip(self.box_info, chosen, strict=False) if keep)
        arrays = {name: getattr(self, name)[chosen] for name in ("boxes", "ignored", "keypoints")}
        return dataclasses.replace(self, box_info=box_info, **arrays)

    def plus(self, other: Self) -> Self:
        """Add the boxes of `other`. Keypoints are kept only if both examples have the same number."""
        count = self.keypoints.shape[1] * (self.keypoints.shape[1] == other.keypoints.shape[1])
        return dataclasses.replace(
            self,
            boxes=np.concatenate([self.boxes, other.boxes]),
            ignored=np.concatenate([self.ignored, other.ignored]),
            keypoints=np.concatenate([self.keypoints[:, :count], other.keypoints[:, :count]]),
            box_info=self.box_info + other.box_info,
        )

    def rotated(self, degrees: float, fill: int = 128) -> Self:
        """Rotate the image anticlockwise onto a larger canvas. The boxes move with it, and keep their size.

        The result is gray unless the example holds a colour array.
        """
        pixels = self.rgb() if isinstance(self.image, np.ndarray) and self.image.ndim == 3 else self.gray()
        turned = turn_image(pixels, degrees, fill)
        shapes = pixels.shape[:2], turned.shape[:2]
        boxes, keypoints = turned_objects(self.boxes, self.keypoints, -np.radians(degrees), *shapes)
        return dataclasses.replace(self, image=turned, boxes=boxes, keypoints=keypoints)

    def as_turned_background(self, quarters: int) -> Self:
        """Rotate the image anticlockwise by quarter turns, and make every object an ignored region."""
        gray, boxes = self.gray(), self.boxes
        for _ in range(quarters):
            x0, y0, x1, y1 = boxes.T
            boxes = np.column_stack([y0, gray.shape[1] - x1, y1, gray.shape[1] - x0])
            gray = np.rot90(gray)
        return dataclasses.replace(self, image=gray, boxes=boxes, ignored=np.ones_like(self.ignored))
