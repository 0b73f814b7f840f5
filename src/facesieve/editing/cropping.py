"""Cutting out a picture of each face."""

import math
from dataclasses import dataclass
from typing import Unpack

import numpy as np
from PIL import Image

from facesieve.arrays import Array
from facesieve.detections import Detections
from facesieve.detector import Detector
from facesieve.editing.given_boxes import Boxes, as_detections
from facesieve.editing.regions import check_margin, copy_region, pixel_regions
from facesieve.errors import OptionError
from facesieve.geometry import centres, sizes
from facesieve.images import ImageLike, read_editable
from facesieve.loading import load
from facesieve.options import DEFAULTS, SearchOptions

CROP_MARGIN = 0.25


def crop(
    image: ImageLike,
    detections: Boxes | None = None,
    *,
    largest: bool = False,
    margin: float = CROP_MARGIN,
    size: int | None = None,
    level: bool = False,
    detector: Detector | None = None,
    **options: Unpack[SearchOptions],
) -> list[Image.Image]:
    """Return a picture of each face in the image's first page, best first. Each keeps the colour profile.

    Args:
        detections: The faces, as `Detections` or as rows of left, top, right and bottom in pixels.
            By default they are detected.
        largest: Crop only the largest face.
        margin: The fraction of a box's size to add on each side.
        size: Make each crop a square with sides of this many pixels. Any part outside the image is black.
        level: Rotate each crop so that the eyes, which are the first two landmarks, are level.
        detector: The model to detect with; by default `face`.
        options: See `facesieve.SearchOptions`.
    """
    cropper = Cropper(largest=largest, margin=margin, size=size, level=level)
    options = DEFAULTS | options
    picture, search_picture = read_editable(image, options["channels"], options["max_pixels"])
    if detections is None:
        detections = (detector or load()).detect(search_picture, **options)
    return cropper.crop(picture, as_detections(detections, picture.size))


@dataclass(frozen=True, kw_only=True)
class Cropper:
    """Crops faces in one way. The fields are the arguments of `crop`, and are checked on construction."""

    largest: bool
    margin: float
    size: int | None
    level: bool

    def __post_init__(self) -> None:
        check_margin(self.margin)
        if self.size is not None and not 1 <= self.size <= 8192:
            raise OptionError(f"size must be from 1 to 8192 pixels, not {self.size!r}")

    def check_landmarks(self, count: int) -> None:
        """Raise `OptionError` if `count` landmarks a face are too few."""
        if self.level and count < 2:
            raise OptionError("levelling needs a model with landmarks")

    def crop(self, picture: Image.Image, faces: Detections) -> list[Image.Image]:
        """Cut the faces out of an `editable` picture."""
        if not faces:
            return []
        self.check_landmarks(0 if faces.landmarks is None else faces.landmarks.shape[1])
        if self.largest:
            faces = faces[int(sizes(faces.xyxy).prod(1).argmax())]
        if not self.level and not self.size:
            return [copy_region(picture, region) for region in pixel_regions(faces.xyxy, picture.size, self.margin)]

        angles = np.zeros(len(faces))
        if self.level and faces.landmarks is not None:
            dx, dy = (faces.landmarks[:, 1] - faces.landmarks[:, 0]).T
            angles = np.arctan2(dy, dx)
        crop_sizes = sizes(faces.xyxy) * (1 + 2 * self.margin)
        is_sideways = np.cos(2 * angles)[:, None] < 0  # Then levelling swaps the box's width and height.
        crop_sizes = np.where(is_sideways, crop_sizes[:, ::-1], crop_sizes)
        if self.size:
            crop_sizes = crop_sizes.max(1, keepdims=True).repeat(2, 1)
        rectangles = zip(centres(faces.xyxy), np.rint(crop_sizes).clip(min=1).astype(int), angles, strict=True)
        crops = [_rotated_crop(picture, *rectangle) for rectangle in rectangles]
        return [face.resize((self.size, self.size), Image.Resampling.LANCZOS) for face in crops] if self.size else crops


def _rotated_crop(picture: Image.Image, centre: Array, size: Array, angle: float) -> Image.Image:
    """Resample the rectangle that has this centre, width and height, and is rotated clockwise by `angle` radians."""
    rotation = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    matrix = np.column_stack([rotation, np.rint(centre - rotation @ size / 2)]).ravel().tolist()
    # Pillow would interpolate the two bytes of a 16-bit pixel separately.
    method = Image.Resampling.NEAREST if picture.mode == "I;16" else Image.Resampling.BICUBIC
    black = (0, 0, 0, 255) if picture.mode == "CMYK" else 0
    return picture.transform(tuple(size.tolist()), Image.Transform.AFFINE, matrix, method, fillcolor=black)
