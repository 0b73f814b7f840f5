"""YOLO: a text file of boxes for each image, and usually a data.yaml that names the images and the classes."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from facesieve.datasets.entries import Box, located_entry, read_text
from facesieve.datasets.example import Example, FileInfo
from facesieve.datasets.layout import IMAGE_FOLDERS, check_one_split, files_under, folded, splits_in, subfolders
from facesieve.datasets.paths import Reference, as_path, common_start, locate_images
from facesieve.errors import DataError, blaming, needing_extra

_NAME_FILES = "classes.txt", "obj.names", "classes.names"
_LARGEST_COORDINATE = 1.5


@dataclass(frozen=True)
class _Schema:
    """What the numbers in a label file mean."""

    names: dict[int, str] | None = None  # None allows any class.
    keypoints: int = 0
    values_per_keypoint: int = 2

    @classmethod
    def of(cls, document: Any) -> Self:
        names = document.get("names")
        if not names and document.get("nc"):
            names = [_default_name(number) for number in range(int(document["nc"]))]
        if not isinstance(names, list | dict):
            raise ValueError("expected 'names', as a list or a mapping, or 'nc'")
        numbered = names.items() if isinstance(names, dict) else enumerate(names)
        return cls({int(number): str(name) for number, name in numbered}, *map(int, document.get("kpt_shape") or ()))

    def name(self, number: float) -> str:
        if number < 0 or not number.is_integer() or (self.names and number not in self.names):
            raise ValueError(f"class {number:g} is not among the names")
        return self.names[int(number)] if self.names else _default_name(int(number))


def _default_name(number: int) -> str:
    """The name that Ultralytics gives to an unnamed class."""
    return f"class_{number}"


def _parse_yaml(text: str) -> Any:
    with needing_extra("train"):  # Imported here, because the other formats need no extra.
        import yaml
    return yaml.safe_load(text)


def is_yolo_yaml(text: str) -> bool:
    return bool(re.search(r"""^[ \t]*['"]?(names|nc|train)['"]?\s*:""", text, re.MULTILINE))


def data_yamls(folder: Path) -> list[Path]:
    """The YAML files in the folder that describe a data set, and not a model or a run."""
    found = []
    for file in sorted(folder.glob("[!.]*")):
        if file.suffix.lower() in (".yaml", ".yml"):
            with blaming(file):
                document = _parse_yaml(read_text(file))
            if isinstance(document, dict) and {"names", "nc"} & set(document) and _splits(document):
                found.append(file)
    return found


def parse_yolo(text: str, path: Path, *, for_testing: bool) -> list[Example]:
    """Training uses the `train` images, and testing the `val` ones."""
    document = _parse_yaml(text)
    schema, splits = _Schema.of(document), _splits(document)
    split = "val" if for_testing else "train"
    if split not in splits:
        raise ValueError(f"it has no '{split}' images; add them, or give their folder in place of this file")
    written = [source for sources in splits.values() for source in sources]
    # The leading folders common to all splits may be from another computer, so they may be dropped.
    shared = common_start([source.parent.parts for source in written])
    roots = _roots(path.parent, as_path(document["path"])) if document.get("path") else [path.parent]
    # Use one root for every split, so that a missing split is not taken from another data set.
    fitting = (r for dropped in (0, shared) for r in roots if any(_find_source(r, s, dropped) for s in written))
    root = next(fitting, roots[0])
    images = []
    for source in splits[split]:
        if not (found := _find_source(root, source, shared)):
            raise ValueError(f"the '{split}' images are not at {root / source}")
        images += files_under(found)[0] if found.is_dir() else _listed_images(found)
    return _read_labels(images, schema, path)


def read_yolo_folder(folder: Path) -> list[Example] | None:
    """Read a folder with `images` and `labels`, or with images that have label files. Otherwise return None."""
    images = [image for inner in subfolders(folder, IMAGE_FOLDERS) or [folder] for image in files_under(inner)[0]]
    has_labels = any(os.path.isfile(file) for image in images for file in _label_files(image))
    if not has_labels and not (images and subfolders(folder, {"labels"})):
        return None
    check_one_split(folder, images)
    return _read_labels(images, _find_schema(folder, images[0]), folder)


def _splits(document: Any) -> dict[str, list[Path]]:
    stated = {split: document.get(split) for split in ("train", "val", "test")}
    stated["val"] = stated["val"] or document.get("validation")
    return {
        split: [as_path(source) for source in (sources if isinstance(sources, list) else [sources])]
        for split, sources in stated.items()
        if sources
    }


