"""Writing pictures with their colour, and with no metadata but what is on a short list."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from facesieve.images.pixels import DEEP_MODES

KEPT_METADATA = "icc_profile", "dpi", "duration", "loop"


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
    "GIF": _Format((".gif",), _COLOUR, {"disposal": 2}),
    "BMP": _Format((".bmp",), ("L", "RGB"), {}, has_pages=False),
    "PPM": _Format((".ppm", ".pgm", ".pnm"), ("L", "RGB", "I;16"), {}, has_pages=False),
}


@dataclass(frozen=True)
class EncodedFile:
    content: bytes
    suffixes: tuple[str, ...]  # Those that suit its format, the usual one first.
    tag: str = ""  # Tells it from other files made of the same input.


def editable(picture: Image.Image) -> Image.Image:
    """A copy in a mode whose values can be averaged, with only the allowed metadata."""
    if picture.mode in DEEP_MODES:
        values = np.array(picture)
        fits = values.dtype.kind in "iu" and values.min() >= 0 and values.max() < 1 << 16
        copy = Image.fromarray(values.astype(np.uint16) if fits else values)
    elif picture.has_transparency_data:
        copy = picture.convert("LA" if picture.mode in ("L", "LA", "1") else "RGBA")
        # What is wholly transparent is not searched, so it must not survive either.
        copy.paste(0, mask=copy.getchannel("A").point([255] + [0] * 255))
    else:
        copy = picture.convert({"1": "L", "L": "L", "CMYK": "CMYK"}.get(picture.mode, "RGB"))
    copy.info = {key: picture.info[key] for key in KEPT_METADATA if picture.info.get(key) is not None}
    return copy


def encode(pages: Sequence[Image.Image], form: str | None) -> list[EncodedFile]:
    """`editable` pages in the format `form`, or else as JPEG or PNG, with a file for each if need be."""
    form = "JPEG" if form == "MPO" else form
    fits = form in _FORMATS and all(page.mode in _FORMATS[form].modes for page in pages)
    if form and fits and (_FORMATS[form].has_pages or len(pages) == 1):
        return [_encode(pages, form)]
    forms = [next(name for name in ("JPEG", "PNG", "TIFF") if page.mode in _FORMATS[name].modes) for page in pages]
    tags = [f"_frame{number}" * (len(pages) > 1) for number in range(len(pages))]
    return [_encode([page], name, tag) for page, name, tag in zip(pages, forms, tags, strict=True)]


def _encode(pages: Sequence[Image.Image], form: str, tag: str = "") -> EncodedFile:
    first, options = pages[0], dict(_FORMATS[form].options)
    if form != "TIFF":  # TIFF takes each page's profile from the page.
        options |= {key: first.info[key] for key in ("icc_profile",) if key in first.info}
    if "dpi" in first.info and all(0 < float(dots) < 1 << 16 for dots in first.info["dpi"]):
        options["dpi"] = first.info["dpi"]
    if len(pages) > 1:
        if form != "TIFF" and len({page.mode for page in pages}) > 1:
            pages = [page.convert("RGBA") for page in pages]
            first = pages[0]
        options |= {"save_all": True, "append_images": pages[1:]}
        options |= {"duration": [round(page.info.get("duration", 100)) for page in pages]}
        options |= {key: first.info[key] for key in ("loop",) if key in first.info}
    stream = io.BytesIO()
    first.save(stream, form, **options)
    return EncodedFile(stream.getvalue(), _FORMATS[form].suffixes, tag)
