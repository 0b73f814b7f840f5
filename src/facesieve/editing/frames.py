"""A frame: the rectangle of a photo that becomes one crop. This file also resamples its pixels."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from PIL import Image

from facesieve.arrays import Array
from facesieve.editing.regions import copy_region
from facesieve.images.pixels import HIGH_DEPTH_MODES, white_level

Size = tuple[int, int]  # Width and height.
Colour = tuple[int, int, int]  # Red, green and blue.

CORNERS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])  # Of a square around the origin.
TOLERANCE = 1e-3  # Pixels. Rounding errors must not make a frame that touches an edge count as crossing it.

_LANCZOS_RADIUS = 3  # Pixels.


def rotation(angle: float) -> Array:
    """The 2x2 matrix that turns a column vector clockwise on the screen. Its columns are the turned x and y axes."""
    return np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])


@dataclass(frozen=True, eq=False)
class Frame:
    """Its coordinates are those of boxes: the photo's top left corner is at (0, 0)."""

    centre: Array
    size: Array  # Its width and height in the photo.
    angle: float  # Radians, clockwise about the centre.
    output_size: Size

    @property
    def scale(self) -> float:
        """The crop's pixels for each pixel of the photo. Over 1, the crop is enlarged."""
        return float(self.output_size[1] / self.size[1])

    @property
    def corners(self) -> Array:
        """(4, 2), clockwise from the one that becomes the crop's top left."""
        return self.centre + (CORNERS * self.size / 2) @ rotation(self.angle).T

    @property
    def transform(self) -> Array:
        """The 2x3 matrix from the photo to the crop, as OpenCV and scikit-image take it.

        They put (0, 0) at the centre of the first pixel, half a pixel from its corner.
        """
        linear = self.scale * rotation(-self.angle)
        return np.column_stack([linear, linear @ (0.5 - self.corners[0]) - 0.5])

    @classmethod
    def from_transform(cls, transform: Array, output_size: Size) -> Self:
        """The frame whose `transform` this is. It must be a similarity: a rotation, a scale and a shift."""
        linear, shift = transform[:, :2], transform[:, 2]
        centre = np.linalg.solve(linear, np.divide(output_size, 2) - 0.5 - shift) + 0.5
        size = np.divide(output_size, math.hypot(*linear[0]))
        return cls(centre, size, math.atan2(linear[0, 1], linear[0, 0]), output_size)

    def is_inside(self, photo_size: Size) -> bool:
        corners = self.corners
        return bool((corners >= -TOLERANCE).all() and (corners <= np.add(photo_size, TOLERANCE)).all())

    def reduced(self, reduction: int) -> Self:
        """The same frame, in a copy of the photo that is this many times smaller."""
        return replace(self, centre=self.centre / reduction, size=self.size / reduction)


def cut_out(
    picture: Image.Image, frame: Frame, pad_colour: Colour | None, interpolation: Image.Resampling
) -> Image.Image:
    """Resample a frame of an `editable` picture. `interpolation` is for a frame that is rotated or padded."""
    # Work on just the pixels that the frame covers, and those around it that the filters read.
    border = _LANCZOS_RADIUS * max(1 / frame.scale, 1)
    start = np.floor(frame.corners.min(0) - border).clip(0, np.subtract(picture.size, 1)).astype(int)
    end = np.ceil(frame.corners.max(0) + border).clip(start + 1, picture.size).astype(int)
    piece = copy_region(picture, (*start.tolist(), *end.tolist()))
    frame = replace(frame, centre=frame.centre - start)
    if picture.mode == "I;16":  # Pillow would interpolate the two bytes of a pixel separately.
        piece = piece.convert("I")

    if not frame.is_inside(piece.size):
        crop = _warp(piece, frame, interpolation, _pixel_value(pad_colour, picture))
    elif frame.angle:
        crop = _warp(piece, frame, interpolation)
    else:
        crop = _resize(piece, frame.output_size, frame.corners[[0, 2]].round(6).clip(0, piece.size).ravel())
    return crop.convert("I;16") if picture.mode == "I;16" else crop


def _resize(picture: Image.Image, size: Size, box: Array | None = None) -> Image.Image:
    # With `reducing_gap`, Pillow first averages blocks of pixels. That looks the same, and is several times faster.
    return picture.resize(size, Image.Resampling.LANCZOS, None if box is None else tuple(box), reducing_gap=2)


def _warp(
    picture: Image.Image, frame: Frame, interpolation: Image.Resampling, fill: float | tuple[int, ...] = 0
) -> Image.Image:
    to_picture = np.column_stack([rotation(frame.angle) / frame.scale, frame.corners[0]])
    if frame.scale < 1:  # Interpolation reads only the nearest pixels, so fine detail would alias. Shrink first.
        width, height = (math.ceil(side * frame.scale) for side in picture.size)
        to_picture *= [[width / picture.width], [height / picture.height]]
        picture = _resize(picture, (width, height))
    matrix = to_picture.ravel().tolist()
    return picture.transform(frame.output_size, Image.Transform.AFFINE, matrix, interpolation, fillcolor=fill)


def _pixel_value(colour: Colour | None, picture: Image.Image) -> float | tuple[int, ...]:
    """The colour in the picture's mode. No colour gives black, or transparency if the picture has an alpha channel."""
    if picture.mode == "CMYK":  # Pillow's conversion uses no black ink, and its black would print as brown.
        lightest = max(colour or (0,))
        inks = (round(255 * (1 - value / lightest)) if lightest else 0 for value in colour or (0, 0, 0))
        return *inks, 255 - lightest
    if colour is None:
        return 0
    swatch = Image.new("RGB", (1, 1), colour)
    if picture.mode in HIGH_DEPTH_MODES:
        value = np.asarray(swatch.convert("L")).item() / 255 * white_level(np.asarray(picture))
        return value if picture.mode == "F" else min(round(value), np.iinfo(np.int32).max)
    return swatch.convert(picture.mode).getpixel((0, 0)) or 0
