"""Training photos as small JPEGs with their labels, in files that are quick to load and easy to move."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from facesieve.arrays import Array, Floats, Ints
from facesieve.errors import blaming
from facesieve.files import write_file


@dataclass(frozen=True)
class Photo:
    """A photo and its n objects, in pixels of the JPEG."""

    jpeg: bytes
    source: str  # The data set that it is from.
    boxes: Floats  # (n, 4) centre x, centre y, width and height of each object if it were turned upright
    ignored: Array  # (n,) regions that are neither an object nor background
    rolls: Floats  # (n,) clockwise radians; NaN where unknown
    keypoints: Floats  # (n, k, 2)
    keypoint_weights: Floats  # (n,) how far the keypoints can be trusted, from 0 to 1
    classes: Ints  # (n,)
    exhaustive: bool = True  # Every object has a box, so the rest is background.


_OBJECT_FIELDS = "boxes", "ignored", "rolls", "keypoints", "keypoint_weights", "classes"


def write_shard(photos: Sequence[Photo], path: Path) -> None:
    arrays = {name: np.concatenate([getattr(photo, name) for photo in photos]) for name in _OBJECT_FIELDS}
    arrays["object_counts"] = np.array([len(photo.boxes) for photo in photos])
    arrays["sources"] = np.array([photo.source for photo in photos])
    arrays["exhaustive"] = np.array([photo.exhaustive for photo in photos])
    arrays["jpegs"] = np.frombuffer(b"".join(photo.jpeg for photo in photos), np.uint8)
    arrays["jpeg_lengths"] = np.array([len(photo.jpeg) for photo in photos])
    np.savez(content := io.BytesIO(), allow_pickle=False, **arrays)
    write_file(path, content.getvalue())


def read_shard(path: Path) -> Iterator[Photo]:
    with blaming(path), np.load(path) as shard:
        jpegs = np.split(shard["jpegs"], shard["jpeg_lengths"].cumsum()[:-1])
        labels = [np.split(shard[name], shard["object_counts"].cumsum()[:-1]) for name in _OBJECT_FIELDS]
        sources, exhaustive = shard["sources"].tolist(), shard["exhaustive"].tolist()
    for jpeg, source, *fields in zip(jpegs, sources, *labels, exhaustive, strict=True):
        yield Photo(jpeg.tobytes(), source, *fields)
