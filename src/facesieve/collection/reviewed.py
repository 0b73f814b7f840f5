"""Boxes that a person has reviewed, for `blur` to cover."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from facesieve.collection.locating import locate
from facesieve.collection.records import parse_detections, read_results
from facesieve.collection.results import Result
from facesieve.collection.spooling import SpooledResults
from facesieve.detections import Detections
from facesieve.errors import DataError

_LARGEST_FRACTION = 1.5  # A box in 0-1 units may extend a little past the edge.


def read_reviewed(path: Path, inputs: Collection[Path]) -> dict[str, Sequence[Result]]:
    """Read a boxes file into the pages of each image, keyed by its real path. Error records are left out.

    Where a page has several records, as it has in a CSV, their boxes are joined.
    """
    records: dict[Path, SpooledResults] = defaultdict(SpooledResults)
    for result in read_results(path):
        if result.path and result.detections is not None:
            records[result.path].append(result)
    by_file = defaultdict(list)
    for name, real_path in locate(records, path, inputs).items():
        by_file[real_path].append(records[name])
    return {file: SpooledResults(_joined_pages(parts)) for file, parts in by_file.items()}


def _joined_pages(parts: list[SpooledResults]) -> Iterator[Result]:
    results: Iterable[Result] = itertools.chain(*parts)
    if any(first.frame > second.frame for first, second in itertools.pairwise(itertools.chain(*parts))):
        results = sorted(results, key=lambda result: result.frame)  # Only then are a video's boxes all in memory.
    for _, group in itertools.groupby(results, key=lambda result: result.frame):
        same_page = list(group)
        yield replace(
            max(same_page, key=lambda result: result.width),  # A row that a person has added may have no size.
            detections=_joined([result.detections for result in same_page]),
            visible=_joined([result.visible for result in same_page]),
        )


def _joined(parts: list[Detections | None]) -> Detections:
    return parse_detections([record for part in parts if part for record in part.to_records()], "")


def check_reviewed(pages: Sequence[Result], sizes: Sequence[tuple[int, int]]) -> Iterator[Result]:
    """Yield the records, with their pages' sizes. Raise `DataError` unless they fit, and each box covers something."""
    for number, (page, size) in enumerate(itertools.zip_longest(pages, sizes)):
        if page is None or size is None or page.frame != number:
            raise DataError("the boxes file needs a record with detections for it, or one for each of its frames")
        width, height = size
        if page.width and (page.width, page.height) != size:
            raise DataError(f"it is {width}x{height}, but its boxes are for {page.width}x{page.height}")
        for box in page.detections.xyxy.tolist() if page.detections else ():
            if problem := _problem_with(box, width, height):
                raise DataError(f"the box [{', '.join(f'{value:g}' for value in box)}] {problem}")
        yield replace(page, width=width, height=height)


def _problem_with(box: Sequence[float], width: int, height: int) -> str | None:
    left, top, right, bottom = box
    if left >= width or top >= height or right <= 0 or bottom <= 0:
        return f"lies outside the image, which is {width}x{height}"
    if max(box) <= _LARGEST_FRACTION:
        return "seems to be in units from 0 to 1; give it in pixels"
    if left == right or top == bottom:
        return "has no area; give it as x0, y0, x1, y1"
    return None
