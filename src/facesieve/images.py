"""From whatever a caller has to 8-bit pixels as displayed."""

import contextlib
import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Literal

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from facesieve.arrays import Array, Bytes
from facesieve.errors import ImageError, OptionError, cause_of
from facesieve.files import PathLike, replacing

ImageLike = PathLike | bytes | bytearray | memoryview | IO[bytes] | Image.Image | Array
ChannelOrder = Literal["rgb", "bgr"]

_DEEP_MODES = ("I", "F", "I;16", "I;16L", "I;16B", "I;16N")


def read_gray(image: ImageLike, channels: ChannelOrder = "rgb") -> Bytes:
    """A (height, width) array, with EXIF orientation applied and transparency laid over white."""
    if channels not in ("rgb", "bgr"):
        raise OptionError(f"channels must be 'rgb' or 'bgr', not {channels!r}")
    if isinstance(image, np.ndarray) and image.ndim == 2 and image.dtype == np.uint8 and image.size:
        return image
    return np.asarray(read_picture(image, "L", channels))


def read_picture(image: ImageLike, mode: Literal["L", "RGB"], channels: ChannelOrder = "rgb") -> Image.Image:
    """Like `read_gray`, as a PIL image in `mode`. It may be the caller's own: copy it before drawing."""
    if isinstance(image, np.ndarray):
        return _flatten(_from_array(image, channels), mode)
    if isinstance(image, Image.Image):
        with _blaming(getattr(image, "filename", "") or "the image"):
            return _flatten(ImageOps.exif_transpose(image), mode)
    if isinstance(image, bytes | bytearray | memoryview):
        image = io.BytesIO(image)
    is_path = isinstance(image, str | os.PathLike)
    if not is_path and not hasattr(image, "read"):
        expected = "a path, bytes, a binary file, a PIL image or a NumPy array"
        raise ImageError(f"expected {expected}, not {type(image).__name__}")
    with _blaming(image if is_path else getattr(image, "name", "the image")), Image.open(image) as opened:
        if mode == "L":
            opened.draft("L", None)  # A JPEG then skips its colour.
        ImageOps.exif_transpose(opened, in_place=True)
        return _flatten(opened, mode)


def write_picture(picture: Image.Image, path: Path) -> None:
    """Save in the format that the suffix names, making folders as needed."""
    with _blaming(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as scratch:
            picture.save(scratch, "PNG" if path.suffix.lower() == ".png" else "JPEG", quality=92)


@contextlib.contextmanager
def _blaming(name: object) -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError as error:
        raise ImageError(f"{name}: not an image, or of an unknown format") from error
    except Exception as error:  # Decoders raise nearly every type on a damaged file.
        raise ImageError(f"{name}: {cause_of(error)}") from error


def _flatten(picture: Image.Image, mode: str) -> Image.Image:
    if picture.mode in _DEEP_MODES:
        picture = Image.fromarray(_to_bytes(np.asarray(picture)))
    elif picture.mode == "LAB":
        picture = picture.getchannel("L")
    elif picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture if picture.mode == mode else picture.convert(mode)


def _from_array(array: Array, channels: ChannelOrder) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)):
        raise ImageError(
            f"expected an array of shape (height, width) or (height, width, 1 to 4), not {array.shape}"
        )
    pixels = _to_bytes(array)
    if channels == "bgr" and array.ndim == 3 and array.shape[2] >= 3:
        pixels = pixels[:, :, [2, 1, 0, 3][: array.shape[2]]]
    return Image.fromarray(pixels)


def _to_bytes(array: Array) -> Bytes:
    """Scale by the smallest usual range that holds the values: 0..1 (floats), or 8 to 32 bits."""
    if array.dtype == np.uint8:
        return array
    if array.dtype.kind not in "buif":
        raise ImageError(f"expected an array of integers or floats, not {array.dtype}")
    low, high = float(array.min()), float(array.max())
    if not np.isfinite([low, high]).all():
        raise ImageError("expected finite pixel values, but some are NaN or infinite")
    # Filters overshoot a little, which must not select the next range.
    slack = 1.5 if array.dtype.kind == "f" else 1
    ranges = [1] * (array.dtype.kind in "bf") + [2**depth - 1 for depth in (8, 10, 12, 14, 16, 32)]
    white = next((white for white in ranges if high <= white * slack), None)
    if white is None or low < -0.25 * white:
        raise ImageError(f"expected pixel values in 0..1, 0..255 or 0..65535, not {low:g}..{high:g}")
    scaled = np.multiply(array, 255 / white, dtype=np.float32)
    return np.rint(scaled, out=scaled).clip(0, 255, out=scaled).astype(np.uint8)
