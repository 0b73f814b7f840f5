"""Encoding pictures to files. They keep their colour profile and `KEPT_METADATA`.

They get no other metadata, except for an "exif" that the caller has put in an `editable` picture's `info`.
"""

import io
import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image, PngImagePlugin, TiffImagePlugin

from facesieve.images.colour import profile_of
from facesieve.images.gif import write_gif
from facesieve.images.metadata import exif_to_save
from facesieve.images.pixels import HIGH_DEPTH_MODES

KEPT_METADATA = (
    "dpi",
    *("gamma", "chromaticity", "srgb", "cicp"),  # Colour, besides the ICC profile.
    *("duration", "loop", "default_image"),  # Animation.
    *("lossless", "subsampling", "qtables"),  # Compression.
)

_DEFAULT_DURATION = 100  # Milliseconds.
_WRITTEN_AS = {"MPO": "JPEG", "ICO": "PNG"}


@dataclass(frozen=True)
class _Format:
    suffixes: tuple[str, ...]
    modes: tuple[str, ...]
    options: dict[str, Any]
    has_pages: bool = True


_COMMON_MODES = "L", "LA", "RGB", "RGBA"
_FORMATS = {
    "JPEG": _Format((".jpg", ".jpeg", ".jpe", ".jfif"), ("L", "RGB", "CMYK"), {"quality": 95}, has_pages=False),
    "PNG": _Format((".png", ".apng"), (*_COMMON_MODES, "I;16"), {}),
    "TIFF": _Format(
        (".tif", ".tiff"), (*_COMMON_MODES, "CMYK", "I;16", "I", "F"), {"compression": "tiff_adobe_deflate"}
    ),
    "WEBP": _Format((".webp",), _COMMON_MODES, {"quality": 95}),
    "AVIF": _Format((".avif",), _COMMON_MODES, {"quality": 90, "speed": 8}),
    "GIF": _Format((".gif",), _COMMON_MODES, {}),
    "BMP": _Format((".bmp",), ("L", "RGB"), {}, has_pages=False),
    "PPM": _Format((".ppm", ".pgm", ".pnm"), ("L", "RGB", "I;16"), {}, has_pages=False),
}


@dataclass(frozen=True)
class EncodedFile:
    content: bytes
    suffixes: tuple[str, ...]  # The file extensions of its format, the usual one first.
    stem_ending: str = ""  # Added to the input's stem, such as "_1", when one input gives several files.


def editable(picture: Image.Image) -> Image.Image:
    """A copy that looks the same, in a mode whose values can be averaged, with only the allowed metadata."""
    kept = list(KEPT_METADATA)
    if picture.mode in HIGH_DEPTH_MODES:
        values = np.array(picture)
        fits = values.dtype.kind in "iu" and values.min() >= 0 and values.max() < 1 << 16
        copy = Image.fromarray(values.astype(np.uint16) if fits else values)
        kept.append("transparency")  # The one transparent value. Pillow has no high-depth mode with alpha.
    elif picture.has_transparency_data:
        copy = picture.convert("LA" if picture.mode in ("L", "LA", "1") else "RGBA")
        # Wholly transparent pixels are not searched, so clear them: they could hide a face.
        copy.paste(0, mask=copy.getchannel("A").point([255] + [0] * 255))
    else:
        copy = picture.convert({"1": "L", "L": "L", "CMYK": "CMYK"}.get(picture.mode, "RGB"))
    info = {key: picture.info.get(key) for key in kept}
    # Pillow converts Lab to sRGB.
    info["icc_profile"] = None if picture.mode == "LAB" else profile_of(picture.info, copy.mode)
    copy.info = {key: value for key, value in info.items() if value is not None}
    return copy


