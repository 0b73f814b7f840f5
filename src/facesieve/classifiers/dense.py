"""The dense stage: a network that sees the whole image, and proposes a candidate from each cell of its grids."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from facesieve.arrays import Array, Floats
from facesieve.classifiers import outputs as output
from facesieve.kernels.compiler import kernel
from facesieve.nn.executor import Workspace, forward_on_threads, workspace
from facesieve.nn.inputs import COLOUR_CHANNELS, to_input
from facesieve.nn.network import SIZE_MULTIPLE, GridNetwork
from facesieve.options import EFFORTS
from facesieve.scan.pyramid import LARGEST_OBJECT, Levels, Pyramid, Window, raster_of
from facesieve.scan.resample import Canvas, resample
from facesieve.scan.stage import CLASS, POINTS, QUARTER, ROLL, SCORE, Candidates, Stage

_HEIGHT_SLACK = 1.4  # A later stage may yet move a box into the range of sizes.
_TIGHT_CROP_SIZES = 5  # An image is tiny if its longer side is at most this many times `min_size`.
_TIGHT_CROP_SIDE = 64  # A tiny image is not shrunk below this.
_SMALL_SIDE, _SMALL_MARGIN = 72, 28  # In an input this small, every cell is near an edge, so a margin is added.
_BAND_PIXELS = 6_000_000  # A larger input is searched in bands of rows, to bound the memory.
_PIXELS_PER_TASK = 250_000


class _Band(NamedTuple):
    """Rows of the scaled image, as one input of the network. Places are in pixels of the scaled image."""

    scale: float
    left: float  # The input's corner.
    top: float
    columns: int
    rows: int
    first_y: float  # Objects centred from here to `last_y` are this band's. The other rows are context.
    last_y: float
    least_height: float
    most_height: float


@dataclass(frozen=True, eq=False)
class Dense(Stage, kind="dense"):
    """A first stage for colour. It resizes the image so that `min_size` becomes `smallest_heights[effort]` pixels.

    While the resized image could hold an object taller than `largest_height`, it is shrunk by `scale_step` and searched
    again. All heights are in pixels of the network's input.
    """

    network: GridNetwork
    smallest_heights: tuple[float, ...]  # For each effort. The time grows with its square.
    tight_crop_bonus: float = 0.0  # Added to the scores in a tiny image, which has little room for false ones.
    effort: int = 1
    turns: int = 1  # With 4, the image is also searched sideways and upside down.
    largest_height: float = 128
    scale_step: float = 4
    height_range: tuple[float, float] = (22, 5000)  # Of the boxes that are kept. The first scale keeps smaller ones.
    margin: int = 0  # Repeated edge pixels around the input, for objects that fill the image.

    def check(self) -> None:
        self.require_part("network", GridNetwork)
        self.require(self.network.input_channels == COLOUR_CHANNELS, "the network must take colour")
        self.require_numbers("smallest_heights", len(EFFORTS), 4, 64)
        self.require_number("largest_height", 8, 1024)
        self.require_number("scale_step", 1.2, 16)
        self.require_numbers("height_range", 2, 0, 5000)
        self.require_number("margin", 0, 64, whole=True)
        self.require_number("tight_crop_bonus", 0, 10)
        self.require_number("effort", 0, len(EFFORTS) - 1, whole=True)
        self.require(isinstance(self.turns, int) and self.turns in (1, 4), "turns must be 1 or 4")

    @property
    def input_channels(self) -> int:
        return COLOUR_CHANNELS

    def check_place(self, window: Window, *, first: bool) -> None:
        self.require(first, "it can only be the first stage")
        self.require(not window.is_scanned, "its window must not be a scanned one")

    def describe(self) -> str:
        return f"dense network of {self.network.weight_count:,} weights"

    def for_effort(self, effort: int) -> Stage:
        return replace(self, effort=effort)

    def for_any_roll(self, window: Window) -> Stage:
        return replace(self, turns=4)

    def run(self, pyramid: Pyramid, candidates: Candidates | None, threshold: float) -> Candidates:
        is_tight_crop = max(pyramid.width, pyramid.height) <= _TIGHT_CROP_SIZES * pyramid.layout.min_size
        bonus = float(self.tight_crop_bonus * is_tight_crop)
        threshold -= bonus / 3  # With all of it, the many weak candidates would take longer than the search.
        tables = [table for band in self._bands(pyramid) for table in self._search(pyramid, band, threshold)]
        found = Candidates(np.concatenate(tables or [np.empty((0, POINTS), np.float32)]))
        found.scores[:] += bonus
        return found

    def _bands(self, pyramid: Pyramid) -> Iterator[_Band]:
        min_size, max_size = pyramid.layout.min_size, pyramid.layout.max_size or math.inf
        largest = min(LARGEST_OBJECT * min(pyramid.width, pyramid.height), max_size)
        if largest < min_size:
            return
        scale = self.smallest_heights[self.effort] / min_size
        scale = max(scale, _TIGHT_CROP_SIDE / max(pyramid.width, pyramid.height, min_size))
        least_height = min_size * scale / _HEIGHT_SLACK
        while True:
            width, height = pyramid.width * scale, pyramid.height * scale
            margin = _SMALL_MARGIN if max(width, height) < _SMALL_SIDE else self.margin
            columns, rows = (_rounded_up(side + 2 * margin, SIZE_MULTIPLE) for side in (width, height))
            halo = self.network.halo
            band_rows = _rounded_up(max(_BAND_PIXELS / columns, 4 * halo), 64)
            for start in range(0, rows, band_rows):
                stop = start + band_rows
                top, bottom = max(start - halo, 0), min(stop + halo, rows)
                yield _Band(
                    scale=scale,
                    left=float(-margin),
                    top=float(top - margin),
                    columns=columns,
                    rows=bottom - top,
                    first_y=float(start - margin) if start else -math.inf,
                    last_y=float(stop - margin) if stop < rows else math.inf,
                    least_height=float(least_height),
                    most_height=float(min(max_size * scale * _HEIGHT_SLACK, self.height_range[1])),
                )
            if largest * scale <= self.largest_height:
                return
            scale, least_height = scale / self.scale_step, self.height_range[0]

    def _search(self, pyramid: Pyramid, band: _Band, threshold: float) -> Iterator[Floats]:
        """A table of candidates for each turn."""
        program, workers = self.network.program, pyramid.workers
        space = workspace(program, 1, band.rows, band.columns)
        draw = functools.partial(_draw_input, pyramid.levels, band, self.network.sorts_red_and_blue, space.activations)
        workers.divide(draw, band.rows, _PIXELS_PER_TASK // band.columns + 1)
        upright = _input_of(space).copy() if self.turns > 1 else None
        for turn in range(self.turns):
            if upright is not None and turn:
                turned = np.rot90(upright, turn)
                space = workspace(program, 1, *turned.shape)
                _input_of(space)[:] = turned
            forward_on_threads(program, space, workers)
            table = np.empty((len(space.outputs) // space.maps[-1]["channels"], POINTS), np.float32)
            yield table[: _read_grids(space, self._grids, band, turn, threshold, table)]

    @functools.cached_property
    def _grids(self) -> Array:
        return np.array(self.network.grids, np.int64)


def _rounded_up(length: float, multiple: int) -> int:
    return math.ceil(length / multiple - 1e-6) * multiple


def _input_of(space: Workspace) -> Array:
    """A view with one element for each pixel."""
    rows, columns = space.maps[0]["rows"], space.maps[0]["columns"]
    return space.activations[: rows * columns * COLOUR_CHANNELS].view(np.uint32).reshape(rows, columns)


@kernel
def _draw_input(levels: Levels, band: _Band, sorts_red_and_blue: bool, pixels: Array, start: int, stop: int) -> None:
    level = 0
    while level + 1 < len(levels.scales) and levels.scales[level + 1] >= band.scale:
        level += 1
    step, stride = levels.scales[level] / band.scale, band.columns * COLOUR_CHANNELS
    canvas = Canvas(pixels, min(start, 0), stride, band.columns)
    resample(raster_of(levels, level), band.left * step, band.top * step, step, canvas, start, stop)
    to_input(pixels, start * stride, stop * stride, sorts_red_and_blue)


@kernel
def _read_grids(space: Workspace, grids: Array, band: _Band, turn: int, threshold: float, table: Floats) -> int:
    """Write a candidate for each cell that reaches the threshold, and return their number.

    The input was rotated anticlockwise by `turn` times 90 degrees.
    """
    count = 0
    for index in range(len(grids)):
        grid, stride = space.maps[grids[index, 0]], grids[index, 1]
        for cell in range(grid.rows * grid.columns):
            first = grid.start + cell * grid.channels
            if space.outputs[first + output.SCORE] < threshold:
                continue
            values = space.outputs[first:]
            width, height = (
                stride * np.exp(min(values[output.LOG_WIDTH], 5)),
                stride * np.exp(min(values[output.LOG_HEIGHT], 5)),
            )
            x = (cell % grid.columns + 0.5 + values[output.CENTRE_X]) * stride
            y = (cell // grid.columns + 0.5 + values[output.CENTRE_Y]) * stride
            x, y = ((x, y), (band.columns - y, x), (band.columns - x, band.rows - y), (y, band.rows - x))[turn]
            x, y = x + band.left, y + band.top
            if band.least_height <= height <= band.most_height and width > 1 and band.first_y <= y < band.last_y:
                table[count, 0], table[count, 1] = (x - width / 2) / band.scale, (y - height / 2) / band.scale
                table[count, 2], table[count, 3] = (x + width / 2) / band.scale, (y + height / 2) / band.scale
                table[count, SCORE], table[count, CLASS] = values[output.SCORE], 0
                table[count, ROLL] = np.arctan2(values[output.SINE], values[output.COSINE]) + turn * QUARTER
                count += 1
    return count
