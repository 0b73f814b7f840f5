"""YOLO: a data.yaml that names the images, and a text file of boxes for each."""

from pathlib import Path
from typing import Any

import numpy as np

from facesieve.collection.inputs import find_images
from facesieve.datasets.entries import Box, entry, read_text
from facesieve.datasets.example import Example
from facesieve.datasets.paths import endings
from facesieve.errors import blaming


def parse_yolo(document: Any, path: Path, *, for_testing: bool) -> list[Example]:
    """Training uses the `train` images, and testing the `val` ones if there are any."""
    names = document["names"]
    names = {int(k): str(v) for k, v in (names.items() if isinstance(names, dict) else enumerate(names))}
    sources = (for_testing and document.get("val")) or document["train"]
    images = []
    for source in [sources] if isinstance(sources, str) else sources:
        found = _locate(
            path.parent, Path(str(document.get("path") or "").replace("\\", "/"), source.replace("\\", "/"))
        )
        if found.is_dir():
            images += [image.path for image in find_images([found])]
        else:
            lines = (line.strip().replace("\\", "/") for line in read_text(found).splitlines())
            images += [_locate(found.parent, Path(line)) for line in lines if line]
    points = document.get("kpt_shape") or (0, 2)
    return [entry(Path(), str(image), _read_boxes(image, names, *points), relative=True) for image in images]


def _locate(folder: Path, written: Path) -> Path:
    """Exporters write `../train/images` for `train/images`, or paths of the computer that they ran on."""
    options = [folder / ending for ending in endings(written) if ending.parts[0] != ".."] + [folder / written]
    if (found := next((option for option in options if option.exists()), None)) is None:
        raise ValueError(f"{written} is not found")
    return found


def _read_boxes(image: Path, names: dict[int, str], points: int, per_point: int) -> list[Box]:
    parts = list(image.with_suffix(".txt").parts)
    if "images" in parts:
        parts[len(parts) - 1 - parts[::-1].index("images")] = "labels"
    file = next((f for f in (Path(*parts), image.with_suffix(".txt")) if f.is_file()), None)
    with blaming(file):
        lines = read_text(file).splitlines() if file else []
    boxes = []
    for number, line in enumerate(lines, 1):
        with blaming(f"{file}, line {number}"):
            if line.strip():
                boxes.append(_parse_line(np.array(line.split(), float), names, points, per_point))
    return boxes


def _parse_line(values: Any, names: dict[int, str], points: int, per_point: int) -> Box:
    if values[0] not in names:
        raise ValueError(f"class {values[0]:g} is not among the names")
    label, values = names[values[0]], values[1:]
    if len(values) == 4 + points * per_point:
        marks = values[4:].reshape(points, per_point)
        keypoints = np.where(marks[:, -1:] > 0, marks[:, :2], np.nan).tolist()
        return Box([*(values[:2] - values[2:4] / 2), *(values[:2] + values[2:4] / 2)], label, False, keypoints)
    if len(values) < 6 or len(values) % 2:
        raise ValueError("expected a class and then a box's centre, width and height, or a polygon")
    return Box([*values.reshape(-1, 2).min(0), *values.reshape(-1, 2).max(0)], label)
