"""Converting arrays and PIL images of any bit depth and mode to 8-bit pixels."""

import functools
from typing import Literal

import numpy as np
from PIL import Image

from facesieve.arrays import Array, Bytes
from facesieve.errors import ImageError
from facesieve.kernels.compiler import kernel

ChannelOrder = Literal["rgb", "bgr"]

HIGH_DEPTH_MODES = ("I", "F", "I;16", "I;16L", "I;16B", "I;16N")

_STRIP_PIXELS = 200_000
_LUMA = 19595, 38470, 7471  # ITU-R 601, in 65536ths.
_BLOCK_SIDE = 3  # Pixels. A bright spot smaller than this may be a fault of the sensor.


def flatten(picture: Image.Image, mode: str) -> Image.Image:
    """The picture in `mode`, laid over white. It may be `picture` itself."""
    if picture.mode in HIGH_DEPTH_MODES:
        picture = Image.fromarray(to_bytes(np.asarray(picture)))
    elif picture.mode == "LAB" and mode == "L":
        picture = picture.getchannel("L")
    elif picture.has_transparency_data:
        layer = picture if picture.mode in ("LA", "RGBA") else picture.convert("RGBA")
        picture = Image.new(mode, picture.size, "white")
        picture.paste(layer, mask=layer.getchannel("A"))
    return picture if picture.mode == mode else picture.convert(mode)


def from_array(array: Array, channels: ChannelOrder) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)):
        raise ImageError(f"expected an array of shape (height, width) or (height, width, 1 to 4), not {array.shape}")
    pixels = to_bytes(array)
    if channels == "bgr" and array.ndim == 3 and array.shape[2] >= 3:
        pixels = pixels[:, :, [2, 1, 0, 3][: array.shape[2]]]
    return Image.fromarray(pixels)


def picture_pixels(picture: Image.Image, colour: bool) -> Bytes:
    """Gray pixels, or RGB ones if `colour` is asked for and the picture has it."""
    has_colour = picture.mode not in ("1", "L", "LA", *HIGH_DEPTH_MODES)
    if not (colour and has_colour):
        return np.asarray(flatten(picture, "L"))
    # In strips, because Pillow's export of a whole picture holds two more copies of it, and takes twice as long.
    (width, height), rgb = picture.size, flatten(picture, "RGB")
    pixels, rows = np.empty((height, width, 3), np.uint8), _STRIP_PIXELS // width + 1
    for top in range(0, height, rows):
        pixels[top : top + rows] = np.asarray(rgb.crop((0, top, width, min(top + rows, height))))
    return pixels


def array_pixels(array: Array, channels: ChannelOrder, colour: bool) -> Bytes:
    """`picture_pixels` for an array; the result may be a view. Going through Pillow would be slower than detecting."""
    if not array.size or not (array.ndim == 2 or array.shape[2:] == (3,)):
        return picture_pixels(from_array(array, channels), colour)
    pixels = to_bytes(array)
    if array.ndim == 2:
        return pixels
    if colour:
        return pixels[..., ::-1] if channels == "bgr" else pixels
    is_reversed = pixels.strides[2] < 0  # As in `bgr[..., ::-1]`, which is quicker to undo than to copy.
    colours = np.ascontiguousarray(pixels[..., ::-1] if is_reversed else pixels).ravel()
    colours.flags.writeable = False  # Otherwise Numba compiles the kernel twice: for read-only and writable arrays.
    gray = np.empty(array.shape[:2], np.uint8)
    _weighted_sum(colours, _LUMA[::-1] if (channels == "bgr") != is_reversed else _LUMA, gray.ravel())
    return gray


@kernel
def _weighted_sum(colours: Bytes, weights: tuple[int, ...], gray: Bytes) -> None:
    first, second, third = np.int32(weights[0]), np.int32(weights[1]), np.int32(weights[2])
    for i in range(len(gray)):
        gray[i] = (colours[3 * i] * first + colours[3 * i + 1] * second + colours[3 * i + 2] * third + 0x8000) >> 16


def to_bytes(array: Array) -> Bytes:
    """Scale from 0..`white_level` to 0..255."""
    if array.dtype == np.uint8:
        return array
    scaled = np.multiply(array, 255 / white_level(array), dtype=np.float32)
    return np.rint(scaled, out=scaled).clip(0, 255, out=scaled).astype(np.uint8)


def white_level(array: Array) -> int:
    """The value of white: the top of the smallest common range that holds the image, 0..1 (floats) or 8 to 32 bits."""
    if array.dtype.kind not in "buif":
        raise ImageError(f"expected an array of integers or floats, not {array.dtype}")
    low, high = float(array.min()), float(array.max())
    if not np.isfinite([low, high]).all():
        raise ImageError("expected finite pixel values, but some are NaN or infinite")
    # Filtered floats can overshoot their range a little. That must not select the next range.
    tolerance = 1.5 if array.dtype.kind == "f" else 1
    ranges = [1] * (array.dtype.kind in "bf") + [2**depth - 1 for depth in (8, 10, 12, 14, 16, 32)]
    peak = high if high <= ranges[0] * tolerance else brightest(array, saturated=65535)
    white = next((white for white in ranges if peak <= white * tolerance), None)
    if white is None or low < -0.25 * white:
        raise ImageError(f"expected pixel values in 0..1, 0..255 or 0..65535, not {low:g}..{high:g}")
    return white


def brightest(array: Array, saturated: int) -> float:
    """The highest value in the scene, ignoring hot pixels, hot columns, and captions or borders at `saturated`."""
    step = _BLOCK_SIDE if min(array.shape[:2]) >= 8 * _BLOCK_SIDE else 1
    height, width = (side - side % step for side in array.shape[:2])
    samples = [array[row:height:step, column:width:step] for row in range(step) for column in range(step)]
    block_minima = functools.reduce(np.minimum, samples)
    is_scene = functools.reduce(np.maximum, samples) != saturated
    if not is_scene.any():
        return saturated
    # Fine bright detail fills no block, so use a percentile too: such detail has more pixels than a sensor has faults.
    return max(float(block_minima[is_scene].max()), float(np.percentile(samples[0][is_scene].astype(np.float32), 99)))
