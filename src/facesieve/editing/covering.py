"""Hiding faces by painting over them."""

from typing import Unpack

import numpy as np
from PIL import Image

from facesieve.detections import Detections
from facesieve.detector import Detector
from facesieve.editing.blur_policy import BLUR_MARGIN, find_faces_to_cover
from facesieve.editing.given_boxes import Boxes, as_detections
from facesieve.editing.regions import check_margin, copy_region, pixel_regions
from facesieve.images import ImageLike, read_editable
from facesieve.loading import load
from facesieve.options import DEFAULTS, SearchOptions


def blur(
    image: ImageLike,
    detections: Boxes | None = None,
    *,
    margin: float = BLUR_MARGIN,
    detector: Detector | None = None,
    **options: Unpack[SearchOptions],
) -> Image.Image:
    """Return a copy of the image's first page, with each face replaced by its average colour.

    The copy keeps the colour profile and the resolution, and no other metadata.

    Args:
        detections: The faces, as `Detections` or as rows of left, top, right and bottom in pixels.
            By default they are detected.
        margin: The fraction of a box's size to add on each side.
        detector: The model to detect with; by default `face`.
        options: See `facesieve.SearchOptions`. Here the defaults favour recall, and without a `threshold` the
            confidence that a detection needs depends on its size. See docs/blurring.md.
    """
    check_margin(margin)
    settings = DEFAULTS | options
    picture, search_picture = read_editable(image, settings["channels"], settings["max_pixels"])
    if detections is None:
        ((_, detections),) = find_faces_to_cover(search_picture, detector or load(), options)
    return cover(picture, as_detections(detections, picture.size), margin)


def cover(picture: Image.Image, detections: Detections, margin: float) -> Image.Image:
    """Paint over the faces of an `editable` picture in place, and return it. The best face is painted last."""
    for region in reversed(pixel_regions(detections.xyxy, picture.size, margin)):
        patch = np.array(copy_region(picture, region))
        if patch.size:
            mean = patch.mean((0, 1))
            patch[:] = mean if patch.dtype.kind == "f" else np.rint(mean)
            picture.paste(Image.frombytes(picture.mode, patch.shape[1::-1], patch.tobytes()), region)
    return picture
