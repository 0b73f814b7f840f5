"""Pascal VOC, with one file for each image, and dlib's imglab, with one file for the whole set."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element

from facesieve.datasets.entries import Box, corners, entry
from facesieve.datasets.example import Example, FileInfo

_DLIB_START = re.compile(rb"<\?xml version=.1\.0. encoding=.ISO-8859-1.\?>\s*(<\?[^>]*>\s*)?<dataset>")
_DLIB_TEXT = re.compile(
    r"(?<=<image file=').*?(?='\s+\w+=|'\s*/?>)|(?<=<label>).*?(?=</label>)"
    r"|(?<=<name>).*?(?=</name>)|(?<=<comment>)(?s:.*?)(?=</comment>)"
)
_BARE_AMPERSAND = re.compile(r"&(?!(amp|lt|gt|apos|quot|#\d+|#x[\da-fA-F]+);)")


def parse_voc(root: Element, path: Path) -> list[Example]:
    boxes = []
    for item in root.iterfind("object"):
        sides = [float(_text(item, f"bndbox/{side}")) for side in ("xmin", "ymin", "xmax", "ymax")]
        boxes.append(Box(sides, item.findtext("name", ""), _is_set(item.findtext("difficult"))))
    size = {side: float(root.findtext(f"size/{side}", "").strip() or 0) for side in ("width", "height")}
    written = root.findtext("filename", "").strip() or path.stem
    return [entry(path.parent, written, boxes, FileInfo(is_per_image=True), **size)]


def parse_imglab(root: Element, path: Path) -> list[Example]:
    names = sorted({part.attrib["name"] for part in root.iter("part")})
    examples = []
    for image in root.iterfind("images/image"):
        boxes = []
        for box in image.iterfind("box"):
            parts = {part.attrib["name"]: (part.attrib["x"], part.attrib["y"]) for part in box.iterfind("part")}
            keypoints = [[float(value) for value in parts.get(name, ("nan", "nan"))] for name in names]
            sides = corners(*(box.attrib[key] for key in ("left", "top", "width", "height")))
            ignored = _is_set(box.get("ignore")) or _is_set(box.get("difficult"))
            boxes.append(Box(sides, box.findtext("label", ""), ignored, keypoints))
        size = {side: float(image.get(side) or 0) for side in ("width", "height")}
        examples.append(entry(path.parent, image.attrib["file"], boxes, FileInfo(ignores_orientation=True), **size))
    return examples


def is_written_by_dlib(content: bytes) -> bool:
    """Recognise dlib's header. It declares ISO-8859-1, but dlib writes names in UTF-8 and escapes nothing."""
    return bool(_DLIB_START.search(content[:1000]))


def as_valid_xml(text: str) -> str:
    """Escape the names and labels in a file that dlib wrote."""
    text = _BARE_AMPERSAND.sub("&amp;", text)
    return _DLIB_TEXT.sub(lambda found: found[0].replace("<", "&lt;").replace("'", "&apos;"), text)


def _text(element: Element, path: str) -> str:
    if (text := element.findtext(path)) is None:
        raise KeyError(path)
    return text


def _is_set(flag: str | None) -> bool:
    return (flag or "").strip().lower() in ("1", "true")