def encode(pages: Iterable[Image.Image], file_format: str, *, keep_tables: bool = False) -> list[EncodedFile]:
    """Encode `editable` pages as one file in `file_format`.

    If that format cannot hold them, each page becomes its own JPEG, PNG or TIFF file.

    Pages are taken one at a time, so that a long animation is never in memory uncompressed.

    With `keep_tables`, a JPEG is saved with its own quantisation tables. Blocks that have not moved or changed then
    lose almost nothing, and the file keeps its size.
    """
    file_format = _WRITTEN_AS.get(file_format, file_format)
    pages = iter(pages)
    first, second = next(pages), next(pages, None)
    others = None if second is None else itertools.chain([second], pages)
    wanted = _FORMATS.get(file_format)
    if wanted and first.mode in wanted.modes and (wanted.has_pages or not others):
        return [_encode(file_format, first, others, keep_tables=keep_tables)]
    files = []
    for number, page in enumerate(itertools.chain([first], others or ())):
        file_format = next(name for name in ("JPEG", "PNG", "TIFF") if page.mode in _FORMATS[name].modes)
        files.append(replace(_encode(file_format, page), stem_ending=f"_frame{number}" if others else ""))
    return files


def _encode(
    file_format: str, first: Image.Image, others: Iterable[Image.Image] | None = None, *, keep_tables: bool = False
) -> EncodedFile:
    stream = io.BytesIO()
    if file_format == "GIF":
        write_gif(stream, first, others)
    elif others is None:
        options = _options(file_format, first)
        if keep_tables and file_format == "JPEG" and "qtables" in first.info:
            options |= {"qtables": first.info["qtables"], "quality": -1}  # Any other quality would scale the tables.
        first.save(stream, file_format, **options)
    elif file_format == "TIFF":
        _write_tiff(stream, itertools.chain([first], others))
    else:
        _write_animation(stream, file_format, first, others)
    return EncodedFile(stream.getvalue(), _FORMATS[file_format].suffixes)


def _write_tiff(stream: io.BytesIO, pages: Iterable[Image.Image]) -> list[float]:
    """Write each page with its own profile and resolution. Return the pages' durations, which TIFF cannot hold."""
    durations = []
    with TiffImagePlugin.AppendingTiffWriter(stream) as writer:
        for page in pages:
            page.save(writer, "TIFF", **_options("TIFF", page))
            writer.newFrame()
            durations.append(page.info.get("duration", _DEFAULT_DURATION))
    return durations


def _write_animation(stream: io.BytesIO, file_format: str, first: Image.Image, others: Iterable[Image.Image]) -> None:
    # Pillow holds separate frames in memory all at once, but reads a file's frames one at a time. So go through a TIFF.
    spool = io.BytesIO()
    durations = _write_tiff(spool, others)
    options = _options(file_format, first) | {
        key: first.info[key] for key in ("loop", "default_image") if key in first.info
    }
    if not options.get("default_image"):  # An APNG may start with a still image that is not part of the animation.
        durations.insert(0, first.info.get("duration", _DEFAULT_DURATION))
    with Image.open(spool, formats=["TIFF"]) as frames:
        first.save(stream, file_format, save_all=True, append_images=[frames], duration=durations, **options)


def _options(file_format: str, page: Image.Image) -> dict[str, Any]:
    options, info = dict(_FORMATS[file_format].options), page.info
    if "icc_profile" in info:
        options["icc_profile"] = info["icc_profile"]
    if "exif" in info:
        options["exif"] = exif_to_save(info["exif"], file_format)
    if "dpi" in info and all(0 < float(dots) < 1 << 16 for dots in info["dpi"]):
        options["dpi"] = info["dpi"]
    if file_format == "JPEG" and "subsampling" in info:
        options["subsampling"] = info["subsampling"]
    if file_format == "WEBP" and info.get("lossless"):
        options |= {"lossless": True, "quality": 50}  # Quality now means effort.
    if file_format == "PNG":
        options["pnginfo"] = _colour_chunks(info)
    return options


def _colour_chunks(info: Mapping[Any, Any]) -> PngImagePlugin.PngInfo:
    chunks = PngImagePlugin.PngInfo()
    for name, values in ((b"gAMA", [info["gamma"]] if "gamma" in info else ()), (b"cHRM", info.get("chromaticity"))):
        if values:
            chunks.add(name, b"".join(round(value * 100_000).to_bytes(4) for value in values))
    if "srgb" in info:
        chunks.add(b"sRGB", bytes([info["srgb"]]))
    if "cicp" in info:
        chunks.add(b"cICP", bytes(info["cicp"]))
    return chunks
