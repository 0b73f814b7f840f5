"""Cropping and covering faces in one image."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from PIL import Image

from facesieve.arrays import Array
from facesieve.detections import Detections
from facesieve.detector import Detector
from facesieve.errors import OptionError
from facesieve.geometry import centres, from_centres, ious, sizes
from facesieve.given_boxes import Boxes, as_detections
from facesieve.images import MAX_PIXELS, ChannelOrder, ImageLike, read_editable
from facesieve.images.limits import pillow_limit
from facesieve.loading import load

Search = Callable[[Image.Image], Detections]

CROP_MARGIN, BLUR_MARGIN = 0.25, 0.15

BLUR_SEARCH: dict[str, Any] = {"effort": "thorough", "threshold": 0.03, "min_size": 12, "rotation": "any"}
"""For privacy, a missed face costs more than a covered flowerpot."""

_SURE, _SURE_IF_BEST = 0.5, 0.15  # The confidences from which size does not matter.
_CONFIDENCE_PER_SHARE = 15
_LEAST_WEAK_SIZE = 21  # Pixels.
_SAME_FACE_IOU = 0.5


def crop(
    image: ImageLike,
    detections: Boxes | None = None,
    *,
    largest: bool = False,
    margin: float = CROP_MARGIN,
    size: int | None = None,
    level: bool = False,
    detector: Detector | None = None,
    channels: ChannelOrder = "rgb",
    max_pixels: int = MAX_PIXELS,
    **options: Any,
) -> list[Image.Image]:
    """A picture of each face in the image's first page, best first, with its colours and colour profile.

    Args:
        detections: The faces, as `Detections` or rows of left, top, right and bottom; by default those that
            `detector`, or `face`, finds with `options`.
        largest: Only the largest face.
        margin: How much to add on each side, as a share of the box.
        size: Make each crop a square of this many pixels. Past the image's edge it is black.
        level: Turn each crop so that its eyes, the first two landmarks, are level.
    """
    check_edit(margin, size)
    picture, searched = read_editable(image, channels, max_pixels)
    if detections is None:
        detections = (detector or load()).detect(searched, max_pixels=max_pixels, **options)
    return crop_picture(picture, as_detections(detections, picture.size), largest, margin, size, level)


def blur(
    image: ImageLike,
    detections: Boxes | None = None,
    *,
    margin: float = BLUR_MARGIN,
    detector: Detector | None = None,
    channels: ChannelOrder = "rgb",
    max_pixels: int = MAX_PIXELS,
    **options: Any,
) -> Image.Image:
    """A copy of the image's first page with each face replaced by its average colour, and no other metadata
    than its colour profile and resolution.

    Args:
        detections: The faces, as `Detections` or rows of left, top, right and bottom; by default those that
            `detector`, or `face`, finds with `BLUR_SEARCH` and `options`. Without a `threshold` among these,
            only those `worth_covering`.
        margin: How much to add on each side, as a share of the box.
    """
    check_edit(margin)
    picture, searched = read_editable(image, channels, max_pixels)
    if detections is None:
        search: Search = functools.partial((detector or load()).detect, max_pixels=max_pixels, **blur_search(options))
        detections = with_translucent_faces(search(searched), searched, search)
        if options.get("threshold") is None:
            detections = worth_covering(detections, picture.size)
    return cover(picture, as_detections(detections, picture.size), margin)


def with_translucent_faces(found: Detections, page: Image.Image, search: Search) -> Detections:
    """`found`, the faces of a page laid over white, and those that show over black or once alpha is dropped."""
    if not page.has_transparency_data:
        return found
    layer = page.convert("RGBA")
    alpha = layer.getchannel("A")
    if not any(alpha.histogram()[1:255]):  # `editable` clears what is wholly transparent.
        return found
    for mask in (alpha, alpha.point([0] + [255] * 255)):
        view = Image.new("RGB", page.size)
        view.paste(layer, mask=mask)
        found = _best_of_both(found, search(view))
    return found


def _best_of_both(first: Detections, second: Detections) -> Detections:
    """The detections of two searches, best first, with the surer one of each pair on the same face."""
    is_same = ious(first.xyxy, second.xyxy) > _SAME_FACE_IOU
    is_surer = first.confidence[:, None] >= second.confidence
    first, second = first[~(is_same & ~is_surer).any(1)], second[~(is_same & is_surer).any(0)]
    joined: dict[str, Any] = {
        name: None if values is None else np.concatenate([values, getattr(second, name)])
        for name, values in vars(first).items()
    }
    return Detections(**joined)[np.argsort(-joined["confidence"], kind="stable")]


def blur_search(options: Mapping[str, Any]) -> Any:
    return BLUR_SEARCH | {name: value for name, value in options.items() if value is not None}


def worth_covering(found: Detections, size: tuple[int, ...]) -> Detections:
    """Without the weak detections that are tiny, or that would cost much of an image of this width and height.

    Those are seldom right: the faces that score low are mostly of a middle size, blurred or hidden.
    """
    extents = sizes(found.xyxy)
    is_cheap = found.confidence >= _CONFIDENCE_PER_SHARE * extents.prod(1) / math.prod(size)
    # The one face of a close-up is large, however hard it is to see.
    is_sure = found.confidence >= np.where(np.arange(len(found)) == 0, _SURE_IF_BEST, _SURE)
    return found[is_sure | is_cheap & (extents.max(1) >= _LEAST_WEAK_SIZE)]


def check_edit(margin: float, size: int | None = None) -> None:
    if not 0 <= margin <= 5:
        raise OptionError(f"margin must be a share of the box from 0 to 5, not {margin!r}")
    if size is not None and not 1 <= size <= 8192:
        raise OptionError(f"size must be from 1 to 8192 pixels, not {size!r}")


def cover(picture: Image.Image, detections: Detections, margin: float) -> Image.Image:
    """Paint over an `editable` picture, in place, with the surest face on top, and return it."""
    for region in reversed(cover_regions(detections.xyxy, picture.size, margin)):
        patch = np.array(_cut(picture, region))
        if patch.size:
            mean = patch.mean((0, 1))
            patch[:] = mean if patch.dtype.kind == "f" else np.rint(mean)
            picture.paste(Image.frombytes(picture.mode, patch.shape[1::-1], patch.tobytes()), region)
    return picture


def crop_picture(
    picture: Image.Image, detections: Detections, largest: bool, margin: float, size: int | None, level: bool
) -> list[Image.Image]:
    """`crop`, of an `editable` picture."""
    if largest and detections:
        detections = detections[int(sizes(detections.xyxy).prod(1).argmax())]
    if not level and not size:
        return [_cut(picture, region) for region in cover_regions(detections.xyxy, picture.size, margin)]
    angles = np.zeros(len(detections))
    if level and detections:
        if detections.landmarks is None or detections.landmarks.shape[1] < 2:
            raise OptionError("levelling needs a model with landmarks")
        across, down = (detections.landmarks[:, 1] - detections.landmarks[:, 0]).T
        angles = np.arctan2(down, across)
    extents = sizes(detections.xyxy) * (1 + 2 * margin)
    extents = np.where(np.cos(2 * angles)[:, None] < 0, extents[:, ::-1], extents)  # A sideways box stands up.
    extents = np.rint(extents.max(1, keepdims=True).repeat(2, 1) if size else extents).clip(min=1).astype(int)
    crops = [_turned(picture, *place) for place in zip(centres(detections.xyxy), extents, angles, strict=True)]
    return [piece.resize((size, size), Image.Resampling.LANCZOS) for piece in crops] if size else crops


def cover_regions(boxes: Array, size: tuple[int, ...], margin: float = BLUR_MARGIN) -> list[tuple[int, int, int, int]]:
    """The whole pixels that each box and its margin touch, in an image of this width and height."""
    boxes = from_centres(centres(boxes), sizes(boxes).astype(float) * (1 + 2 * margin)).round(3)
    whole = np.hstack([np.floor(boxes[:, :2]), np.ceil(boxes[:, 2:])]).clip(0, size * 2).astype(int)
    return [(left, top, right, bottom) for left, top, right, bottom in whole.tolist()]


def _cut(picture: Image.Image, region: tuple[int, int, int, int]) -> Image.Image:
    left, top, right, bottom = region
    with pillow_limit.at_least((right - left) * (bottom - top)):
        return picture.crop(region)


def _turned(picture: Image.Image, middle: Any, extent: Any, angle: float) -> Image.Image:
    turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    matrix = np.column_stack([turn, np.rint(middle - turn @ extent / 2)]).ravel().tolist()
    # Pillow interpolates 16-bit pixels byte by byte.
    method = Image.Resampling.NEAREST if picture.mode == "I;16" else Image.Resampling.BICUBIC
    black = (0, 0, 0, 255) if picture.mode == "CMYK" else 0
    return picture.transform(tuple(extent.tolist()), Image.Transform.AFFINE, matrix, method, fillcolor=black)
