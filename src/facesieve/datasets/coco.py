"""COCO JSON annotations."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from facesieve.datasets.example import Example
from facesieve.errors import DataError, cause_of
from facesieve.files import PathLike
from facesieve.geometry import from_xywh


def read_coco(path: PathLike) -> list[Example]:
    """Read a file of one class, or the `annotations.json` in a folder. `iscrowd` marks ignored regions."""
    path = Path(path)
    if path.is_dir():
        path /= "annotations.json"
    try:
        document = json.loads(path.read_bytes())
        entries: dict[Any, list[Any]] = {image["id"]: [] for image in document["images"]}
        for entry in document["annotations"]:
            if entry["image_id"] not in entries:
                raise ValueError(f"a box is on image {entry['image_id']!r}, which is not listed")
            entries[entry["image_id"]].append(entry)
        if len(classes := {entry.get("category_id") for entry in document["annotations"]}) > 1:
            raise ValueError(f"expected boxes of one class, not {len(classes)}")
        points = max((len(entry.get("keypoints") or ()) // 3 for entry in document["annotations"]), default=0)
        return [_example(path.parent, image, entries[image["id"]], points) for image in document["images"]]
    except KeyError as error:
        raise DataError(f"{path}: not COCO annotations: {error} is missing") from error
    except (OSError, TypeError, ValueError) as error:
        raise DataError(f"{path}: {cause_of(error)}") from error


def _example(folder: Path, image: dict[str, Any], entries: list[dict[str, Any]], points: int) -> Example:
    boxes = np.array([entry["bbox"] for entry in entries], float).reshape(len(entries), 4)
    marks = np.array([entry.get("keypoints") or [0] * 3 * points for entry in entries], float)
    marks = marks.reshape(len(entries), points, 3)
    return Example(
        image=folder / image["file_name"].replace("\\", "/"),
        boxes=from_xywh(boxes),
        ignored=np.array([entry.get("iscrowd", 0) for entry in entries], bool),
        keypoints=np.where(marks[..., 2:] > 0, marks[..., :2], np.nan),
        tags=image,
        box_tags=tuple(entries),
    )
