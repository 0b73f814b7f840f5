"""WIDER FACE: `WIDER_train.zip` and `WIDER_val.zip` hold the photos, and `wider_face_split.zip` their boxes."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from facesieve.datasets.downloads.archives import Download
from facesieve.datasets.downloads.writing import Photo, as_gray, encoded, write_set
from facesieve.errors import DataError, blaming
from facesieve.progress import with_progress

ARCHIVES = "WIDER_train", "WIDER_val", "wider_face_split"
OUTPUTS = "train/scenes", "more/wider", "val/wider", "test/wider"

_SCENES, _VALIDATION_PHOTOS, _TEST_PHOTOS = 2442, 238, 160  # As many as the published figures were made with.
_SCENE_FACE_HEIGHT, _LEAST_SCENE_SCALE = 38, 0.2


class _Face(NamedTuple):
    """A row of the lists."""

    x: int
    y: int
    width: int
    height: int
    blur: int
    expression: int
    illumination: int
    invalid: int
    occlusion: int
    pose: int


def convert(download: Download, data: Path) -> dict[str, str]:
    train, val = (_parse_list(download, f"wider_face_{split}_bbx_gt.txt") for split in ("train", "val"))
    faces = train | val
    if missing := next((name for name in faces if not download.has(name)), None):
        split = "train" if missing in train else "val"
        raise DataError(f"{download.place}: the photo {missing} is missing; it is in WIDER_{split}.zip")

    def at_full_size(names: Sequence[str], least_height: int) -> Iterator[Photo]:
        for name in with_progress(names, "copying WIDER FACE"):
            yield Photo(PurePosixPath(name).name, download.read(name), _annotations(faces[name], 1, least_height))

    scenes = with_progress(_shuffled(train)[:_SCENES], "scaling WIDER FACE")
    unseen = _shuffled(val)
    sets = {
        "train/scenes": (_scene(name, download.read(name), faces[name]) for name in scenes),
        "more/wider": at_full_size(list(train), 8),
        "val/wider": at_full_size(unseen[:_VALIDATION_PHOTOS], 24),
        "test/wider": at_full_size(unseen[_VALIDATION_PHOTOS:][:_TEST_PHOTOS], 24),
    }
    return {name: write_set(data / name, photos) for name, photos in sets.items()}


def _parse_list(download: Download, list_name: str) -> dict[str, list[_Face]]:
    """For each photo, a line has its path, the next its number of faces, and then each face has a line."""
    with blaming(list_name):
        lines = download.read(list_name).decode("utf-8-sig").splitlines()
    rows: dict[str, list[list[int]]] = {}
    for number, line in enumerate(map(str.strip, lines), 1):
        if line.lower().endswith(".jpg"):
            rows[line] = own = []
        elif rows and re.fullmatch(r"\d+|(-?\d+\s+){9}-?\d+", line):
            own.append([int(value) for value in line.split()])
        elif line:
            raise DataError(f"{list_name}, line {number}: expected a photo's path, a count or 10 whole numbers")
    if not rows:
        raise DataError(f"{list_name}: it lists no photos")
    faces = {}
    for name, own in rows.items():
        count, *listed = own[:1] if own == [[0], [0] * 10] else own or [[]]  # A photo without faces has a row of zeros.
        if count != [len(listed)] or any(len(row) != 10 for row in listed):
            raise DataError(f"{list_name}: the number of faces in {name} is not the number of its rows")
        faces[name] = [face for face in map(_Face._make, listed) if face.width > 0 and face.height > 0]
    return faces


def _shuffled(faces: dict[str, list[_Face]]) -> list[str]:
    """The photos in an order that looks random, and is the same on every computer."""
    return sorted(faces, key=lambda name: hashlib.sha256(name.encode()).digest())


def _scene(name: str, content: bytes, faces: Sequence[_Face]) -> Photo:
    """A gray copy, scaled down until a quarter of its faces are under `_SCENE_FACE_HEIGHT` pixels tall."""
    picture = as_gray(name, content)
    height = np.quantile([face.height for face in faces] or [_SCENE_FACE_HEIGHT], 0.25)
    scale = float(np.clip(_SCENE_FACE_HEIGHT / height, _LEAST_SCENE_SCALE, 1))
    picture = picture.resize((round(picture.width * scale), round(picture.height * scale)), Image.Resampling.LANCZOS)
    return Photo(PurePosixPath(name).name, encoded(picture, "JPEG", quality=90), _annotations(faces, scale, 16))


def _annotations(faces: Sequence[_Face], scale: float, least_height: int) -> list[dict[str, Any]]:
    """Faces that are marked invalid, or under `least_height` pixels once scaled, become ignored regions."""
    return [
        {
            "bbox": [round(value * scale, 1) for value in (face.x, face.y, face.width, face.height)],
            "iscrowd": int(face.invalid or face.height * scale < least_height),
            "blur": face.blur,
            "occlusion": face.occlusion,
            "atypical_pose": face.pose,
        }
        for face in faces
    ]
