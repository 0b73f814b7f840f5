"""Boxes that a person has reviewed, for `blur` to cover."""

import os
from collections.abc import Sequence
from pathlib import Path

from facesieve.collection.records import parse_record
from facesieve.collection.results import Result
from facesieve.errors import DataError, blaming

_LARGEST_FRACTION = 1.5  # A box in 0-1 units may extend a little past the edge.


def read_reviewed(path: Path) -> dict[str, list[Result]]:
    """Read a jsonl file into a list of pages for each image, keyed by its real path. Error records are left out."""
    pages: dict[str, list[Result]] = {}
    with blaming(path), path.open(encoding="utf-8-sig") as lines:
        for number, line in enumerate(lines, 1):
            if line.strip():
                result, _ = parse_record(line, f"{path}, line {number}")
                if result.detections is not None:
                    pages.setdefault(os.path.realpath(str(result.path)), []).append(result)
    return {image: sorted(results, key=lambda result: result.frame) for image, results in pages.items()}


def check_reviewed(pages: Sequence[Result], sizes: Sequence[tuple[int, int]]) -> None:
    """Raise `DataError` unless the records fit an image whose pages have these sizes, and each box covers something."""
    if [page.frame for page in pages] != list(range(len(sizes))):
        raise DataError("the boxes file needs one record with detections for it, or one for each of its frames")
    for page, (width, height) in zip(pages, sizes, strict=True):
        if page.width and (page.width, page.height) != (width, height):
            raise DataError(f"it is {width}x{height}, but its boxes are for {page.width}x{page.height}")
        for box in page.detections.xyxy.tolist() if page.detections else ():
            if problem := _problem_with(box, width, height):
                raise DataError(f"the box [{', '.join(f'{value:g}' for value in box)}] {problem}")


def _problem_with(box: Sequence[float], width: int, height: int) -> str | None:
    left, top, right, bottom = box
    if left >= width or top >= height or right <= 0 or bottom <= 0:
        return f"lies outside the image, which is {width}x{height}"
    if max(box) <= _LARGEST_FRACTION:
        return "seems to be in units from 0 to 1; give it in pixels"
    if left == right or top == bottom:
        return "has no area; give it as x0, y0, x1, y1"
    return None
