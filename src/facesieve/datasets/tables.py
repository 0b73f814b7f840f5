"""Text with a line for each box or image: CSV with a header, and OpenCV's info and background lists."""

import csv
import functools
import io
import re
from pathlib import Path

from facesieve.datasets.entries import Box, corners, entry
from facesieve.datasets.example import Example
from facesieve.errors import blaming

_ALIASES = {
    "file": "file filename filepath path image imagename imagepath imagefile imagefilename img imageid",
    "label": "label class classname labelname category categoryname",
    "ignored": "ignore ignored difficult iscrowd",
    "x0": "xmin x0 left x bboxx",
    "y0": "ymin y0 top y bboxy",
    "x1": "xmax x1 right",
    "y1": "ymax y1 bottom",
    "w": "bboxwidth boxwidth w width",
    "h": "bboxheight boxheight h height",
    "width": "imagewidth imgwidth width",
    "height": "imageheight imgheight height",
}
_HEADER_LINES = 20
_FLAGS = {"": False, "0": False, "false": False, "no": False, "1": True, "true": True, "yes": True}


def parse_csv(text: str, path: Path) -> list[Example] | None:
    """None if no header is found. It may follow a title, and its delimiter is the file's."""
    lines = io.StringIO(text, newline="").readlines()
    for start, line in enumerate(lines[:_HEADER_LINES]):
        for delimiter in ",;\t|":
            header = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            if columns := _find_columns(header):
                return _read_rows(lines[start + 1 :], start + 1, delimiter, header, columns, path)
    return None


def _find_columns(header: list[str]) -> dict[str, int]:
    names = [re.sub(r"\(.*\)|[^a-z0-9]", "", name.lower()) for name in header]
    if {"x2", "y2"} <= set(names):
        names = [{"x1": "x0", "y1": "y0", "x2": "x1", "y2": "y1"}.get(name, name) for name in names]
    found = {key: [names.index(a) for a in aliases.split() if a in names] for key, aliases in _ALIASES.items()}
    columns = {key: indices[0] for key, indices in found.items() if indices}
    if not {"x1", "y1"} <= set(columns):  # Then `width` and `height` are the box's, unless it has its own.
        columns = {k: i for k, i in columns.items() if k not in ("width", "height") or i != columns.get(k[0])}
    is_header = any({"file", "x0", "y0", *ends} <= set(columns) for ends in (("x1", "y1"), ("w", "h")))
    if is_header and (twice := [header[i] for i in columns.values() if names.count(names[i]) > 1]):
        raise ValueError(f"the column {twice[0]!r} appears twice")
    return columns if is_header else {}


def _read_rows(
    lines: list[str], skipped: int, delimiter: str, header: list[str], columns: dict[str, int], path: Path
) -> list[Example]:
    images: dict[str, tuple[dict[str, float], list[Box]]] = {}
    sides = ("x0", "y0", "x1", "y1") if {"x1", "y1"} <= set(columns) else ("x0", "y0", "w", "h")
    # Beside semicolons, a point may group thousands, unless some number shows that it does not.
    has_decimal_points = delimiter != ";" or any(
        re.search(r";\"?\d+\.(\d{1,2}|\d{4,})\b|;\"?0\.\d", line) for line in lines
    )
    number = functools.partial(_number, marks="," if has_decimal_points else ",.")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    for row in reader:
        if not "".join(row).strip() or row == header:
            continue
        with blaming(f"{path}, line {skipped + reader.line_num}"):
            if "".join(row[len(header) :]).strip():
                raise ValueError(f"there are {len(row)} cells, but {len(header)} columns")
            cells = {key: "".join(row[index : index + 1]).strip() for key, index in columns.items()}
            if not cells["file"]:
                raise ValueError("the image's name is empty")
            size = {side: number(cells[side]) for side in ("width", "height") if cells.get(side)}
            boxes = images.setdefault(cells["file"], (size, []))[1]
            if (flag := cells.get("ignored", "").lower().removesuffix(".0")) not in _FLAGS:
                raise ValueError(f"expected 0 or 1 for {header[columns['ignored']]}, not {flag!r}")
            if any(cells[side] for side in sides):  # A row without a box lists an image without objects.
                values = [number(cells[side]) for side in sides]
                boxes.append(Box(corners(*values) if "w" in sides else values, cells.get("label", ""), _FLAGS[flag]))
    relative = all(abs(value) <= 1.5 for _, boxes in images.values() for box in boxes for value in box.xyxy)
    return [entry(path.parent, name, boxes, relative=relative, **size) for name, (size, boxes) in images.items()]


def _number(cell: str, marks: str) -> float:
    if re.fullmatch(rf"[1-9]\d{{0,2}}[{marks}]\d{{3}}", cell):
        raise ValueError(f"the mark in {cell!r} may be for decimals or thousands; remove it, or add a decimal")
    return float(cell.replace(",", "."))


def parse_opencv_list(text: str, path: Path) -> list[Example]:
    """Each line is an image, then a count and that many `x y width height`; or an image alone, for background."""
    examples = []
    for number, line in enumerate(text.splitlines(), 1):
        if not line.strip() or line.startswith("#"):
            continue
        with blaming(f"{path}, line {number}"):
            parsed = re.fullmatch(r"""\s*"?(.+?\.\w{2,5})"?((?:\s+-?[\d.]+)*)\s*""", line)
            if not parsed:
                raise ValueError("expected a CSV header that names the image and its box, or an OpenCV list")
            count, *values = list(map(float, parsed[2].split())) or [0]
            if len(values) != 4 * count:
                raise ValueError(f"{count:g} boxes need {4 * count:g} numbers, not {len(values)}")
            boxes = [Box(corners(*values[i : i + 4])) for i in range(0, len(values), 4)]
            examples.append(entry(path.parent, parsed[1], boxes))
    return examples
