"""Writing a set of face photos as a folder with `images` and a COCO `annotations.json`."""

import io
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from PIL import Image

from facesieve.errors import DataError, ImageError
from facesieve.files import write_file
from facesieve.images import read_picture


@dataclass(frozen=True)
class Photo:
    name: str  # Of the file to write.
    content: bytes
    boxes: list[dict[str, Any]]  # COCO annotations, each with at least `bbox` and `iscrowd`.
    attributes: dict[str, Any] = field(default_factory=dict)


def write_set(folder: Path, photos: Iterable[Photo], keypoints: tuple[str, ...] = ()) -> str:
    """Write the photos, and return a line that counts them."""
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for number, photo in enumerate(photos, 1):
        file = folder / "images" / photo.name
        if file.exists():
            raise DataError(f"two photos are named {photo.name}")
        width, height = _size(photo)
        write_file(file, photo.content)
        images.append({"id": number, "file_name": f"images/{photo.name}", "width": width, "height": height})
        images[-1] |= photo.attributes
        for box in photo.boxes:
            ids = {"id": len(annotations) + 1, "image_id": number, "category_id": 1}
            annotations.append(ids | box | {"area": round(box["bbox"][2] * box["bbox"][3])})
    category = {"id": 1, "name": "face", "keypoints": keypoints}
    document = {"info": {}, "categories": [category], "images": images, "annotations": annotations}
    write_file(folder / "annotations.json", json.dumps(document).encode())
    return f"{len(images):,} images, {sum(not box['iscrowd'] for box in annotations):,} faces"


def as_gray(name: str, content: bytes) -> Image.Image:
    try:
        return read_picture(content, "L")
    except ImageError as error:
        raise DataError(f"{name}: {error}") from error


def encoded(picture: Image.Image, file_format: str, **options: Any) -> bytes:
    picture.save(stream := io.BytesIO(), file_format, **options)
    return stream.getvalue()


def _size(photo: Photo) -> tuple[int, int]:
    try:
        with Image.open(io.BytesIO(photo.content)) as picture:
            return picture.size
    except OSError as error:
        raise DataError(f"{photo.name}: not an image") from error
