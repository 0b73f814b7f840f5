"""An image pyramid, laid out so that kernels can read it."""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from facesieve.arrays import Array, Bytes, Ints
from facesieve.errors import OptionError
from facesieve.kernels.compiler import inlined, kernel
from facesieve.kernels.simd import LANES
from facesieve.kernels.workers import ONE_THREAD, Workers
from facesieve.model.parts import Part
from facesieve.nn.inputs import CHANNEL_ORDER, COLOUR_CHANNELS
from facesieve.scan.resample import BLOCK, GRAY, LOAD_BYTES, MAX_STEP, Canvas, PixelFormat, Raster, resample

MARGIN = 16
"""Repeated edge pixels around each level, for windows that overhang the image."""

LARGEST_OBJECT = 1.3
"""The largest object to search for, as a multiple of the image's size. In a tight crop, it is larger than the image."""

OFFSET, STRIDE, WIDTH, HEIGHT = range(4)
"""The columns of `Layout.rasters`. Offsets and strides are in bytes."""

# A colour pyramid reads the input image in its own pixel format. The levels that it makes have four bytes a pixel.
_RGB = PixelFormat(3, COLOUR_CHANNELS, CHANNEL_ORDER)
_BGR = PixelFormat(3, COLOUR_CHANNELS, (2, 1, 0, 1))
_GRAY_AS_COLOUR = PixelFormat(1, COLOUR_CHANNELS, GRAY.order)
_COLOUR = PixelFormat(COLOUR_CHANNELS, COLOUR_CHANNELS, CHANNEL_ORDER)

_PIXELS_PER_TASK = 500_000
_LEAST_FIRST_SCALE = 0.6  # Below it, resampling the image in one step would alias.
_MAX_BYTES, _MAX_BYTES_PER_PIXEL = 2_000_000_000, 16  # A search must exceed both to be refused.
_SPARE_DETAIL = 1.12


@dataclass(frozen=True, eq=False)
class Window(Part, kind="window"):
    """The scanned window, and the object's box centred in it, in pixels of a pyramid level.

    If `is_scanned` is false, no window slides over the image. The sizes then only set the resolution that the stages
    need, and each pyramid level is half the size of the one before.
    """

    width: int
    height: int
    box_width: float
    box_height: float
    scale_step: float = 2 ** (1 / 3)
    is_scanned: bool = True

    def check(self) -> None:
        for side in ("width", "height"):
            self.require_number(side, 2, 256, whole=True)
            self.require_number(f"box_{side}", 2, 256)
        self.require_number("scale_step", 1.02, MAX_STEP / _SPARE_DETAIL)
        self.require(isinstance(self.is_scanned, bool), "is_scanned must be true or false")

    @property
    def aspect(self) -> float:
        return self.box_width / self.box_height

    def first_scale(self, min_size: float) -> float:
        """The scale of the level whose range of box heights starts at `min_size`."""
        return self.box_height / (min_size * math.sqrt(self.scale_step))


@dataclass(frozen=True, eq=False)
class Layout:
    """Where the levels lie. Level 0 is the image itself, without a margin; the rest shrink in order."""

    window: Window
    min_size: float
    max_size: float | None
    scales: Array  # (levels,) level pixels for each image pixel
    rasters: Ints  # (levels, 4); without the margins
    sources: Ints  # (levels,) the level that each is resampled from
    scanned: range  # The levels to search. The others serve only to make smaller levels, and to cut crops from.
    size: int


class Levels(NamedTuple):
    """A pyramid as kernels read it; see `raster_of`."""

    image: Bytes  # Holds level 0.
    reduced: Bytes  # Holds the others.
    rasters: Ints
    scales: Array
    image_format: PixelFormat
    reduced_format: PixelFormat


@functools.lru_cache(maxsize=64)
def lay_out(
    width: int, height: int, window: Window, min_size: float, max_size: float | None, image_format: PixelFormat = GRAY
) -> Layout:
    largest = min(LARGEST_OBJECT * min(height, width / window.aspect), max_size or math.inf)
    scales, scanned = _scanned_scales(window, min_size, largest) if window.is_scanned else _halvings(window, largest)
    channels = image_format.channels
    rasters = [(0, width * image_format.size, width, height)]
    size = width * height if channels == 1 else 0  # A gray image is copied in, since windows are found by one index.
    for scale in scales[1:]:
        columns, rows = math.ceil(width * scale), math.ceil(height * scale)
        stride = math.ceil((columns + 2 * MARGIN) * channels / BLOCK) * BLOCK
        rasters.append((size + MARGIN * stride + MARGIN * channels, stride, columns, rows))
        size += stride * (rows + 2 * MARGIN)
    if size > max(_MAX_BYTES, _MAX_BYTES_PER_PIXEL * width * height):
        raise OptionError(f"the search would take {size / 1e9:.0f} GB of memory; use a larger min_size")
    sources = [0] + [level if scales[level] < 1 else 0 for level in range(len(scales) - 1)]
    tables = np.array(scales), np.array(rasters, np.int64), np.array(sources, np.int64)
    return Layout(window, min_size, max_size, *tables, scanned, size)


