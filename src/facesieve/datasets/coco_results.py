"""A detector's results in COCO's forms: reading them, and the ids to write them with."""

import filecmp
import json
import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from facesieve.datasets.classes import class_names, classes_for, normalised_label
from facesieve.datasets.coco import normalised_id, values_by_id
from facesieve.datasets.entries import corners
from facesieve.datasets.example import Category, Example
from facesieve.datasets.layout import folded
from facesieve.datasets.paths import are_different_splits, as_path, common_ending
from facesieve.detections import Detections
from facesieve.errors import DataError, OptionError, blaming
from facesieve.files import PathLike

log = logging.getLogger("facesieve.datasets")


def result_categories(labels: Sequence[str], examples: Sequence[Example]) -> dict[str, dict[str, int | str]]:
    """The fields that give a result its class, for each of a model's labels that the data set has.

    Annotations other than COCO's have no ids. Their classes are then numbered from 1, and known by name.
    """
    listed = {normalised_label(category.name): category for category in reversed(_categories(examples))}
    numbered = {
        normalised_label(name): Category(n, name, is_used=True) for n, name in enumerate(class_names(examples), 1)
    }
    if listed and not numbered:  # A test set may come without its boxes.
        examples = [replace(examples[0], classes=tuple(category.name for category in listed.values()))]
    categories = numbered | listed
    fields: dict[str, dict[str, int | str]] = {}
    for label, name in classes_for(labels, examples).items():
        category = categories.get(normalised_label(name))
        fields[label] = {"category_id": category.id, "category_name": name} if category else {"category_id": 1}
    return fields


def read_coco_results(path: PathLike, examples: Sequence[Example]) -> list[Detections]:
    """Read a detector's results, and return the detections for each example.

    The file may be COCO's list of results, which uses the annotations' ids. Or it may be a whole COCO file with scores,
    whose images and classes are matched by name. Labels are spelled as in the examples, if those have the class.
    """
    with blaming(path):
        document = json.loads(Path(path).read_bytes())
        if isinstance(document, dict):
            written = values_by_id(document["images"], "file_name", "image")
            results, indices = document["annotations"], _indices_by_name(written, examples)
            names = values_by_id(document.get("categories") or (), "name", "category")
        else:
            written, results, indices, names = {}, document, _indices_by_id(examples), {}
        labels = _labels_by_id(results, names, examples, path)
        rows: list[list[Any]] = [[] for _ in examples]
        for result in results:
            key = normalised_id(result["image_id"])
            options, name = indices.get(key, []), written.get(key, result["image_id"])
            if not options:
                raise ValueError(f"a result is on image {name!r}, which is not in the data set")
            if len(options) > 1:
                raise ValueError(f"image {name!r} may be {examples[options[0]].image} or {examples[options[1]].image}")
            rows[options[0]].append(result)
        return [_as_detections(own, labels) for own in rows]


def _as_detections(results: Sequence[Any], labels: dict[str, str]) -> Detections:
    table = np.array([(*corners(*r["bbox"]), float(r["score"])) for r in results], np.float32).reshape(-1, 5)
    if not np.isfinite(table).all():
        raise ValueError("a box or a score is not a finite number")
    names = np.array([labels[normalised_id(result.get("category_id"))] for result in results], str)
    return Detections(table[:, :4], table[:, 4], labels=names)[np.argsort(-table[:, 4], kind="stable")]


def _labels_by_id(
    results: Sequence[Any], own_names: dict[str, str], examples: Sequence[Example], path: PathLike
) -> dict[str, str]:
    """The label for each category id in the results. `own_names` are those that the results file lists, if any."""
    stated = {normalised_id(result.get("category_id")): str(result.get("category_name", "")) for result in results}
    classes, categories = class_names(examples), _categories(examples)
    if not own_names and not categories and all(stated.values()):
        own_names = stated
    if not stated:
        return {}
    if own_names:
        return _labels_by_name({key: own_names.get(key, key) for key in stated}, [*own_names.values()], examples, path)

    # Results of a single class may have any id, unless the annotations use that id for a class.
    used_ids = {normalised_id(category.id) for category in categories if category.is_used}
    if len(stated) == 1 and len(classes) < 2 and used_ids.isdisjoint(stated):
        return dict.fromkeys(stated, classes[0] if classes else "")
    if not categories:
        raise ValueError("telling its classes apart needs COCO annotations, or a category_name in each result")
    spelled = {normalised_label(name): name for name in classes}
    names = {normalised_id(c.id): spelled.get(normalised_label(c.name), c.name) for c in categories}
    if set(classes).isdisjoint(names.get(key) for key in stated):
        wanted = " or ".join(key for key, name in names.items() if name in classes)
        raise ValueError(f"no result has the category_id {wanted}, which is the class to measure")
    if unknown := sorted(stated.keys() - names.keys()):
        log.warning("%s: results with category ids that the annotations lack are left out: %.200s", path, unknown)
    return {key: names.get(key, f"category {key}") for key in stated}


def _labels_by_name(
    present: dict[str, str], listed: Sequence[str], examples: Sequence[Example], path: PathLike
) -> dict[str, str]:
    """Match the results' own names as a model's are matched. `listed` may also hold classes that have no result."""
    in_data = {normalised_label(name) for name in (*class_names(examples), *examples[0].other_classes)}
    is_named_alike = not in_data.isdisjoint(map(normalised_label, listed))
    labels = [*dict.fromkeys([*present.values(), *(listed if is_named_alike else ())])]
    try:
        classes = classes_for(labels, examples)
    except OptionError as error:
        raise DataError(f"{path}: {error}") from None
    return {key: classes.get(name, name) for key, name in present.items()}


def _categories(examples: Sequence[Example]) -> list[Category]:
    categories = [c for listed in dict.fromkeys(e.file_info.categories for e in examples) for c in listed]
    names: dict[str, str] = {}
    for category in categories:
        first = names.setdefault(normalised_id(category.id), category.name)
        if normalised_label(first) != normalised_label(category.name):
            raise DataError(f"the annotations give the category id {category.id} to both {first} and {category.name}")
    return categories


def _indices_by_id(examples: Sequence[Example]) -> dict[str, list[int]]:
    indices = defaultdict(list)
    for index, example in enumerate(examples):
        indices[normalised_id(example.result_id)].append(index)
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
