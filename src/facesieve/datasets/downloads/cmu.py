"""The CMU+MIT frontal face test set: `images.tar` holds folders of GIF files, and `list.html` each face's landmarks."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from facesieve.arrays import Array
from facesieve.datasets.downloads.archives import Download
from facesieve.datasets.downloads.writing import Photo, as_gray, encoded, write_set
from facesieve.datasets.faces import LANDMARKS
from facesieve.datasets.layout import folded
from facesieve.errors import DataError, blaming

ARCHIVES = ("images",)
OUTPUTS = ("test/cmu",)

_SETS = {"test": "A", "test-low": "B", "newtest": "C"}  # The folder `rotated` is a separate test set.
# Images with drawn faces. The papers leave such images out without naming them, so this list is model-labelled.
_DRAWN = (
    *("aeon1a", "board", "cards-perp-sml", "divinci-man1", "henry"),
    *("herbie-hancock", "mickymouse-self-p", "our-cards", "torrance", "u2-cover"),
)
_ROW = re.compile(r"(\S+\.gif)\s+([-\d.].*)", re.IGNORECASE)
_MOUTH_CENTRE = 4  # Of the six points: the eyes, the nose, and the mouth's left corner, centre and right corner.


def convert(download: Download, data: Path) -> dict[str, str]:
    faces = _parse_list(download.read("list.html").decode("latin-1"))
    return {"test/cmu": write_set(data / "test/cmu", _photos(download, faces), LANDMARKS)}


def _photos(download: Download, faces: dict[str, list[Array]]) -> Iterator[Photo]:
    names = {folder: download.names_in(folder, ".gif") for folder in _SETS}
    if empty := [folder for folder in _SETS if not names[folder]]:
        raise DataError(f"{download.place}: expected GIF files in a folder {empty[0]}, as in CMU's images.tar")
    if missing := faces.keys() - {folded(name) for own in names.values() for name in own}:
        raise DataError(f"{download.place}: list.html has faces in {min(missing)}, which is missing")
    for folder, own in names.items():
        for name in own:
            stem, picture = Path(name).stem, as_gray(name, download.read(f"{folder}/{name}"))
            boxes = [_annotation(points) for points in faces.get(folded(name), [])]
            yield Photo(f"{stem}.png", encoded(picture, "PNG"), boxes, {"set": _SETS[folder], "drawn": stem in _DRAWN})


def _parse_list(text: str) -> dict[str, list[Array]]:
    """The six points of each face, by image. The list ends at the heading of the rotated set."""
    faces = defaultdict(list)
    for number, line in enumerate(text.splitlines(), 1):
        if row := _ROW.search(re.sub(r"<[^>]*>", " ", line)):
            with blaming(f"list.html, line {number}"):
                values = np.array(row[2].split(), float)
                if len(values) != 12:
                    raise ValueError(f"expected 12 numbers, not {len(values)}")
                faces[folded(row[1])].append(values.reshape(6, 2))
        elif faces and "rotated" in line.lower():
            break
    if not faces:
        raise DataError("list.html: expected lines with the name of a GIF file and 12 numbers")
    return faces


def box_around(points: Array) -> Array:
    """A box from forehead to chin and from cheek to cheek, as x, y, width and height."""
    eyes = points[:2].mean(0)
    down = points[_MOUTH_CENTRE] - eyes
    size = np.array([1.05, 1.35]) * (np.linalg.norm(points[1] - points[0]) + np.linalg.norm(down))
    return np.concatenate([eyes + down / 4 - size / 2, size])


def _annotation(points: Array) -> dict[str, Any]:
    keypoints = [value for x, y in np.delete(points, _MOUTH_CENTRE, 0).tolist() for value in (x, y, 2)]
    return {"bbox": box_around(points).round(1).tolist(), "iscrowd": 0, "keypoints": keypoints, "num_keypoints": 5}