def _roots(folder: Path, written: Path) -> list[Path]:
    """Where `path` may point, in Ultralytics' order: from the working folder, then from its `datasets`."""
    stated = [written, "datasets" / written, folder / written]
    # A data set that was moved still has its old `path`, and now lies beside the file.
    moved = [folder.joinpath(*written.parts[start:]) for start in range(1, len(written.parts))] + [folder]
    return [root for root in stated if os.path.isdir(root)] or [root for root in moved if os.path.isdir(root)]


def _find_source(root: Path, written: Path, droppable: int) -> Path | None:
    """Find a split at its written path, or else with up to `droppable` leading folders removed.

    Roboflow, for example, writes `../train/images` for `train/images`.
    """
    droppable = max(droppable, written.parts[:1] == ("..",))
    options = (root.joinpath(*written.parts[start:]) for start in range(droppable + 1))
    return next((option for option in options if os.path.exists(option)), None)


def _listed_images(file: Path) -> list[Path]:
    with blaming(file):
        references = [Reference(file, as_path(line.strip())) for line in read_text(file).splitlines() if line.strip()]
    return [
        image if isinstance(image, Path) else reference.stated for reference, image in locate_images(references).items()
    ]


def _find_schema(folder: Path, image: Path) -> _Schema:
    """Read the class names from a list beside the labels, or from the data.yaml of the set that holds the folder."""
    for place in (folder, *(file.parent for file in _label_files(image))):
        for file in filter(os.path.isfile, (place / name for name in _NAME_FILES)):
            with blaming(file):
                return _Schema(dict(enumerate(read_text(file).strip().splitlines())))
    root = Path(os.path.abspath(folder))
    while root.name and (splits_in(root.name) or folded(root.name) in IMAGE_FOLDERS):
        root = root.parent
        schemas = []
        for file in data_yamls(root):
            with blaming(file):
                schemas.append(_Schema.of(_parse_yaml(read_text(file))))
        if any(schema != schemas[0] for schema in schemas):
            raise DataError(f"{folder}: the YAML files in {root} name different classes; give one of them")
        if schemas:
            return schemas[0]
    return _Schema()


def _label_files(image: Path) -> list[Path]:
    """Where an image's labels may be: under `labels` in place of the nearest `images`, or else beside it."""
    beside = Path(os.path.abspath(image)).with_suffix(".txt")
    for folder in beside.parents:
        if folded(folder.name) in IMAGE_FOLDERS:
            labels = folder.with_name("Labels" if folder.name == "Images" else "labels")
            return [labels / beside.relative_to(folder), beside]
    return [beside]


def _read_labels(images: Sequence[Path], schema: _Schema, source: Path) -> list[Example]:
    """An image without a label file has no objects."""
    files = [next(filter(os.path.isfile, _label_files(image)), None) for image in images]
    if images and not any(files):
        sought = " or ".join(map(str, _label_files(images[0])))
        raise DataError(f"{source}: no image has labels; those of {images[0].name} were sought at {sought}")
    return [
        located_entry(image, _read_boxes(file, schema) if file else [], FileInfo(units="fractions"))
        for image, file in zip(images, files, strict=True)
    ]


def _read_boxes(file: Path, schema: _Schema) -> list[Box]:
    with blaming(file):
        lines = read_text(file).splitlines()
    boxes = []
    for number, line in enumerate(lines, 1):
        with blaming(f"{file}, line {number}"):
            if line.strip():
                boxes.append(_parse_line(np.array(line.split(), float), schema))
    return boxes


def _parse_line(values: Any, schema: _Schema) -> Box:
    label, values = schema.name(float(values[0])), values[1:]
    if len(values) == 4 + schema.keypoints * schema.values_per_keypoint:
        marks = values[4:].reshape(schema.keypoints, schema.values_per_keypoint)
        keypoints = np.where(marks[:, -1:] > 0, marks[:, :2], np.nan).tolist()
        return Box([*(values[:2] - values[2:4] / 2), *(values[:2] + values[2:4] / 2)], label, False, keypoints)
    # Keypoints without a `kpt_shape` look like a polygon, except that their visibility flags of 2 are too large.
    if len(values) < 6 or len(values) % 2 or values.max() > _LARGEST_COORDINATE:
        raise ValueError("expected a class and then a box's centre, width and height, or a polygon, from 0 to 1")
    return Box([*values.reshape(-1, 2).min(0), *values.reshape(-1, 2).max(0)], label)
