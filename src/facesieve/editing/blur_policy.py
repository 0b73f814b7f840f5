"""Which faces `blur` covers. The library and the command line both call `find_faces_to_cover`.

For privacy, a missed face costs more than a covered flowerpot, so the policy favours recall.
"""

import math
from collections.abc import Iterator
from typing import Any, cast

import numpy as np
from PIL import Image

from facesieve.detections import Detections
from facesieve.detector import Detector
from facesieve.files import PathLike
from facesieve.geometry import ious, sizes
from facesieve.images import MAX_PIXELS, Page
from facesieve.images.reading import read_transparent_pages
from facesieve.options import SearchOptions

BLUR_SEARCH = SearchOptions(effort="thorough", threshold=0.03, min_size=12, rotation="any")
"""The search options that `blur` uses where the caller gives none."""

BLUR_MARGIN = 0.15
"""The fraction of a box's size that is added on each side."""

_SURE = 0.5  # From this confidence, a detection is covered whatever its size.
_SURE_IF_BEST = 0.15  # The same for the image's best detection: the face in a close-up is large, even if it is unclear.
_CONFIDENCE_PER_AREA_FRACTION = 15  # A weaker detection needs this times the fraction of the image that it covers.
_LEAST_WEAK_SIZE = 21  # It also needs a longer side of this many pixels.
_SAME_FACE_IOU = 0.5


def find_faces_to_cover(
    image: Image.Image | PathLike, detector: Detector, options: SearchOptions
) -> Iterator[tuple[Page, Detections]]:
    """Yield each page of the image with the faces to cover in it.

    1. Search with `BLUR_SEARCH`, overridden by those of `options` that are not None.
    2. If the page is translucent, add the faces that show on other backgrounds.
    3. Unless `options` has a threshold, keep only the detections that are `worth_covering`.
    """
    given = cast(SearchOptions, {name: value for name, value in options.items() if value is not None})
    search = BLUR_SEARCH | given
    transparent_pages = read_transparent_pages(image, search.get("max_pixels", MAX_PIXELS))
    for (page, found), transparent in zip(detector.detect_pages(image, **search), transparent_pages, strict=True):
        for view in _other_views(transparent) if transparent else ():
            found = _union(found, detector.detect(view, **search))
        yield page, found if "threshold" in given else worth_covering(found, page.size)


def worth_covering(found: Detections, image_size: tuple[int, ...]) -> Detections:
    """Drop the weak detections that are tiny, or that would cover much of an image of this width and height.

    Those are seldom faces. Real faces with a low confidence are mostly of medium size, and blurred or occluded.
    """
    box_sizes = sizes(found.xyxy)
    is_sure = found.confidence >= np.where(np.arange(len(found)) == 0, _SURE_IF_BEST, _SURE)
    is_small_enough = found.confidence >= _CONFIDENCE_PER_AREA_FRACTION * box_sizes.prod(1) / math.prod(image_size)
    is_large_enough = box_sizes.max(1) >= _LEAST_WEAK_SIZE
    return found[is_sure | (is_small_enough & is_large_enough)]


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


def _union(first: Detections, second: Detections) -> Detections:
    """Join the detections of two searches, best first. Where both found a face, keep the more confident one."""
    is_same_face = ious(first.xyxy, second.xyxy) > _SAME_FACE_IOU
    first_wins = first.confidence[:, None] >= second.confidence
    first, second = first[~(is_same_face & ~first_wins).any(1)], second[~(is_same_face & first_wins).any(0)]
    joined: dict[str, Any] = {
        name: None if values is None else np.concatenate([values, getattr(second, name)])
        for name, values in vars(first).items()
    }
    return Detections(**joined)[np.argsort(-joined["confidence"], kind="stable")]
