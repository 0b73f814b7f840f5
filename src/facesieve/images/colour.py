"""Colour spaces. Files state theirs in many ways; each is converted to an ICC profile, which outputs can embed."""

import contextlib
import io
import struct
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from PIL import Image

from facesieve.arrays import Array
from facesieve.images.headers import NCLX_KEYS
from facesieve.images.pixels import flatten

Curve = Callable[[Array], Array]  # From stored values to linear light, both 0 to 1.
Chromaticities = tuple[float, ...]  # The x and y of white, red, green and blue, as in PNG's cHRM.

_D65, _ILLUMINANT_C = (0.3127, 0.3290), (0.310, 0.316)
_SRGB = (*_D65, 0.64, 0.33, 0.30, 0.60, 0.15, 0.06)
_ADOBE_RGB = (*_D65, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06)
_PRIMARIES: dict[int, Chromaticities] = {  # By their codes in ITU-T H.273.
    4: (*_ILLUMINANT_C, 0.67, 0.33, 0.21, 0.71, 0.14, 0.08),  # BT.470 M
    5: (*_D65, 0.64, 0.33, 0.29, 0.60, 0.15, 0.06),  # BT.601, 625 lines
    6: (*_D65, 0.630, 0.340, 0.310, 0.595, 0.155, 0.070),  # BT.601, 525 lines
    7: (*_D65, 0.630, 0.340, 0.310, 0.595, 0.155, 0.070),  # SMPTE 240
    8: (*_ILLUMINANT_C, 0.681, 0.319, 0.243, 0.692, 0.145, 0.049),  # Film
    9: (*_D65, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046),  # BT.2020
    11: (0.314, 0.351, 0.680, 0.320, 0.265, 0.690, 0.150, 0.060),  # DCI P3
    12: (*_D65, 0.680, 0.320, 0.265, 0.690, 0.150, 0.060),  # Display P3
    22: (*_D65, 0.630, 0.340, 0.295, 0.605, 0.155, 0.077),  # EBU 3213
}

_D50_XYZ = np.array([0.9642, 1.0, 0.8249])
_BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
_HDR_WHITE_NITS = 203  # ITU-R BT.2408.
_PQ, _HLG = 16, 18


def _srgb(values: Array) -> Array:
    return np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)


def _power(exponent: float) -> Curve:
    return lambda values: values**exponent


