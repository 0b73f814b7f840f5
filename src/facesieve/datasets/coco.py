"""COCO JSON: annotations, and a detector's results."""

import filecmp
import json
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from facesieve.datasets.classes import normalised_label
from facesieve.datasets.entries import Box, corners, entry
from facesieve.datasets.example import Example, FileInfo
from facesieve.datasets.layout import folded
from facesieve.datasets.paths import are_different_splits, as_path, common_ending
from facesieve.detections import Detections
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
    names = _by_id(document.get("categories") or (), "name", "category")
    boxes: dict[str, list[Box]] = {key: [] for key in _by_id(document["images"], "file_name", "image")}
    for annotation in document["annotations"]:
        if _id(annotation["image_id"]) not in boxes:
            raise ValueError(f"a box is on image {annotation['image_id']!r}, which is not listed")
        boxes[_id(annotation["image_id"])].append(_parse_box(annotation, names))
    info = FileInfo(category_ids=frozenset(_id(box.get("category_id")) for box in document["annotations"]) - {""})
    examples = []
    for image in document["images"]:
        size = {side: image.get(side) for side in ("width", "height")}
        example = entry(folder, image["file_name"], boxes[_id(image["id"])], info, **size)
        examples.append(replace(example, image_id=image["id"], group=str(image.get("group", "")), attributes=image))
    return examples


def _parse_box(annotation: Any, category_names: dict[str, str]) -> Box:
    category = _id(annotation.get("category_id"))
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


def _id(value: Any) -> str:
    """Normalise an id, so that 7, 7.0 and "7" are equal. Tools mix these within one file."""
    return "" if value is None else str(value).removesuffix(".0")


def _by_id(items: Any, field: str, kind: str) -> dict[str, str]:
    values: dict[str, str] = {}
    for item in items:
        value = "" if item[field] is None else str(item[field])
        if (first := values.setdefault(_id(item["id"]), value)) != value:
            raise ValueError(f"the {kind} id {item['id']!r} is given to both {first} and {value}")
    return values


def read_coco_results(path: PathLike, examples: Sequence[Example]) -> list[Detections]:
    """Read a detector's results, and return the detections for each example.

    The file may be COCO's list of results, which uses the annotations' ids. Or it may be a whole COCO file with scores,
    whose images and classes are matched by name. If the results have several classes, only the examples' class is kept.
    """
    with blaming(path):
        document = json.loads(Path(path).read_bytes())
        if isinstance(document, dict):
            written = _by_id(document["images"], "file_name", "image")
            results, indices = document["annotations"], _indices_by_name(written, examples)
            categories = _by_id(document.get("categories") or (), "name", "category")
        else:
            written, results, indices, categories = {}, document, _indices_by_id(examples), {}
        rows: list[list[Any]] = [[] for _ in examples]
        for result in _of_one_class(results, categories, examples):
            key = _id(result["image_id"])
            options, name = indices.get(key, []), written.get(key, result["image_id"])
            if not options:
                raise ValueError(f"a result is on image {name!r}, which is not in the data set")
            if len(options) > 1:
                raise ValueError(f"image {name!r} may be {examples[options[0]].image} or {examples[options[1]].image}")
            rows[options[0]].append((*corners(*result["bbox"]), float(result["score"])))
        tables = [np.array(found, np.float32).reshape(-1, 5) for found in rows]
        if not all(np.isfinite(table).all() for table in tables):
            raise ValueError("a box or a score is not a finite number")
        return [Detections(table[:, :4], table[:, 4])[np.argsort(-table[:, 4], kind="stable")] for table in tables]


def _of_one_class(results: list[Any], categories: dict[str, str], examples: Sequence[Example]) -> list[Any]:
    """Keep the results of the examples' class. `categories` has the results' own class names, if there are any."""
    present = {_id(result.get("category_id")) for result in results}
    # Results of a single class may have any id, unless the annotations use that id for a class.
    is_dataset_class = not categories and any(present & e.file_info.category_ids for e in examples[:1])
    if len(present) < 2 and not is_dataset_class:
        return results
    boxes = [box for example in examples for box in example.box_info]
    if categories:
        labels = {normalised_label(box.label) for box in boxes}
        wanted = {key for key, name in categories.items() if normalised_label(name) in labels}
        if not wanted:
            raise ValueError(f"none of its classes is the one to measure: {', '.join(categories.values())}")
    else:
        wanted = {_id(box.category_id) for box in boxes} - {""}
        if not wanted:
            raise ValueError("results of several classes need COCO annotations, to tell which is which")
        if present.isdisjoint(wanted):
            raise ValueError(f"no result has the category_id {min(wanted)}, which is the class to measure")
    return [result for result in results if _id(result.get("category_id")) in wanted]


def _indices_by_id(examples: Sequence[Example]) -> dict[str, list[int]]:
    indices = defaultdict(list)
    for index, example in enumerate(examples):
        indices[_id(example.result_id)].append(index)
    return indices


def _indices_by_name(written: dict[str, str], examples: Sequence[Example]) -> dict[str, list[int]]:
    """For each image id in the results, the examples whose paths have the longest ending in common with its path."""
    paths = [Path(os.path.abspath(str(example.image))) for example in examples]
    by_name = defaultdict(list)
    for index, path in enumerate(paths):
        by_name[folded(path.name)].append(index)
    indices, owners = {}, dict[int, str]()
    for key, name in written.items():
        path = as_path(name)
        options = [index for index in by_name[folded(path.name)] if not _is_another_image(path, paths[index])]
        longest = max((common_ending(path, paths[index]) for index in options), default=0)
        indices[key] = [index for index in options if common_ending(path, paths[index]) == longest]
        if len(indices[key]) == 1 and (owner := owners.setdefault(indices[key][0], name)) != name:
            raise ValueError(f"the image {paths[indices[key][0]]} may be {owner} or {name}")
    return indices


def _is_another_image(written: Path, image: Path) -> bool:
    if len(written.parts) > 1 and os.path.isfile(written):
        return not filecmp.cmp(written, image, shallow=False)
    return are_different_splits(written.parent, image.parent)
