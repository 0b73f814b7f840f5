"""Opening image files: formats, pages and orientation."""

import contextlib
import functools
import io
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image, UnidentifiedImageError
from PIL.ExifTags import Base

from facesieve.arrays import Array, Bytes
from facesieve.errors import ImageError, needing_extra
from facesieve.files import PathLike
from facesieve.images import jpeg, tiff
from facesieve.images.encoding import editable
from facesieve.images.headers import extra_info, is_heif, orientation_of
from facesieve.images.limits import MAX_PIXELS, naming_image_errors, pillow_limit, require_within
from facesieve.images.metadata import publishable_metadata
from facesieve.images.pixels import HIGH_DEPTH_MODES, brightest, picture_pixels, to_bytes, white_level
from facesieve.images.tiff import PageLocation

Encoded = PathLike | bytes | bytearray | memoryview | IO[bytes]

RAW_SUFFIXES = frozenset(".3fr .arw .cr2 .cr3 .dng .nef .nrw .orf .pef .raf .raw .rw2 .srw".split())

# Raster formats only: for some others, Pillow runs external programs.
_FORMATS = "JPEG", "PNG", "GIF", "BMP", "PPM", "TIFF", "WEBP", "AVIF", "JPEG2000", "ICO"
_JPEG_FORMATS = "JPEG", "MPO"
_TO_DISPLAYED = dict(enumerate(map(Image.Transpose, (0, 3, 1, 5, 4, 6, 2)), 2))
_GRAY_ALPHA_16_BIT = "LA;16B"  # PNG's layout, which Pillow reads as RGBA.
_WHITE_IS_ZERO = 0  # A value of TIFF's PhotometricInterpretation tag.


