"""Opening image files: formats, the pixel limit, pages and orientation."""

import contextlib
import contextvars
import functools
import io
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from facesieve.arrays import Array
from facesieve.errors import ImageError, cause_of
from facesieve.files import PathLike
from facesieve.images.pixels import to_bytes

Encoded = PathLike | bytes | bytearray | memoryview | IO[bytes]

MAX_PIXELS = 300_000_000
"""The default limit on a page's pixels."""

RAW_SUFFIXES = frozenset(".3fr .arw .cr2 .cr3 .dng .nef .nrw .orf .pef .raf .raw .rw2 .srw".split())

# Raster formats only: Pillow hands some others to outside programs.
_USUAL_FORMATS, _OTHER_FORMATS = (("JPEG", "PNG", "GIF", "BMP", "PPM"), ("TIFF", "WEBP", "AVIF", "HEIF", "JPEG2000"))
_TO_DISPLAYED = dict(enumerate(map(Image.Transpose, (0, 3, 1, 5, 4, 6, 2)), 2))
_REDUCED_COPY_TAG = 254

# Pillow's own limit is one for the whole process, and under 200 megapixels. Inside `guarded` ours takes its
# place, at every point where a decoder learns a size; all other code keeps Pillow's.
_limit: contextvars.ContextVar[int | None] = contextvars.ContextVar("limit", default=None)
_pillows_check = Image._decompression_bomb_check


def _check_size(size: tuple[int, int], **options: Any) -> None:
    if (limit := _limit.get()) is None:
        _pillows_check(size, **options)
    else:
        require_within(size, limit)


Image._decompression_bomb_check = _check_size


def require_within(size: tuple[int, ...], max_pixels: int) -> None:
    if size[0] * size[1] > max_pixels:
        raise ImageError(
            f"{size[0]}x{size[1]} pixels are over the limit of {max_pixels:,}; raise max_pixels to allow it"
        )


@contextlib.contextmanager
def guarded(name: object, max_pixels: int = MAX_PIXELS) -> Iterator[None]:
    """Apply the pixel limit to what Pillow does, and name the image in any error."""
    token = _limit.set(max_pixels)
    try:
        yield
    except UnidentifiedImageError as error:
        raise ImageError(f"{name}: not an image, or of an unknown format") from error
    except Exception as error:  # Decoders raise nearly every type on a damaged file.
        raise ImageError(f"{name}: {cause_of(error).strip()}") from error
    finally:
        _limit.reset(token)


class ImageFile(contextlib.AbstractContextManager["ImageFile"]):
    """An open file of one or more pages or frames. Nothing is decoded until a page is asked for."""

    def __init__(self, source: Encoded, max_pixels: int = MAX_PIXELS) -> None:
        self._source: Any = io.BytesIO(source) if isinstance(source, bytes | bytearray | memoryview) else source
        is_path = isinstance(source, str | os.PathLike)
        self.name, self._max_pixels = source if is_path else getattr(source, "name", "the image"), max_pixels
        with self.guard():
            if is_path and Path(str(source)).suffix.lower() in RAW_SUFFIXES:
                raise ImageError("camera RAW files are not supported")  # Pillow would read the preview alone.
            self.opened = _open(self._source)

    def __exit__(self, *error: Any) -> None:
        self.opened.__exit__(*error)

    def guard(self) -> contextlib.AbstractContextManager[None]:
        return guarded(self.name, self._max_pixels)

    @functools.cached_property
    def frames(self) -> list[int]:
        """The frames that are pictures in their own right, and not previews, depth maps or gain maps."""
        with self.guard():
            count = 1 if self.opened.format == "MPO" else getattr(self.opened, "n_frames", 1)
            if self.opened.format != "TIFF":
                return list(range(count))
            return [n for n in range(count) if not self._is_reduced_copy(n)] or [0]

    def _is_reduced_copy(self, frame: int) -> bool:
        self.opened.seek(frame)
        return bool(self.opened.getexif().get(_REDUCED_COPY_TAG, 0) & 1)

    def page(self, number: int, *, gray: bool = False, reduction: int = 1) -> tuple[Image.Image, tuple[int, int]]:
        """A page as displayed, valid until the next is read, and its full size.

        With `gray`, a JPEG skips its colour, and comes up to `reduction` times smaller.
        """
        opened, frame = self.opened, self.frames[number]
        with self.guard():
            opened.seek(frame)
            require_within(size := opened.size, self._max_pixels)
            if gray:
                opened.draft("L", (max(size[0] // reduction, 1), max(size[1] // reduction, 1)))
            is_deep_colour = opened.mode in ("RGB", "RGBA") and any(";16" in str(tile.args) for tile in opened.tile)
            opened.load()
            picture = as_displayed(opened)
            if is_deep_colour and np.asarray(picture)[..., :3].max() < 64:
                picture = self._with_low_bytes(picture, frame)
            if opened.format in ("JPEG", "MPO"):
                return picture, size[::-1] if orientation_of(opened) > 4 else size
            return picture, picture.size

    def _with_low_bytes(self, high: Image.Image, frame: int) -> Image.Image:
        """Pillow keeps the high bytes of 16-bit colour, which hold little of 12-bit data: read the others too."""

        def swap(arguments: Any) -> Any:
            if isinstance(arguments, tuple):
                return swap(arguments[0]), *arguments[1:]
            native = "L" if sys.byteorder == "little" else "B"
            return re.sub(r";16([BLN])", lambda m: ";16" + "BL"[m[1].replace("N", native) == "B"], arguments)

        with _open(self._source) as again:
            again.seek(frame)
            again.tile = [tile._replace(args=swap(tile.args)) for tile in again.tile]
            again.load()
            pixels = np.array(high)
            pixels[..., :3] = to_bytes(pixels[..., :3] * np.uint16(256) + np.asarray(as_displayed(again))[..., :3])
        restored = Image.fromarray(pixels)
        restored.info = high.info
        return restored


def _open(source: Any) -> Any:
    if not isinstance(source, str | os.PathLike) and not source.seekable():
        source = io.BytesIO(source.read())
    with contextlib.suppress(UnidentifiedImageError):
        return Image.open(source, formats=_USUAL_FORMATS)
    _load_other_formats()
    return Image.open(source, formats=_OTHER_FORMATS)


@functools.cache
def _load_other_formats() -> None:
    import pi_heif

    Image.init()
    if "HEIF" not in Image.OPEN:  # The caller may have registered pillow-heif.
        pi_heif.register_heif_opener()


def orientation_of(picture: Image.Image) -> int:
    orientation = picture.getexif().get(ExifTags.Base.Orientation)
    return orientation if orientation in _TO_DISPLAYED else 1


def as_displayed(loaded: Image.Image) -> Image.Image:
    """It must be loaded, because some decoders apply the orientation themselves."""
    orientation = orientation_of(loaded)
    return loaded if orientation == 1 else loaded.transpose(_TO_DISPLAYED[orientation])


def measure(image: Path | Array) -> tuple[tuple[int, int], int]:
    """The width and height as stored, and the EXIF orientation, without decoding where possible."""
    if isinstance(image, np.ndarray):
        return (image.shape[1], image.shape[0]), 1
    with ImageFile(image) as file, file.guard():
        size, orientation = file.opened.size, orientation_of(file.opened)
        return size[::-1] if file.opened.format == "TIFF" and orientation > 4 else size, orientation
