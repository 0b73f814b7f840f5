"""COCO JSON: annotations, and a detector's results."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from facesieve.datasets.entries import Box, corners, entry
from facesieve.datasets.example import Example
from facesieve.detections import Detections
from facesieve.errors import blaming
from facesieve.files import PathLike


def read_coco(path: PathLike) -> list[Example]:
    """A file, or the `annotations.json` in a folder, as it stands: every class, and no image opened."""
    path = Path(path)
    if path.is_dir():
        path /= "annotations.json"
    with blaming(path):
        return parse_coco(json.loads(path.read_bytes()), path.parent)


def parse_coco(document: Any, folder: Path) -> list[Example]:
    names = {category["id"]: str(category["name"]) for category in document.get("categories", ())}
    boxes: dict[Any, list[Box]] = {image["id"]: [] for image in document["images"]}
    for tags in document["annotations"]:
        if tags["image_id"] not in boxes:
            raise ValueError(f"a box is on image {tags['image_id']!r}, which is not listed")
        label = names.get(tags.get("category_id"), str(tags.get("category_id", "")))
        marks = np.array(tags.get("keypoints") or (), float).reshape(-1, 3)
        ignored = any(int(tags.get(key) or 0) for key in ("iscrowd", "ignore"))
        keypoints = np.where(marks[:, 2:] > 0, marks[:, :2], np.nan).tolist()
        boxes[tags["image_id"]].append(Box(corners(*tags["bbox"]), label, ignored, keypoints, tags))
    return [entry(folder, image["file_name"], boxes[image["id"]], **image) for image in document["images"]]


def read_coco_results(path: PathLike, examples: Sequence[Example]) -> list[Detections]:
    """A detector's results, for each example.

    The file is COCO's list of results, whose ids are the annotations'; or a whole COCO file with scores,
    whose images are matched by name. Where results have several classes, the examples' own is used.
    """
    with blaming(path):
        document = json.loads(Path(path).read_bytes())
        results = document["annotations"] if isinstance(document, dict) else document
        index_of = {str(key): index for key, index in _match_images(document, examples).items()}
        if len({result.get("category_id") for result in results}) > 1:
            wanted = {tags.get("category_id") for example in examples for tags in example.box_tags}
            if None in wanted:
                raise ValueError("results of several classes need COCO annotations, to tell which is which")
            results = [result for result in results if result.get("category_id") in wanted]
        rows: list[list[Any]] = [[] for _ in examples]
        for result in results:
            if str(result["image_id"]) not in index_of:
                raise ValueError(f"a result is on image {result['image_id']!r}, which is not in the data set")
            rows[index_of[str(result["image_id"])]].append((*corners(*result["bbox"]), float(result["score"])))
        tables = [np.array(found, np.float32).reshape(-1, 5) for found in rows]
        if not all(np.isfinite(table).all() for table in tables):
            raise ValueError("a box or a score is not a finite number")
        return [Detections(table[:, :4], table[:, 4])[np.argsort(-table[:, 4], kind="stable")] for table in tables]


def _match_images(document: Any, examples: Sequence[Example]) -> dict[Any, int]:
    paths = [Path(str(example.image)) for example in examples]
    if not isinstance(document, dict):
        return {e.tags.get("id", path.stem): i for i, (e, path) in enumerate(zip(examples, paths, strict=True))}
    by_name: dict[str, list[int]] = {}
    for index, path in enumerate(paths):
        by_name.setdefault(path.name, []).append(index)
    matched = {}
    for image in document["images"]:
        written = Path(image["file_name"].replace("\\", "/"))
        options = by_name.get(written.name, [])
        if len(options) > 1:
            options = [index for index in options if paths[index].resolve().match(str(written))]
        if len(options) == 1:
            matched[image["id"]] = options[0]
    return matched
