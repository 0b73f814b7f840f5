"""Text with a line for each box or image: CSV with a header, and OpenCV's info and background lists."""

import csv
import functools
import io
import re
from dataclasses import dataclass
from pathlib import Path

from facesieve.datasets.entries import Box, corners, entry
from facesieve.datasets.example import Example, FileInfo
from facesieve.errors import blaming

_ALIASES = {
    "file": "file filename filepath path image imagename imagepath imagefile imagefilename img imageid name",
    "ignored": "ignore ignored difficult",
    "crowd": "iscrowd",
    "x0": "xmin x0 left x bboxx",
    "y0": "ymin y0 top y bboxy",
    "x1": "xmax x1 right",
    "y1": "ymax y1 bottom",
    "w": "bboxwidth boxwidth w width",
    "h": "bboxheight boxheight h height",
    "width": "imagewidth imgwidth width",
    "height": "imageheight imgheight height",
}
# Groups of headings for the class, with the likeliest first. The first group that a table has is used.
_CLASS_HEADINGS = (
    "label class classname labelname category categoryname labels classes cls objectclass",
    "name objectname object",
    "classid labelid categoryid classindex classidx",
)
_HEADER_LINES = 20
_FLAGS = {"": False, "0": False, "false": False, "no": False, "1": True, "true": True, "yes": True}


@dataclass(frozen=True)
class _Header:
    line: int  # Counted from 1.
    delimiter: str
    headings: list[str]
    columns: dict[str, int]  # By the keys of `_ALIASES`.
    class_columns: list[int]

    @property
    def sides(self) -> tuple[str, ...]:
        return ("x0", "y0", "x1", "y1") if {"x1", "y1"} <= set(self.columns) else ("x0", "y0", "w", "h")


def has_csv_header(text: str) -> bool:
    return _find_header(text.splitlines()) is not None


def parse_csv(text: str, path: Path) -> list[Example] | None:
    """Parse a table, or return None if it has no header. The header may follow a title, and sets the delimiter."""
    lines = io.StringIO(text, newline="").readlines()
    header = _find_header(lines)
    return _read_rows(lines[header.line :], header, path) if header else None


def _find_header(lines: list[str]) -> _Header | None:
    for number, line in enumerate(lines[:_HEADER_LINES], 1):
        for delimiter in ",;\t|":
            headings = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            names = [re.sub(r"\(.*\)|[^a-z0-9]", "", heading.lower()) for heading in headings]
            if columns := _find_columns(names):
                if twice := [headings[i] for i in columns.values() if names.count(names[i]) > 1]:
                    raise ValueError(f"the column {twice[0]!r} appears twice")
                return _Header(number, delimiter, headings, columns, _find_class_columns(names, columns["file"]))
    return None


def _find_columns(names: list[str]) -> dict[str, int]:
    """The column of each key of `_ALIASES`. It is empty unless the names include an image and a box."""
    if {"x2", "y2"} <= set(names):
        names = [{"x1": "x0", "y1": "y0", "x2": "x1", "y2": "y1"}.get(name, name) for name in names]
    found = {key: [names.index(a) for a in aliases.split() if a in names] for key, aliases in _ALIASES.items()}
    columns = {key: indices[0] for key, indices in found.items() if indices}
    # Without corners, `width` and `height` are the box's, unless it has other columns for those.
    if not {"x1", "y1"} <= set(columns):
        columns = {k: i for k, i in columns.items() if k not in ("width", "height") or i != columns.get(k[0])}
    is_header = any({"file", "x0", "y0", *ends} <= set(columns) for ends in (("x1", "y1"), ("w", "h")))
    return columns if is_header else {}


def _find_class_columns(names: list[str], file_column: int) -> list[int]:
    for headings in _CLASS_HEADINGS:
        if found := [i for i, name in enumerate(names) if name in headings.split() and i != file_column]:
            return found
    return []


def _read_rows(lines: list[str], header: _Header, path: Path) -> list[Example]:
    images: dict[str, tuple[dict[str, float], list[Box]]] = {}
    classes: dict[str, list[str]] = {}
    # With semicolons, a point may be a thousands separator, unless some number shows that it is a decimal point.
    has_decimal_points = header.delimiter != ";" or any(
        re.search(r";\"?\d+\.(\d{1,2}|\d{4,})\b|;\"?0\.\d", line) for line in lines
    )
    number = functools.partial(_number, marks="," if has_decimal_points else ",.")
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    width = len(header.headings)
    for row in reader:
        if not "".join(row).strip() or row == header.headings:
            continue
        with blaming(f"{path}, line {header.line + reader.line_num}"):
            if "".join(row[width:]).strip():
                raise ValueError(f"there are {len(row)} cells, but {width} columns")
            row = [cell.strip() for cell in row] + [""] * (width - len(row))
            cells = {key: row[index] for key, index in header.columns.items()}
            if not cells["file"]:
                raise ValueError("the image's name is empty")
            size = {side: number(cells[side]) for side in ("width", "height") if cells.get(side)}
            boxes = images.setdefault(cells["file"], (size, []))[1]
            ignored, crowd = (_flag(row, header, key) for key in ("ignored", "crowd"))
            if any(cells[side] for side in header.sides):  # A row without a box lists an image without objects.
                values = [number(cells[side]) for side in header.sides]
                xyxy = corners(*values) if "w" in header.sides else values
                boxes.append(Box(xyxy, _class_of(row, header, classes), ignored, is_crowd=crowd))
    relative = all(abs(value) <= 1.5 for _, boxes in images.values() for box in boxes for value in box.xyxy)
    unread = [heading for i, heading in enumerate(header.headings) if heading and i not in header.columns.values()]
    info = FileInfo(
        units="fractions" if relative else "pixels",
        possible_class_columns=() if header.class_columns else tuple(unread),
    )
    return [entry(path.parent, name, boxes, info, **size) for name, (size, boxes) in images.items()]


def _class_of(row: list[str], header: _Header, seen: dict[str, list[str]]) -> str:
    """The row's class. Several class columns must agree one to one, as a class's name and its number do.

    `seen` records the values in the earlier rows.
    """
    # Tools save a column of whole numbers as 1.0, 2.0 if it has empty cells.
    values = [re.sub(r"^(\d+)[.,]0+$", r"\1", row[index]) for index in header.class_columns]
    if any(seen.setdefault(f"{column} {value}", values) != values for column, value in enumerate(values)):
        headings = " and ".join(repr(header.headings[index]) for index in header.class_columns)
        raise ValueError(f"the columns {headings} give different classes; rename the one that is not the class")
    return min(values, key=str.isdecimal, default="")  # A name is preferred to a number.


def _flag(row: list[str], header: _Header, key: str) -> bool:
    if key not in header.columns:
        return False
    column = header.columns[key]
    if (flag := row[column].lower().removesuffix(".0")) not in _FLAGS:
        raise ValueError(f"expected 0 or 1 for {header.headings[column]}, not {flag!r}")
    return _FLAGS[flag]


def _number(cell: str, marks: str) -> float:
    if re.fullmatch(rf"[1-9]\d{{0,2}}[{marks}]\d{{3}}", cell):
        raise ValueError(f"the mark in {cell!r} may be for decimals or thousands; remove it, or add a decimal")
    ungrouped = re.sub(r"(?<=\d)\s(?=\d{3}\b)", "", cell)  # 1 024
    try:
        return float(ungrouped.replace(",", "."))
    except ValueError:
        raise ValueError(f"expected a number, not {repr(cell) if cell else 'an empty cell'}") from None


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
