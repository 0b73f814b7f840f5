"""Reading a path, bytes, a file object, a PIL image or an array, in gray or in colour."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from PIL import Image

from facesieve.arrays import Array, Bytes
from facesieve.errors import ImageError, OptionError
from facesieve.files import PathLike
from facesieve.images.decoding import Encoded, ImageFile, as_displayed, required_pillow_limit
from facesieve.images.encoding import editable
from facesieve.images.limits import MAX_PIXELS, naming_image_errors, pillow_limit, require_within
from facesieve.images.metadata import publishable_metadata
from facesieve.images.pixels import ChannelOrder, array_pixels, flatten, from_array, picture_pixels

ImageLike = Encoded | Image.Image | Array


@dataclass(frozen=True)
class Page:
    """One page as displayed, with transparency laid over white."""

    pixels: Bytes  # (rows, columns) gray or (rows, columns, 3) RGB. A JPEG's may be smaller than `size`.
    size: tuple[int, int]  # The full width and height.
    number: int = 0
    count: int = 1


def read_pages(
    image: ImageLike, colour: bool, channels: ChannelOrder = "rgb", reduction: int = 1, max_pixels: int = MAX_PIXELS
) -> Iterator[Page]:
    """Yield each page of a file, or the single page of an image in memory.

    A JPEG is decoded up to `reduction` times smaller. Pages are gray, unless `colour` is set and the image has colour.
    """
    if isinstance(image, np.ndarray | Image.Image):
        if isinstance(image, np.ndarray) and channels in ("rgb", "bgr"):
            pixels = array_pixels(image, channels, colour)
        else:
            pixels = picture_pixels(_in_memory(image, channels, max_pixels), colour)
        size = pixels.shape[1], pixels.shape[0]
        require_within(size, max_pixels)
        yield Page(pixels, size)
        return
    with _open(image, max_pixels) as file:
        for number in range(len(file.frames)):
            pixels, size = file.pixels(number, colour=colour, reduction=reduction)
            yield Page(pixels, size, number, len(file.frames))


def read_transparent_pages(image: Image.Image | PathLike, max_pixels: int) -> Iterator[Image.Image | None]:
    """Yield each page with its transparency, or None for an opaque page, which is then not decoded."""
    if isinstance(image, Image.Image):
        yield image if image.has_transparency_data else None
        return
    with _open(image, max_pixels) as file:
        for number in range(len(file.frames)):
            yield file.page(number)[0] if file.seek(number).has_transparency_data else None


def read_gray(image: ImageLike, channels: ChannelOrder = "rgb") -> Bytes:
    """The first page, as a (height, width) array."""
    return next(read_pages(image, False, channels)).pixels


def read_page(image: ImageLike, channels: ChannelOrder = "rgb", max_pixels: int = MAX_PIXELS) -> Image.Image:
    """A copy of the first page as displayed, in its own mode."""
    if isinstance(image, np.ndarray | Image.Image):
        return _in_memory(image, channels, max_pixels).copy()
    with _open(image, max_pixels) as file:
        return file.page(0)[0].copy()


def read_picture(image: ImageLike, mode: Literal["L", "RGB"], channels: ChannelOrder = "rgb") -> Image.Image:
    """A copy of the first page as displayed, in `mode`, with transparency laid over white."""
    return flatten(read_page(image, channels), mode)


def read_editable(
    image: ImageLike, channels: ChannelOrder = "rgb", max_pixels: int = MAX_PIXELS, *, keep_metadata: bool = False
) -> tuple[Image.Image, Image.Image]:
    """Return the first page twice: as an `editable` picture, and as a picture to search.

    They are the same object, except for 16-bit colour, which `ImageFile.page` may brighten for the search.
    """
    if isinstance(image, np.ndarray | Image.Image):
        picture = editable(_in_memory(image, channels, max_pixels))
        if keep_metadata and isinstance(image, Image.Image):
            picture.info |= publishable_metadata(image)
        return picture, picture
    with _open(image, max_pixels) as file, file.guard():
        picture = file.editable_page(0, keep_metadata=keep_metadata)
        return picture, editable(file.page(0)[0]) if file.has_16_bit_colour else picture


def _in_memory(image: Image.Image | Array, channels: ChannelOrder, max_pixels: int) -> Image.Image:
    if channels not in ("rgb", "bgr"):
        raise OptionError(f"channels must be 'rgb' or 'bgr', not {channels!r}")
    if isinstance(image, np.ndarray):
        return from_array(image, channels)
    with naming_image_errors(getattr(image, "filename", "") or "the image", max_pixels):
        require_within(image.size, max_pixels)
        if not image.width or not image.height:
            raise ImageError("it has no pixels")
        with pillow_limit.at_least(required_pillow_limit(image)):
            image.load()
        return as_displayed(image)


def _open(image: Encoded, max_pixels: int) -> ImageFile:
    if not isinstance(image, str | os.PathLike | bytes | bytearray | memoryview) and not hasattr(image, "read"):
        expected = "a path, bytes, a binary file, a PIL image or a NumPy array"
        raise ImageError(f"expected {expected}, not {type(image).__name__}")
    return ImageFile(image, max_pixels)
