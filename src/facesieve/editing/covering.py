"""Hiding faces by painting over them."""

from collections.abc import Iterator, Sequence
from typing import Unpack

import numpy as np
from PIL import Image

from facesieve.arrays import Array, Floats
from facesieve.detections import Detections
from facesieve.detector import Detector
from facesieve.editing.blur_policy import SURE, choose, search_pages
from facesieve.editing.blur_search import BlurSearch
from facesieve.editing.given_boxes import Boxes, as_detections
from facesieve.editing.patches import BLUR_MARGIN, Look, Style
from facesieve.editing.regions import Region, copy_region, pixel_regions
from facesieve.images import ImageLike, read_editable
from facesieve.loading import load
from facesieve.options import DEFAULTS, SearchOptions


def blur(
    image: ImageLike,
    detections: Boxes | None = None,
    *,
    style: Style = "blur",
    margin: float = BLUR_MARGIN,
    keep_metadata: bool = False,
    detector: Detector | None = None,
    **options: Unpack[SearchOptions],
) -> Image.Image:
    """Return a copy of the image's first page, with each face hidden.

    The copy keeps the colour profile and the resolution, and no other metadata.

    Args:
        detections: The faces, as `Detections` or as rows of left, top, right and bottom in pixels.
            By default they are detected.
        style: "blur" is a smooth, rounded patch, "mosaic" has 4x4 cells, and "fill" is the average colour.
        margin: The fraction of a box's size to add on each side.
        keep_metadata: Put the date, camera, author and copyright in the copy's `info["exif"]`.
        detector: The model to detect with; by default `face`.
        options: See `facesieve.SearchOptions`. Here the defaults favour recall, and without a `threshold` the
            confidence that a detection needs depends on its size. See docs/blurring.md.
    """
    look, settings = Look(style, margin), DEFAULTS | options
    picture, searched = read_editable(image, settings["channels"], settings["max_pixels"], keep_metadata=keep_metadata)
    if detections is None:
        search = BlurSearch.of(detector or load(), options)
        ((page, found),) = search_pages(searched, search)
        detections = choose(found, page.size, search).covered
    return cover(picture, as_detections(detections, picture.size), look)


def cover(picture: Image.Image, faces: Detections, look: Look, visible: Detections | None = None) -> Image.Image:
    """Paint over the faces of an `editable` picture in place, and return it."""
    for region, opacity in patches(faces, visible, look, picture.size):
        pixels = np.array(copy_region(picture, region))
        look.paint(pixels, opacity)
        picture.paste(Image.frombytes(picture.mode, pixels.shape[1::-1], pixels.tobytes()), region)
    return picture


def cover_planes(planes: Sequence[Array], faces: Detections, look: Look, visible: Detections | None = None) -> None:
    """`cover` for the planes of a video frame. The first has the frame's size, and the others may be smaller."""
    for plane in planes:
        scale = np.tile(np.divide(plane.shape, planes[0].shape)[::-1], 2)
        for (left, top, right, bottom), opacity in patches(faces, visible, look, plane.shape[::-1], scale):
            look.paint(plane[top:bottom, left:right], opacity)


def patches(
    faces: Detections, visible: Detections | None, look: Look, size: tuple[int, ...], scale: Array | float = 1
) -> Iterator[tuple[Region, Floats]]:
    """Yield the region of each face's patch, and its opacity there. Boxes are multiplied by `scale` first.

    Paint them in this order, each from what the earlier ones have left. Then two patches on one face keep no more of it
    than one does.

    A patch keeps off a sure face that is to stay `visible`, if that face is more confident than its own. The only
    exception is the box of another sure face, which is always hidden whole.
    """
    faces = faces[np.argsort(-faces.confidence, kind="stable")]
    spared = visible[visible.confidence >= SURE] if visible else faces[:0]
    spared_regions = pixel_regions(spared.xyxy * scale, size, margin=0)
    boxes = faces.xyxy * scale
    regions, cores = pixel_regions(boxes, size, look.margin), pixel_regions(boxes, size, margin=0)
    for box, confidence, region, core in zip(boxes, faces.confidence, regions, cores, strict=True):
        left, top, right, bottom = region
        if left == right or top == bottom:
            continue
        opacity = look.opacity(box, np.arange(left, right) + 0.5, np.arange(top, bottom) + 0.5)
        opacity[_within(region, core)] = 1
        for index in np.flatnonzero(spared.confidence > confidence):
            opacity[_within(region, spared_regions[index])] = 0
        if confidence >= SURE:
            opacity[_within(region, core)] = 1
        yield region, opacity


def _within(outer: Region, inner: Region) -> tuple[slice, slice]:
    """The rows and columns of the region `outer` that `inner` overlaps."""
    left, top, right, bottom = (max(edge - origin, 0) for edge, origin in zip(inner, outer[:2] * 2, strict=True))
    return slice(top, bottom), slice(left, right)