def _scanned_scales(window: Window, min_size: float, largest: float) -> tuple[list[float], range]:
    step, first = window.scale_step, window.first_scale(min_size)
    count = math.floor(math.log(largest / min_size, step)) + 1 if largest >= min_size else 0
    lead_in = max(math.ceil(math.log(_LEAST_FIRST_SCALE / first, step)), 0) if count else 0
    lead_out = math.ceil(math.log(2, step)) if count else 0  # For boxes that a later stage enlarges.
    scales = [1.0] + [first / step**k for k in range(-lead_in, count + lead_out)]
    return scales, range(1 + lead_in, 1 + lead_in + count)


def _halvings(window: Window, largest: float) -> tuple[list[float], range]:
    """Down to the level where the largest object is smaller than the window's box."""
    count = max(math.ceil(math.log2(largest / window.box_height)), 0)
    return [0.5**level for level in range(count + 1)], range(0)


class Pyramid:
    """The levels that a search for boxes `min_size` to `max_size` pixels tall needs.

    A point (x, y) of the image lies at (x, y) * scale in a level; pixel i covers i to i + 1.
    A gray pyramid takes a gray image. A colour one takes gray or RGB, and reads it in place.
    """

    def __init__(
        self,
        image: Bytes,
        window: Window,
        min_size: float,
        max_size: float | None = None,
        workers: Workers = ONE_THREAD,
        *,
        is_colour: bool = False,
    ) -> None:
        self.height, self.width = image.shape[:2]
        self.workers = workers
        flat, image_format = as_flat_colour(image) if is_colour else (None, GRAY)
        self.layout = layout = lay_out(self.width, self.height, window, min_size, max_size, image_format)
        self.pixels = np.empty(layout.size + 2 * LANES, np.uint8)
        if flat is None:
            flat = self.pixels
            self._copy_in(image)
        buffers = _read_only(flat), _read_only(self.pixels)
        self.levels = Levels(*buffers, layout.rasters, layout.scales, image_format, _COLOUR if is_colour else GRAY)
        self._fill_levels()

    def _copy_in(self, gray: Bytes) -> None:
        target = self.level(0)

        def copy(start: int, stop: int) -> None:
            target[start:stop] = gray[start:stop]

        self.workers.divide(copy, self.height, math.ceil(4 * _PIXELS_PER_TASK / self.width))

    def _fill_levels(self) -> None:
        """Threads divide each large level. One call makes all the small ones."""
        count = len(self.layout.scales)
        fill = functools.partial(_fill, self.levels, self.layout.sources, self.pixels)
        for level in range(1, count):
            _, stride, _, rows = self.layout.rasters[level].tolist()
            if stride * rows < 2 * _PIXELS_PER_TASK or self.workers.threads == 1:
                fill(level, count, 0, rows + 2 * MARGIN)
                return
            work = functools.partial(fill, level, level + 1)
            self.workers.divide(work, rows + 2 * MARGIN, math.ceil(_PIXELS_PER_TASK / stride))

    def level(self, index: int) -> Bytes:
        """A view of one level of a gray pyramid, without its margin."""
        offset, stride, width, height = self.layout.rasters[index].tolist()
        return self.pixels[offset : offset + stride * height].reshape(height, stride)[:, :width]


def as_flat_colour(image: Bytes) -> tuple[Bytes, PixelFormat]:
    if image.ndim == 2:
        flat, image_format = image.ravel(), _GRAY_AS_COLOUR
    elif image.strides == (4 * image.shape[1], 4, 1):  # Three bytes of each four, as Pillow's decoders write them.
        flat, image_format = as_strided(image, (image[..., 0].size * 4 - 1,), (1,)), _COLOUR
    elif image.strides[2] < 0:  # As in `bgr[..., ::-1]`, which is quicker to undo than to copy.
        flat, image_format = image[..., ::-1].ravel(), _BGR
    else:
        flat, image_format = image.ravel(), _RGB
    return _read_only(flat if image[0].size >= LOAD_BYTES else np.pad(flat, (0, LOAD_BYTES))), image_format


def _read_only(array: Bytes) -> Bytes:
    """So that one compiled form of each kernel serves every image."""
    view = array.view()
    view.flags.writeable = False
    return view


@inlined
def raster_of(levels: Levels, level: int) -> Raster:
    pixels = levels.reduced if level else levels.image
    pixel_format = levels.reduced_format if level else levels.image_format
    place = levels.rasters[level]
    return Raster(pixels, place[OFFSET], place[STRIDE], place[WIDTH], place[HEIGHT], pixel_format)


@kernel
def _fill(levels: Levels, sources: Ints, pixels: Bytes, first: int, last: int, start: int, stop: int) -> None:
    """Write rows `start` to `stop`, counted from the top of the margin, of the levels from `first` to `last`."""
    for level in range(first, last):
        source, target = raster_of(levels, sources[level]), raster_of(levels, level)
        step = levels.scales[sources[level]] / levels.scales[level]
        corner = target.offset - MARGIN * (target.stride + target.format.size)
        canvas = Canvas(pixels, corner, target.stride, target.width + 2 * MARGIN)
        resample(source, -MARGIN * step, -MARGIN * step, step, canvas, start, min(stop, target.height + 2 * MARGIN))


@kernel
def level_for(scales: Array, scale: float) -> int:
    """The level to crop from at `scale`.

    It is the smallest downscaled level whose scale is at least `_SPARE_DETAIL * scale`, or else the image itself.
    """
    found = 0
    for level in range(1, len(scales)):
        if _SPARE_DETAIL * scale <= scales[level] < 1:
            found = level
    return found
