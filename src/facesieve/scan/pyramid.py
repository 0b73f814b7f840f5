"""An image at a ladder of scales, in one buffer that kernels can read."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from facesieve.arrays import Array, Bytes, Ints
from facesieve.errors import OptionError
from facesieve.kernels.compiler import kernel
from facesieve.kernels.simd import LANES
from facesieve.kernels.workers import ONE_THREAD, Workers
from facesieve.parts import Part
from facesieve.scan.resample import BLOCK, HEIGHT, MAX_STEP, OFFSET, STRIDE, WIDTH, resample

MARGIN = 16
"""Repeated edge pixels around each level, for windows that overhang the image."""

_PIXELS_PER_SHARE = 500_000
_LEAST_FIRST_SCALE = 0.6  # Below it, resampling the image in one step would alias.
_MAX_BYTES, _MAX_BYTES_PER_PIXEL = 2_000_000_000, 16  # A search must exceed both to be refused.
_SPARE_DETAIL = 1.12
_LARGEST_OBJECT = 1.3  # In image sides: a tight crop cuts off part of its object.


@dataclass(frozen=True, eq=False)
class Window(Part, kind="window"):
    """The scanned window, and the object's box centred in it, in pixels of a pyramid level."""

    width: int
    height: int
    box_width: float
    box_height: float
    scale_step: float = 2 ** (1 / 3)

    def check(self) -> None:
        for side in ("width", "height"):
            self.require_number(side, 2, 256, whole=True)
            self.require_number(f"box_{side}", 2, 256)
        self.require_number("scale_step", 1.02, MAX_STEP / _SPARE_DETAIL)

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
    scales: Array  # (levels,) level pixels for each image pixel
    rasters: Ints  # (levels, 4), see `resample`; without the margins
    sources: Ints  # (levels,) the level that each is resampled from
    scanned: range  # The levels to search. The others are steps on the way, and sources of crops.
    size: int


@functools.lru_cache(maxsize=64)
def lay_out(width: int, height: int, window: Window, min_size: float, max_size: float | None) -> Layout:
    step, first = window.scale_step, window.first_scale(min_size)
    largest = _LARGEST_OBJECT * min(height, width / window.aspect)
    largest = min(largest, max_size or math.inf)
    count = math.floor(math.log(largest / min_size, step)) + 1 if largest >= min_size else 0
    lead_in = max(math.ceil(math.log(_LEAST_FIRST_SCALE / first, step)), 0) if count else 0
    lead_out = math.ceil(math.log(2, step)) if count else 0  # For boxes that a later stage enlarges.
    scales = np.array([1.0] + [first / step**k for k in range(-lead_in, count + lead_out)])
    rasters, size = [(0, width, width, height)], width * height
    for scale in scales[1:].tolist():
        columns, rows = math.ceil(width * scale), math.ceil(height * scale)
        stride = math.ceil((columns + 2 * MARGIN) / BLOCK) * BLOCK
        rasters.append((size + MARGIN * stride + MARGIN, stride, columns, rows))
        size += stride * (rows + 2 * MARGIN)
    if size > max(_MAX_BYTES, _MAX_BYTES_PER_PIXEL * width * height):
        raise OptionError(f"the search would take {size / 1e9:.0f} GB of memory; use a larger min_size")
    sources = [0] + [level if scales[level] < 1 else 0 for level in range(len(scales) - 1)]
    scanned = range(1 + lead_in, 1 + lead_in + count)
    return Layout(window, scales, np.array(rasters, np.int64), np.array(sources, np.int64), scanned, size)


class Pyramid:
    """The levels that a search for boxes `min_size` to `max_size` pixels tall needs.

    A point (x, y) of the image lies at (x, y) * scale in a level; pixel i covers i to i + 1.
    """

    def __init__(
        self, gray: Bytes, window: Window, min_size: float, max_size: float | None = None, workers: Workers = ONE_THREAD
    ) -> None:
        self.height, self.width = gray.shape
        self.workers = workers
        self.layout = layout = lay_out(self.width, self.height, window, min_size, max_size)
        self.pixels = np.empty(layout.size + 2 * LANES, np.uint8)
        image = self.level(0)

        def copy(start: int, stop: int) -> None:
            image[start:stop] = gray[start:stop]

        workers.share(copy, self.height, math.ceil(4 * _PIXELS_PER_SHARE / self.width))
        fill = functools.partial(_fill, self.pixels, layout.rasters, layout.scales, layout.sources)
        level = 1
        while level < len(layout.scales):
            _, stride, _, rows = layout.rasters[level].tolist()
            if stride * rows < 2 * _PIXELS_PER_SHARE:
                fill(level, len(layout.scales), 0, rows + 2 * MARGIN)
                break
            work = functools.partial(fill, level, level + 1)
            workers.share(work, rows + 2 * MARGIN, math.ceil(_PIXELS_PER_SHARE / stride))
            level += 1

    def level(self, index: int) -> Bytes:
        """A view of one level, without its margin."""
        offset, stride, width, height = self.layout.rasters[index].tolist()
        return self.pixels[offset : offset + stride * height].reshape(height, stride)[:, :width]


@kernel
def _fill(
    pixels: Bytes, rasters: Ints, scales: Array, sources: Ints, first: int, last: int, start: int, stop: int
) -> None:
    for level in range(first, last):
        step = scales[sources[level]] / scales[level]
        stride = rasters[level, STRIDE]
        resample(
            pixels,
            rasters[sources[level]],
            -MARGIN * step,
            -MARGIN * step,
            step,
            pixels,
            rasters[level, OFFSET] - MARGIN * stride - MARGIN,
            stride,
            rasters[level, WIDTH] + 2 * MARGIN,
            start,
            min(stop, rasters[level, HEIGHT] + 2 * MARGIN),
        )


@kernel
def level_for(scales: Array, scale: float) -> int:
    """The level to crop from at `scale`: the smallest reduced one with detail to spare, else the image."""
    found = 0
    for level in range(1, len(scales)):
        if _SPARE_DETAIL * scale <= scales[level] < 1:
            found = level
    return found
