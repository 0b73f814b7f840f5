"""LabelMe JSON, a file for each image. Any shape with an area counts as its bounding box."""

from pathlib import Path
from typing import Any

import numpy as np

from facesieve.datasets.entries import Box, entry
from facesieve.datasets.example import Example, FileInfo


def parse_labelme(document: Any, path: Path) -> list[Example]:
    boxes = []
    for shape in document["shapes"]:
        kind, points = shape.get("shape_type"), np.array(shape["points"], float).reshape(-1, 2)
        if kind == "circle":
            points = points[0] + np.linalg.norm(points[1] - points[0]) * np.array([[-1], [1]])
        if kind not in ("point", "points", "line", "linestrip"):
            flags, label = shape | (shape.get("flags") or {}), "" if shape["label"] is None else str(shape["label"])
            ignored = label == "__ignore__" or any(flags.get(key) for key in ("ignore", "difficult"))
            name = "" if label == "__ignore__" else label
            boxes.append(Box([*points.min(0), *points.max(0)], name, ignored, is_crowd=bool(flags.get("iscrowd"))))
    size = {"width": document.get("imageWidth"), "height": document.get("imageHeight")}
    return [entry(path.parent, document["imagePath"], boxes, FileInfo(is_per_image=True), **size)]
