"""What a file's header says about its orientation, colour and compression, beyond Pillow's `info`."""

import contextlib
import struct
from typing import IO, Any

from PIL import ExifTags, Image, JpegImagePlugin

_HEIF_BRANDS = b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"hevm", b"hevs", b"mif1", b"msf1"
_AVIF_HEADER_BYTES = 1 << 16
EXIF_ERRORS = LookupError, SyntaxError, TypeError, ValueError, struct.error  # Viewers ignore damaged EXIF.
NCLX_KEYS = "color_primaries", "transfer_characteristics"  # As pillow-heif names them.


def is_heif(stream: IO[bytes]) -> bool:
    stream.seek(4)
    return stream.read(4) == b"ftyp" and stream.read(4) in _HEIF_BRANDS


def orientation_of(picture: Image.Image) -> int:
    """The EXIF orientation, from 1 to 8."""
    with contextlib.suppress(*EXIF_ERRORS):
        if (orientation := picture.getexif()[ExifTags.Base.Orientation]) in range(1, 9):
            return int(orientation)
    return 1


def extra_info(opened: Image.Image, stream: IO[bytes]) -> dict[Any, Any]:
    """More entries for `info`. "cicp" is the primaries, transfer, matrix and range codes of ITU-T H.273."""
    position = stream.tell()  # An animation's decoder continues from here.
    try:
        match opened.format:
            case "JPEG" | "MPO":
                return _jpeg_info(opened)
            case "PNG":
                return _png_info(stream)
            case "WEBP":
                return {"lossless": _is_lossless_webp(stream)}
            case "AVIF":
                return _avif_info(stream)
            case _:
                return {}
    finally:
        stream.seek(position)


def _jpeg_info(opened: Image.Image) -> dict[str, Any]:
    info: dict[str, Any] = {"subsampling": JpegImagePlugin.get_sampling(opened)}
    info["qtables"] = [table for _, table in sorted(getattr(opened, "quantization", {}).items())] or None
    with contextlib.suppress(*EXIF_ERRORS):
        # Cameras mark Adobe RGB with this code, and embed no profile.
        info["adobe_rgb"] = opened.getexif().get_ifd(ExifTags.IFD.Interop)[ExifTags.Interop.InteropIndex] == "R03"
    return info


def _png_info(stream: IO[bytes]) -> dict[str, Any]:
    stream.seek(8)
    while True:
        length, name = struct.unpack(">I4s", stream.read(8))
        if name == b"IDAT":
            return {}
        if name == b"cICP" and length == 4:
            return {"cicp": tuple(stream.read(4))}
        stream.seek(length + 4, 1)


def _is_lossless_webp(stream: IO[bytes]) -> bool:
    """Whether any frame is lossless."""
    stream.seek(12)
    while len(header := stream.read(8)) == 8:
        name, length = struct.unpack("<4sI", header)
        if name == b"VP8L":
            return True
        # A frame's own chunks follow its 16 bytes of position and timing.
        stream.seek(16 if name == b"ANMF" else length + length % 2, 1)
    return False


def _avif_info(stream: IO[bytes]) -> dict[str, Any]:
    stream.seek(0)
    # Encoders list the primary image's colour box first.
    _, found, rest = stream.read(_AVIF_HEADER_BYTES).partition(b"colrnclx")
    return {"nclx_profile": dict(zip(NCLX_KEYS, struct.unpack_from(">2H", rest), strict=True))} if found else {}
