"""The rectangles of whole pixels that covering and cropping work on."""

import numpy as np
from PIL import Image

from facesieve.arrays import Array
from facesieve.errors import OptionError
from facesieve.geometry import centres, from_centres, sizes
from facesieve.images.limits import pillow_limit

Region = tuple[int, int, int, int]  # Left, top, right and bottom.


def check_margin(margin: float) -> None:
    if not 0 <= margin <= 5:
        raise OptionError(f"margin must be a fraction of the box from 0 to 5, not {margin!r}")


def pixel_regions(boxes: Array, image_size: tuple[int, ...], margin: float) -> list[Region]:
    """Enlarge (n, 4) boxes by the margin, round them outwards, and clip them to the image's width and height."""
    boxes = from_centres(centres(boxes), sizes(boxes).astype(float) * (1 + 2 * margin)).round(3)
    rounded = np.hstack([np.floor(boxes[:, :2]), np.ceil(boxes[:, 2:])]).clip(0, image_size * 2).astype(int)
    return [(left, top, right, bottom) for left, top, right, bottom in rounded.tolist()]


def copy_region(picture: Image.Image, region: Region) -> Image.Image:
    """`picture.crop`, which also works on regions over Pillow's pixel limit."""
    left, top, right, bottom = region
    with pillow_limit.at_least((right - left) * (bottom - top)):
        return picture.crop(region)