def _pq(values: Array) -> Array:
    root = values ** (1 / 78.84375)
    return _tone_mapped(10_000 * (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (16384 / 2610))


def _hlg(values: Array) -> Array:
    scene = np.where(values <= 0.5, values**2 / 3, (np.exp((values - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    return _tone_mapped(1000 * scene**1.2)


def _tone_mapped(nits: Array) -> Array:
    """Map HDR light to 0..1. Values up to half of white are unchanged, and highlights are compressed, not clipped."""
    light = nits / _HDR_WHITE_NITS
    return np.where(light <= 0.5, light, 1 - 0.25 / np.maximum(light, 0.5))


# Transfer functions by their codes in H.273. Viewers treat the other codes, such as BT.709's, as sRGB.
_CURVES: dict[int, Curve] = {4: _power(2.2), 5: _power(2.8), 8: _power(1), _PQ: _pq, 17: _power(2.6), _HLG: _hlg}


def profile_of(info: Mapping[Any, Any], mode: str) -> bytes | None:
    """The ICC profile for pixels in `mode` from a file with this `info`; None for sRGB."""
    space = b"CMYK" if mode == "CMYK" else b"GRAY" if Image.getmodebase(mode) == "L" else b"RGB "
    embedded = info.get("icc_profile")
    if isinstance(embedded, bytes) and embedded[16:20] == space:
        return embedded
    if space == b"CMYK":
        return None
    if codes := info.get("cicp"):
        return _coded_profile(space, *codes[:2])
    if nclx := info.get("nclx_profile"):
        return _coded_profile(space, *(nclx[key] for key in NCLX_KEYS))
    if info.get("adobe_rgb"):
        return _build_profile(space, _ADOBE_RGB, _power(563 / 256))
    return None if "srgb" in info else _png_profile(space, info.get("gamma"), info.get("chromaticity", _SRGB))


def _coded_profile(space: bytes, primaries: int, transfer: int) -> bytes | None:
    if primaries not in _PRIMARIES and transfer not in _CURVES:
        return None
    hdr_codes = (primaries, transfer) if transfer in (_PQ, _HLG) else None
    return _build_profile(space, _PRIMARIES.get(primaries, _SRGB), _CURVES.get(transfer, _srgb), hdr_codes)


def _png_profile(space: bytes, gamma: float | None, chromaticities: Chromaticities) -> bytes | None:
    # Programs write sRGB as a gamma of 1 / 2.2.
    curve = _srgb if not gamma or abs(gamma * 2.2 - 1) < 0.01 else _power(1 / gamma)
    if len(chromaticities) != 8 or not all(chromaticities[1::2]) or np.allclose(chromaticities, _SRGB, atol=0.001):
        chromaticities = _SRGB
    with contextlib.suppress(np.linalg.LinAlgError, struct.error):  # Viewers ignore impossible primaries.
        return None if curve is _srgb and chromaticities is _SRGB else _build_profile(space, chromaticities, curve)
    return None


def to_srgb(picture: Image.Image) -> Image.Image:
    """The picture in RGB, laid over white, with its colour profile applied. It may be `picture` itself."""
    from PIL import ImageCms  # Loads Little CMS, which detecting does not need.

    if profile := picture.info.get("icc_profile"):
        opaque = flatten(picture, "CMYK" if picture.mode == "CMYK" else Image.getmodebase(picture.mode))
        srgb = ImageCms.createProfile("sRGB")
        with contextlib.suppress(ImageCms.PyCMSError):  # Viewers ignore a damaged profile.
            picture = ImageCms.profileToProfile(opaque, io.BytesIO(profile), srgb, outputMode="RGB") or picture
    return flatten(picture, "RGB")


def _build_profile(
    space: bytes, chromaticities: Chromaticities, curve: Curve, hdr_codes: tuple[int, int] | None = None
) -> bytes:
    """Build an ICC 4.4 display profile from a tone curve and, for RGB, primaries. Pillow can build only sRGB's."""
    samples = np.rint(65535 * curve(np.linspace(0, 1, 1024))).astype(">u2")
    table = b"curv" + struct.pack(">4xI", len(samples)) + samples.tobytes()
    adaptation, matrix = _to_d50(chromaticities)
    tags = {b"desc": _text("Source colour space"), b"cprt": _text("Public domain"), b"wtpt": _xyz(_D50_XYZ)}
    tags[b"chad"] = b"sf32\0\0\0\0" + _fixed_point(adaptation.ravel())
    if space == b"GRAY":
        tags[b"kTRC"] = table
    else:
        for channel, column in zip((b"r", b"g", b"b"), matrix.T, strict=True):
            tags |= {channel + b"XYZ": _xyz(column), channel + b"TRC": table}
        if hdr_codes:  # Viewers with HDR follow these instead of the tone-mapped curve.
            tags[b"cicp"] = b"cicp" + struct.pack(">4x4B", *hdr_codes, 0, 1)

    index, body, start = struct.pack(">I", len(tags)), b"", 132 + 12 * len(tags)
    for name, content in tags.items():
        index += struct.pack(">4s2I", name, start + len(body), len(content))
        body += content + bytes(-len(content) % 4)
    date = 2025, 1, 1, 0, 0, 0  # Fixed, so that the same input gives the same output.
    header = struct.pack(">I4xI4s4s4s6H4s28x", start + len(body), 0x04400000, b"mntr", space, b"XYZ ", *date, b"acsp")
    return (header + _fixed_point(_D50_XYZ)).ljust(128, b"\0") + index + body


def _to_d50(chromaticities: Chromaticities) -> tuple[Array, Array]:
    """Return two 3x3 matrices that convert to XYZ under ICC's white, D50: from this space's XYZ, and from its RGB."""
    x, y = np.reshape(chromaticities, (4, 2)).T
    xyz = np.array([x, y, 1 - x - y]) / y
    white, primaries = xyz[:, 0], xyz[:, 1:]
    adaptation = np.linalg.inv(_BRADFORD) @ np.diag((_BRADFORD @ _D50_XYZ) / (_BRADFORD @ white)) @ _BRADFORD
    return adaptation, adaptation @ (primaries * np.linalg.solve(primaries, white))


def _fixed_point(values: Array) -> bytes:
    return b"".join(struct.pack(">i", round(value * 65536)) for value in values)


def _xyz(values: Array) -> bytes:
    return b"XYZ \0\0\0\0" + _fixed_point(values)


def _text(text: str) -> bytes:
    return b"mluc" + struct.pack(">4x2I4s2I", 1, 12, b"enUS", 2 * len(text), 28) + text.encode("utf-16-be")
