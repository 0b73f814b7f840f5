"""Which detections `blur` covers, and which pictures it doubts. The library and the command line share these rules.

For privacy, a missed face costs more than a covered flowerpot, so the policy favours recall. But a weak detection has
to earn the area that its patch would spoil.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image

from facesieve.arrays import Array
from facesieve.detections import Detections
from facesieve.editing.blur_search import BlurSearch, fuse
from facesieve.files import PathLike
from facesieve.geometry import intersections, sizes
from facesieve.images import Page, read_pages
from facesieve.images.reading import read_transparent_pages

SURE = 0.5
"""A detection with less confidence is *weak*."""

# A weak detection needs a confidence that grows with its box's side: `_NEEDED_AT_ONE_PERCENT` if the box has 1% of the
# picture's area. It never needs less than `_LEAST_NEEDED` or more than `_MOST_NEEDED`.
_NEEDED_AT_ONE_PERCENT, _LEAST_NEEDED, _MOST_NEEDED = 0.06, 0.02, 0.1
_LIKELY = 0.35  # The detections under this confidence share a budget:
_AREA_BUDGET = 0.08  # their boxes may add up to this fraction of the picture.
_DOUBTFUL = 0.1  # A weak detection with this confidence puts its file on the list to check.
_INSIDE = 0.8  # A weak box with this fraction of its area in a sure one is a part of that face.


class Choice(NamedTuple):
    covered: Detections
    visible: Detections  # Doubtful detections that would spoil too much of the picture. A reviewer can cover them.


def search_pages(image: Image.Image | PathLike, search: BlurSearch) -> Iterator[tuple[Page, Detections]]:
    """Yield each page with all its detections. A translucent page is also searched on other backgrounds."""
    max_pixels = search.options["max_pixels"]
    pages = read_pages(image, search.detector.input == "rgb", max_pixels=max_pixels)
    for page, transparent in zip(pages, read_transparent_pages(image, max_pixels), strict=True):
        found = search.fully(page.pixels)
        for view in _other_views(transparent) if transparent else ():
            found = fuse([found, search.fully(np.asarray(view))], search.sure, averages=False)
        yield page, found


def choose(found: Detections, image_size: tuple[int, int], search: BlurSearch) -> Choice:
    """Decide which of a photo's detections, best first, to cover. A threshold in the options replaces the rules."""
    if search.options["threshold"] is not None:
        return Choice(found[found.confidence >= search.sure], found[:0])
    found = without_parts(found, search.sure)
    is_wanted = found.confidence >= needed_confidence(found.xyxy, image_size, search)
    is_budgeted = is_wanted & (found.confidence < min(_LIKELY, search.sure))
    budget = _AREA_BUDGET * math.prod(image_size)
    for index in np.flatnonzero(is_budgeted):
        area = sizes(found.xyxy[[index]]).prod()
        is_wanted[index] = area <= budget
        budget -= area * is_wanted[index]
    return Choice(found[is_wanted], found[is_budgeted & ~is_wanted & (found.confidence >= _MOST_NEEDED)])


def needed_confidence(boxes: Array, image_size: tuple[int, int], search: BlurSearch) -> Array:
    """The confidence from which each box is worth covering."""
    if search.options["threshold"] is not None:
        return np.full(len(boxes), search.sure)
    percent_of_area = 100 * sizes(boxes).prod(1) / math.prod(image_size)
    return (_NEEDED_AT_ONE_PERCENT * np.sqrt(percent_of_area)).clip(_LEAST_NEEDED, _MOST_NEEDED).clip(max=search.sure)


def without_parts(found: Detections, sure: float) -> Detections:
    """Drop the weak boxes that lie inside a sure one, such as an ear or a mouth."""
    is_sure = found.confidence >= sure
    overlaps = intersections(found.xyxy, found.xyxy[is_sure]).max(1, initial=0)
    return found[is_sure | (overlaps < _INSIDE * sizes(found.xyxy).prod(1))]


def doubt(confidences: Array) -> float:
    """How much a picture with detections of these confidences needs a person's look; 0 if it gives no cause.

    Faces are mostly missed in pictures that hold other hard faces. A patch with a low confidence is also no proof that
    the picture's face was found, so a picture without a sure face is always doubtful.
    """
    weak = confidences[confidences < SURE]
    has_no_sure_face = len(weak) == len(confidences)
    return float(weak.sum() + has_no_sure_face) if has_no_sure_face or (weak >= _DOUBTFUL).any() else 0.0


def _other_views(picture: Image.Image) -> Iterator[Image.Image]:
    """Yield a translucent picture laid over black, and with its alpha dropped. The usual search lays it over white."""
    layer = picture.convert("RGBA")
    alpha = layer.getchannel("A")
    if not any(alpha.histogram()[1:255]):  # Wholly transparent pixels need no search: `editable` clears them.
        return
    for mask in (alpha, alpha.point([0] + [255] * 255)):
        view = Image.new("RGB", picture.size)
        view.paste(layer, mask=mask)
        yield view