class ImageFile(contextlib.AbstractContextManager["ImageFile"]):
    """An open file of one or more pages or frames. Nothing is decoded until a page is asked for."""

    def __init__(self, source: Encoded, max_pixels: int = MAX_PIXELS) -> None:
        self.name = source if isinstance(source, str | os.PathLike) else getattr(source, "name", "the image")
        self._max_pixels = max_pixels
        with self._reading_header(), contextlib.ExitStack() as closing:
            self._stream = closing.enter_context(_as_stream(source))
            self.opened = _open(self._stream)
            self._closing = closing.pop_all()
        self._primary = self.opened.tell()  # A HEIF file opens at its primary image, which need not be the first.
        self._number: int | None = None  # The current page.
        self._current = self.opened  # The PIL image that the current page is read from.
        self._layout = ""  # How its pixels are stored, in Pillow's terms.
        self._wants_array = False
        self._array: Bytes | None = None  # Set if the page was decoded straight into an array.

    def __exit__(self, *error: Any) -> None:
        self._closing.close()

    @contextlib.contextmanager
    def guard(self) -> Iterator[None]:
        """Wrap work on the current page, so that errors name the file and Pillow's pixel limit allows the page."""
        limit = min(required_pillow_limit(self._current), 2 * self._max_pixels)
        with naming_image_errors(self.name, self._max_pixels), pillow_limit.at_least(limit):
            yield

    @contextlib.contextmanager
    def _reading_header(self) -> Iterator[None]:
        with naming_image_errors(self.name, self._max_pixels), pillow_limit.at_least(self._max_pixels):
            yield

    @functools.cached_property
    def frames(self) -> list[PageLocation]:
        """The file's pages, with the primary one first. Previews, masks, depth maps and gain maps are left out."""
        with self._reading_header():
            if self.opened.format == "TIFF":
                return tiff.list_pages(self._stream)
            count = 1 if self.opened.format == "MPO" else getattr(self.opened, "n_frames", 1)
            return [
                PageLocation(self._primary),
                *(PageLocation(frame) for frame in range(count) if frame != self._primary),
            ]

    @property
    def has_16_bit_colour(self) -> bool:
        """Whether the current page has 16 bits a channel, of which Pillow keeps the high 8."""
        return self._current.mode in ("RGB", "RGBA") and ";16" in self._layout and self.opened.format != "BMP"

    def seek(self, number: int) -> Image.Image:
        """Make a page the current one, and return it undecoded."""
        if number != self._number:
            page = self.frames[number]
            with self._reading_header():
                self.opened.seek(page.frame)
                self._current = self._open_sub_directory(page.sub_directory) if page.sub_directory else self.opened
                require_within(self._current.size, self._max_pixels)
            self._number, self._layout = number, "".join(str(tile.args) for tile in self._current.tile[:1])
        return self._current

    def pixels(self, number: int, *, colour: bool, reduction: int = 1) -> tuple[Bytes, tuple[int, int]]:
        """`page` as an array: gray, or RGB if `colour` is set and the page has it."""
        self._wants_array, self._array = colour, None
        picture, size = self.page(number, gray=not colour, reduction=reduction)
        with self.guard():
            return picture_pixels(picture, colour) if self._array is None else self._array, size

    def page(self, number: int, *, gray: bool = False, reduction: int = 1) -> tuple[Image.Image, tuple[int, int]]:
        """Decode a page for searching. Return it as displayed, with its full width and height.

        The picture is valid until the next page is read. A JPEG is decoded up to `reduction` times smaller, and
        without colour if `gray` is set. A 16-bit colour image that uses little of its range is brightened.
        """
        width, height = self.seek(number).size
        with self.guard():
            picture = self._decode("L" if gray else None, (max(width // reduction, 1), max(height // reduction, 1)))
            if self.opened.format in _JPEG_FORMATS:
                return picture, (height, width) if orientation_of(self._current) > 4 else (width, height)
            if self.has_16_bit_colour and brightest(np.asarray(picture)[..., :3], saturated=255) < 64:
                picture = self._brightened(picture, number)
            return picture, picture.size

    def editable_page(self, number: int, *, keep_metadata: bool = False) -> Image.Image:
        """An `editable` copy of a page, which looks as it does in a viewer. It may keep the `publishable_metadata`."""
        stored = self.seek(number)
        with self.guard():
            is_sideways = stored.format == "TIFF" and orientation_of(stored) > 4  # Decoding removes TIFF's tag.
            picture = self._decode()
            picture.info |= extra_info(self._current, self._stream)
            copy = editable(picture.convert("LA") if _GRAY_ALPHA_16_BIT in self._layout else picture)
            if "dpi" in copy.info and (is_sideways or orientation_of(self._current) > 4):
                copy.info["dpi"] = copy.info["dpi"][::-1]
            if keep_metadata:
                copy.info |= publishable_metadata(self._current)
            return copy

    def _decode(self, mode: str | None = None, min_size: tuple[int, int] | None = None) -> Image.Image:
        if self.opened.format in _JPEG_FORMATS:  # Other formats' drafts are embedded thumbnails.
            self._load_jpeg(mode, min_size)
        else:
            self._current.load()
        return as_displayed(self._current)

    def _load_jpeg(self, mode: str | None, min_size: tuple[int, int] | None) -> None:
        try:
            self._current.draft(mode, min_size)
            is_plain = self._current.mode == "RGB" and orientation_of(self._current) == 1
            array = jpeg.decode_into_array(self._current) if self._wants_array and is_plain else None
            self._current.load()
            self._array = array
        except OSError as error:
            self._stream.seek(0)
            if not (repaired := jpeg.with_end_marker(self._stream.read())):
                raise ImageError("the file is truncated or damaged") from error
            self._current = _open(io.BytesIO(repaired))
            self._current.draft(mode, min_size)
            self._current.load()

    def _open_sub_directory(self, offset: int) -> Any:
        """Open the full image behind a TIFF thumbnail. It inherits the profile and orientation if it has none."""
        full = _open(tiff.starting_at(self._stream, offset))
        full.info = {key: self.opened.info[key] for key in ("icc_profile",) if key in self.opened.info} | full.info
        full.getexif().setdefault(Base.Orientation, orientation_of(self.opened))
        return full

    def _brightened(self, high_bytes: Image.Image, number: int) -> Image.Image:
        """Pillow keeps the high byte of 16, which holds little of 12-bit data. Decode again to get the low byte too."""
        position = self._stream.tell()  # An animation's decoder continues from here.
        with ImageFile(self._stream, self._max_pixels) as again:
            again.seek(number)
            again._current.tile = [tile._replace(args=_for_low_bytes(tile.args)) for tile in again._current.tile]
            low_bytes = np.asarray(again._decode())[..., [1, 1, 1] if _GRAY_ALPHA_16_BIT in self._layout else [0, 1, 2]]
        self._stream.seek(position)
        pixels = np.array(high_bytes)
        pixels[..., :3] = to_bytes(pixels[..., :3] * np.uint16(256) + low_bytes)
        return Image.fromarray(pixels)


def _for_low_bytes(arguments: Any) -> Any:
    """A decoder's arguments with the opposite byte order."""
    if isinstance(arguments, tuple):
        return _for_low_bytes(arguments[0]), *arguments[1:]
    if arguments == _GRAY_ALPHA_16_BIT:
        return "RGBA"  # The four bytes as they are.
    native = "L" if sys.byteorder == "little" else "B"
    return re.sub(r";16([BLN])", lambda m: ";16" + "BL"[m[1].replace("N", native) == "B"], arguments)


@contextlib.contextmanager
def _as_stream(source: Encoded) -> Iterator[IO[bytes]]:
    """A stream that can seek. A caller's file is left open."""
    if isinstance(source, str | os.PathLike):
        if Path(source).suffix.lower() in RAW_SUFFIXES:
            raise ImageError("camera RAW files are not supported")  # Pillow would read the preview alone.
        with Path(source).open("rb") as file, _as_stream(file) as stream:
            yield stream
    elif isinstance(source, bytes | bytearray | memoryview):
        yield io.BytesIO(source)
    else:
        yield source if source.seekable() else io.BytesIO(source.read())


def _open(stream: IO[bytes]) -> Any:
    try:
        return Image.open(stream, formats=_FORMATS)
    except UnidentifiedImageError:
        if not is_heif(stream):
            raise
    with needing_extra("heic"):
        from pillow_heif import HeifImageFile
    stream.seek(0)
    return HeifImageFile(stream)


def required_pillow_limit(opened: Image.Image) -> int:
    """What Pillow's limit must be for this picture. Its AVIF decoder stops at half of the limit."""
    return opened.width * opened.height * (2 if opened.format == "AVIF" else 1)


def as_displayed(loaded: Image.Image) -> Image.Image:
    """Apply the EXIF orientation. The picture must be loaded first, because some decoders apply it themselves."""
    orientation = orientation_of(loaded)
    picture = (
        _high_depth_tiff_as_displayed(loaded) if loaded.format == "TIFF" and loaded.mode in HIGH_DEPTH_MODES else loaded
    )
    return picture if orientation == 1 else picture.transpose(_TO_DISPLAYED[orientation])


def _high_depth_tiff_as_displayed(loaded: Any) -> Image.Image:
    """Invert a gray TIFF whose white is zero, or scale 12 bits to 16. Above 8 bits, Pillow does neither."""
    values = np.asarray(loaded)
    if loaded.tag_v2.get(Base.PhotometricInterpretation) == _WHITE_IS_ZERO:
        values = (white_level(values) if loaded.mode == "F" else 65535) - values
    elif loaded.tag_v2.get(Base.BitsPerSample) == (12,):
        values = values << 4 | values >> 8
    else:
        return loaded
    picture = Image.fromarray(values)
    picture.info = loaded.info
    return picture


def measure(image: Path | Array) -> tuple[tuple[int, int], int]:
    """The first page's width and height as stored, and its EXIF orientation, without decoding where possible."""
    if isinstance(image, np.ndarray):
        return (image.shape[1], image.shape[0]), 1
    with ImageFile(image) as file, file.guard():
        page: Any = file.seek(0)
        is_tiff = page.format == "TIFF"  # Pillow gives its size as displayed.
        size = (page.tag_v2[Base.ImageWidth], page.tag_v2[Base.ImageLength]) if is_tiff else page.size
        return size, orientation_of(page)
