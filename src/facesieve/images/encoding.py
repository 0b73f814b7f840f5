"""Writing pictures with their colour, and with no metadata but what is on a short list."""

import io
import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image, PngImagePlugin, TiffImagePlugin

from facesieve.images.colour import profile_of
from facesieve.images.gif import write_gif
from facesieve.images.pixels import DEEP_MODES

KEPT_METADATA = (
    "dpi",
    *("gamma", "chromaticity", "srgb", "cicp"),  # Colour, besides the ICC profile.
    *("duration", "loop", "default_image"),  # Animation.
    *("lossless", "subsampling"),  # Compression.
)

_USUAL_DURATION = 100  # Milliseconds.
_WRITTEN_AS = {"MPO": "JPEG", "ICO": "PNG"}


@dataclass(frozen=True)
class _Format:
    suffixes: tuple[str, ...]
    modes: tuple[str, ...]
    options: dict[str, Any]
    has_pages: bool = True


_COLOUR = "L", "LA", "RGB", "RGBA"
_FORMATS = {
    "JPEG": _Format((".jpg", ".jpeg", ".jpe", ".jfif"), ("L", "RGB", "CMYK"), {"quality": 95}, has_pages=False),
    "PNG": _Format((".png", ".apng"), (*_COLOUR, "I;16"), {}),
    "TIFF": _Format((".tif", ".tiff"), (*_COLOUR, "CMYK", "I;16", "I", "F"), {"compression": "tiff_adobe_deflate"}),
    "WEBP": _Format((".webp",), _COLOUR, {"quality": 95}),
    "AVIF": _Format((".avif",), _COLOUR, {"quality": 90, "speed": 8}),
    "GIF": _Format((".gif",), _COLOUR, {}),
    "BMP": _Format((".bmp",), ("L", "RGB"), {}, has_pages=False),
    "PPM": _Format((".ppm", ".pgm", ".pnm"), ("L", "RGB", "I;16"), {}, has_pages=False),
}


@dataclass(frozen=True)
class EncodedFile:
    content: bytes
    suffixes: tuple[str, ...]  # Those that suit its format, the usual one first.
    stem_ending: str = ""  # Added to the input's stem, such as "_1", when one input gives several files.


def editable(picture: Image.Image) -> Image.Image:
    """A copy that looks the same, in a mode whose values can be averaged, with only the allowed metadata."""
    kept = list(KEPT_METADATA)
    if picture.mode in DEEP_MODES:
        values = np.array(picture)
        fits = values.dtype.kind in "iu" and values.min() >= 0 and values.max() < 1 << 16
        copy = Image.fromarray(values.astype(np.uint16) if fits else values)
        kept.append("transparency")  # One value; there is no deep mode with alpha.
    elif picture.has_transparency_data:
        copy = picture.convert("LA" if picture.mode in ("L", "LA", "1") else "RGBA")
        # What is wholly transparent is not searched, so it must not survive either.
        copy.paste(0, mask=copy.getchannel("A").point([255] + [0] * 255))
    else:
        copy = picture.convert({"1": "L", "L": "L", "CMYK": "CMYK"}.get(picture.mode, "RGB"))
    info = {key: picture.info.get(key) for key in kept}
    # Pillow converts Lab to sRGB.
    info["icc_profile"] = None if picture.mode == "LAB" else profile_of(picture.info, copy.mode)
    copy.info = {key: value for key, value in info.items() if value is not None}
    return copy


def encode(pages: Iterable[Image.Image], file_format: str | None) -> list[EncodedFile]:
    """`editable` pages in the format `file_format`, or else as JPEG or PNG, with a file for each if need be.

    Pages are taken one at a time, so that a long animation is never in memory uncompressed.
    """
    file_format = _WRITTEN_AS.get(file_format or "", file_format)
    pages = iter(pages)
    first, second = next(pages), next(pages, None)
    others = None if second is None else itertools.chain([second], pages)
    if (
        file_format
        and file_format in _FORMATS
        and first.mode in _FORMATS[file_format].modes
        and (_FORMATS[file_format].has_pages or not others)
    ):
        return [_encode(file_format, first, others)]
    files = []
    for number, page in enumerate(itertools.chain([first], others or ())):
        file_format = next(name for name in ("JPEG", "PNG", "TIFF") if page.mode in _FORMATS[name].modes)
        files.append(replace(_encode(file_format, page), stem_ending=f"_frame{number}" if others else ""))
    return files


def _encode(file_format: str, first: Image.Image, others: Iterable[Image.Image] | None = None) -> EncodedFile:
    stream = io.BytesIO()
    if file_format == "GIF":
        write_gif(stream, first, others)
    elif others is None:
        first.save(stream, file_format, **_options(file_format, first))
    elif file_format == "TIFF":
        _write_tiff(stream, itertools.chain([first], others))
    else:
        _write_animation(stream, file_format, first, others)
    return EncodedFile(stream.getvalue(), _FORMATS[file_format].suffixes)


def _write_tiff(stream: io.BytesIO, pages: Iterable[Image.Image]) -> list[float]:
    """Each page has its own profile and resolution. Returns their durations, which TIFF cannot hold."""
    durations = []
    with TiffImagePlugin.AppendingTiffWriter(stream) as writer:
        for page in pages:
            page.save(writer, "TIFF", **_options("TIFF", page))
            writer.newFrame()
            durations.append(page.info.get("duration", _USUAL_DURATION))
    return durations


def _write_animation(stream: io.BytesIO, file_format: str, first: Image.Image, others: Iterable[Image.Image]) -> None:
    # Pillow would make a list of loose frames, but reads those of an open file one at a time.
    spool = io.BytesIO()
    durations = _write_tiff(spool, others)
    options = _options(file_format, first) | {
        key: first.info[key] for key in ("loop", "default_image") if key in first.info
    }
    if not options.get("default_image"):  # An APNG may start with a still that is no part of the animation.
        durations.insert(0, first.info.get("duration", _USUAL_DURATION))
    with Image.open(spool, formats=["TIFF"]) as frames:
        first.save(stream, file_format, save_all=True, append_images=[frames], duration=durations, **options)


def _options(file_format: str, page: Image.Image) -> dict[str, Any]:
    options, info = dict(_FORMATS[file_format].options), page.info
    if "icc_profile" in info:
        options["icc_profile"] = info["icc_profile"]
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
