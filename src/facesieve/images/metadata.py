"""The metadata that a published photo may keep: its date, camera, author and copyright.

New EXIF is built from a list of allowed tags. Nothing is copied wholesale, so a location, a thumbnail, a maker's note
or a face tag cannot come along, wherever a camera has put it.
"""

import contextlib
import re
from collections.abc import Iterator, Mapping
from typing import Any
from xml.etree import ElementTree

from PIL import Image, IptcImagePlugin
from PIL.ExifTags import IFD, Base
from PIL.TiffImagePlugin import IFDRational

from facesieve.images.headers import EXIF_ERRORS

_MAIN_TAGS = Base.DateTime, Base.Make, Base.Model, Base.Artist, Base.Copyright
_SHOT_TAGS = (  # These belong in the directory `IFD.Exif`.
    *(Base.DateTimeOriginal, Base.OffsetTimeOriginal, Base.SubsecTimeOriginal),
    *(Base.DateTimeDigitized, Base.OffsetTimeDigitized, Base.OffsetTime),
    *(Base.LensMake, Base.LensModel),
)
_EXPOSURE_TAGS = Base.ExposureTime, Base.FNumber, Base.ISOSpeedRatings, Base.FocalLength

# Where editors and agencies put the same facts.
_IPTC_FIELDS = {Base.Artist: (2, 80), Base.Copyright: (2, 116)}
_PNG_KEYWORDS = {Base.Artist: "Author", Base.Copyright: "Copyright"}
_XMP_PROPERTIES = {
    Base.Artist: "{http://purl.org/dc/elements/1.1/}creator",
    Base.Copyright: "{http://purl.org/dc/elements/1.1/}rights",
    Base.DateTimeOriginal: "{http://ns.adobe.com/photoshop/1.0/}DateCreated",
}
_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
_LONGEST_TEXT = 2000  # Bytes. A JPEG has room for only 64 kB of EXIF.


def publishable_metadata(opened: Image.Image) -> dict[Any, bytes]:
    """Entries for a picture's `info`: an "exif" with the allowed tags, or nothing if the file has none of them."""
    tags: dict[int, Any] = {}
    for read in (_from_png_text, _from_iptc, _from_xmp, _from_exif):  # A later one wins.
        with contextlib.suppress(*EXIF_ERRORS, OSError):
            tags |= {tag: value for tag, value in read(opened) if value}
    exif = Image.Exif()
    exif.update({tag: value for tag, value in tags.items() if tag in _MAIN_TAGS})
    if shot := {tag: value for tag, value in tags.items() if tag not in _MAIN_TAGS}:
        # In this directory Pillow would not store bytes as text.
        exif[IFD.Exif] = {tag: v.decode("latin-1") if isinstance(v, bytes) else v for tag, v in shot.items()}
    return {"exif": exif.tobytes()} if tags else {}


def exif_to_save(content: bytes, file_format: str) -> Image.Exif:
    """The "exif" of `publishable_metadata`, in the form in which every one of Pillow's encoders keeps it intact."""
    given, exif = Image.Exif(), Image.Exif()
    given.load(content)
    exif.update(_allowed(given))
    if shot := given.get_ifd(IFD.Exif):
        # Pillow can write only one directory into a compressed TIFF. TIFF/EP allows these tags there.
        exif.update(shot if file_format == "TIFF" else {IFD.Exif: shot})
    return exif


def _from_exif(opened: Image.Image) -> Iterator[tuple[int, Any]]:
    exif = opened.getexif()
    return _allowed({**exif, **exif.get_ifd(IFD.Exif)})


def _allowed(tags: Mapping[int, Any]) -> Iterator[tuple[int, Any]]:
    for tag in (*_MAIN_TAGS, *_SHOT_TAGS):
        if isinstance(text := tags.get(tag), str):
            # Pillow reads the bytes as Latin-1, and would write a "?" for each that is not ASCII.
            yield tag, _as_tag(text.encode("latin-1" if max(text, default="") <= "\xff" else "utf-8"))
    for tag in _EXPOSURE_TAGS:
        kind, highest = (int, 65535) if tag == Base.ISOSpeedRatings else (IFDRational, 1e6)
        if isinstance(tags.get(tag), kind) and 0 < tags[tag] <= highest:
            yield tag, tags[tag]


def _from_png_text(opened: Image.Image) -> Iterator[tuple[int, bytes]]:
    for tag, keyword in _PNG_KEYWORDS.items():
        yield tag, _as_tag(str(opened.info.get(keyword, "")).encode())


def _from_iptc(opened: Any) -> Iterator[tuple[int, bytes]]:
    fields = IptcImagePlugin.getiptcinfo(opened) or {}
    for tag, key in _IPTC_FIELDS.items():
        value = fields.get(key) or b""
        yield tag, _as_tag(b"; ".join(value) if isinstance(value, list) else value)


def _from_xmp(opened: Image.Image) -> Iterator[tuple[int, bytes]]:
    if not (packet := opened.info.get("xmp")):
        return
    root = ElementTree.fromstring(packet.rstrip(b"\0"))
    # Only the photo's own properties. Deeper ones describe other things, such as the people in it.
    for description in (found for rdf in root.iter(f"{_RDF}RDF") for found in rdf.findall(f"{_RDF}Description")):
        for tag, name in _XMP_PROPERTIES.items():
            texts = [
                description.get(name, ""),
                *(t for element in description.findall(name) for t in element.itertext()),
            ]
            text = "; ".join(filter(None, map(str.strip, texts)))
            yield tag, _as_tag((_exif_date(text) if tag == Base.DateTimeOriginal else text).encode())


def _exif_date(iso_date: str) -> str:
    parts = re.match(r"(\d{4})-(\d\d)-(\d\d)(?:T(\d\d):(\d\d)(?::(\d\d))?)?", iso_date)
    return "{}:{}:{} {}:{}:{}".format(*parts.groups("00")) if parts else ""


def _as_tag(text: bytes) -> bytes:
    return text.strip(b"\0 ")[:_LONGEST_TEXT]
