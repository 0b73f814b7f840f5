"""COCO JSON annotations."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from facesieve.datasets.entries import Box, corners, entry
from facesieve.datasets.example import Category, Example, FileInfo
from facesieve.errors import blaming
from facesieve.files import PathLike


def read_coco(path: PathLike) -> list[Example]:
    """Read a COCO file, or the `annotations.json` in a folder. All classes are kept, and no image is opened."""
    path = Path(path)
    if path.is_dir():
        path /= "annotations.json"
    with blaming(path):
        return parse_coco(json.loads(path.read_bytes()), path.parent)


def parse_coco(document: Any, folder: Path) -> list[Example]:
    names = values_by_id(document.get("categories") or (), "name", "category")
    boxes: dict[str, list[Box]] = {key: [] for key in values_by_id(document["images"], "file_name", "image")}
    for annotation in document["annotations"]:
        if normalised_id(annotation["image_id"]) not in boxes:
            raise ValueError(f"a box is on image {annotation['image_id']!r}, which is not listed")
        boxes[normalised_id(annotation["image_id"])].append(_parse_box(annotation, names))
    info = FileInfo(categories=_categories(document, names))
    examples = []
    for image in document["images"]:
        size = {side: image.get(side) for side in ("width", "height")}
        example = entry(folder, image["file_name"], boxes[normalised_id(image["id"])], info, **size)
        examples.append(replace(example, image_id=image["id"], group=str(image.get("group", "")), attributes=image))
    return examples


def _categories(document: Any, names: dict[str, str]) -> tuple[Category, ...]:
    """Those that boxes use come first, since Roboflow also lists a parent category, which may have a class's name."""
    used = {normalised_id(box.get("category_id")): box.get("category_id") for box in document["annotations"]}
    listed = {normalised_id(category["id"]): category["id"] for category in document.get("categories") or ()}
    ids = used | listed
    return tuple(Category(ids[key], names.get(key, key).strip(), is_used=key in used) for key in ids if key)


def _parse_box(annotation: Any, category_names: dict[str, str]) -> Box:
    category = normalised_id(annotation.get("category_id"))
    points = np.array(annotation.get("keypoints") or (), float).reshape(-1, 3)  # x, y and visibility
    return Box(
        xyxy=corners(*annotation["bbox"]),
        label=category_names.get(category, category),
        ignored=bool(int(annotation.get("ignore") or 0)),
        keypoints=np.where(points[:, 2:] > 0, points[:, :2], np.nan).tolist(),
        is_crowd=bool(int(annotation.get("iscrowd") or 0)),
        category_id=annotation.get("category_id"),
        attributes=annotation,
    )


def normalised_id(value: Any) -> str:
    """Normalise an id, so that 7, 7.0 and "7" are equal. Tools mix these within one file."""
    return "" if value is None else str(value).removesuffix(".0")


def values_by_id(items: Any, field: str, kind: str) -> dict[str, str]:
    values: dict[str, str] = {}
    for item in items:
        value = "" if item[field] is None else str(item[field])
        if (first := values.setdefault(normalised_id(item["id"]), value)) != value:
            raise ValueError(f"the {kind} id {item['id']!r} is given to both {first} and {value}")
    return values
