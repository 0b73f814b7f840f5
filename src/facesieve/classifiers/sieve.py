"""The sieve: boosted lookup tables over cell comparisons, scored for 64 neighbouring windows at once."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from facesieve.arrays import Array, Bytes, Floats, Ints
from facesieve.features.channels import CELL, CHANNELS, PLANES, fill_channels, plane_size
from facesieve.kernels.compiler import kernel
from facesieve.kernels.simd import (
    LANES,
    bits,
    convert,
    count_ones,
    load,
    load_blocks,
    load_quad,
    maximum,
    saturating_add,
    shuffle,
    store,
    where,
)
from facesieve.scan.pyramid import MARGIN, Layout, Pyramid, Window
from facesieve.scan.stage import Candidates, Stage

TESTS = 4
"""Comparisons in a learner; their bits index its table."""

GROUP = 8
"""Learners between two chances to reject a window."""

UNIT = 32
"""Table units in one unit of score."""

_MAX_OVERHANG = MARGIN // CELL - 3  # Cells. The rest of the margin feeds the channels' filters.
_BAND_CELLS = 64_000  # A band's channels stay in the L2 cache.
_MIN_BAND_ROWS = 48
_FEW_WINDOWS = 20_000
_REJECTED = -32_768


@dataclass(frozen=True, eq=False)
class Sieve(Stage, kind="sieve"):
    """A first stage that returns the local maxima of each level.

    Bit t of a learner's code is `cell a > cell b + margin`, saturating at 255. A window is rejected once
    its running score after group g is under `floors[g] + slopes[g] * threshold`. Where a level has few
    windows, candidates are cheap, so its threshold falls by `relief` for each halving of their number.
    """

    cells: Bytes  # (learners, 4, 2, 3): channel, row and column of a and b
    margins: Bytes  # (learners, 4)
    tables: Array  # (learners, 16) int8
    floors: Floats  # (learners / 8,)
    slopes: Floats  # (learners / 8,)
    relief: float = 0.0
    context: int = 0  # Cells that it sees beyond the detector's window, on each side.

    def check(self) -> None:
        self.require_array("cells", np.uint8, (None, TESTS, 2, 3))
        learners = len(self.cells)
        self.require(learners % GROUP == 0, f"the learners must come in groups of {GROUP}")
        self.require(self.cells[..., 0].max() < CHANNELS, "cells name a channel that does not exist")
        self.require_array("margins", np.uint8, (learners, TESTS))
        self.require_array("tables", np.int8, (learners, 1 << TESTS))
        self.require(np.abs(self.tables.astype(int)).max(1).sum() < -_REJECTED - 1, "the score can overflow")
        self.require_array("floors", np.float32, (learners // GROUP,), 1e6)
        self.require_array("slopes", np.float32, (learners // GROUP,), 1e6)
        self.require_number("relief", 0, 100)
        self.require_number("context", 0, 32, whole=True)

    def check_place(self, window: Window, *, first: bool) -> None:
        self.require(first, "it can only be the first stage")
        inside = self.cells[..., 1:] < window_cells(window, self.context)
        self.require(inside.all(), "cells lie outside the window")

    def describe(self) -> str:
        return f"sieve of {len(self.tables)} tables"

    def without_exits(self) -> "Sieve":
        """The same tables, with every window scored to the end."""
        is_last = np.arange(len(self.floors)) == len(self.floors) - 1
        return replace(self, floors=np.float32(-1e6) * ~is_last, slopes=is_last.astype(np.float32))

    @functools.cached_property
    def _margin_quads(self) -> Bytes:
        return np.repeat(self.margins, 4)

    def run(self, pyramid: Pyramid, candidates: Candidates | None, threshold: float) -> Candidates:
        bands, places, bounds, room = _plan(self, pyramid.layout, threshold)
        window = pyramid.layout.window
        tall, wide = window_cells(window, self.context)
        box = float(window.box_width), float(window.box_height)
        weights = self.cells, self._margin_quads, self.tables

        def scan(start: int, stop: int) -> Floats:
            found = np.empty((room[stop] - room[start], 5), np.float32)
            share = bands[start:stop], places[start:stop], bounds[start:stop]
            return found[: _scan(pyramid.pixels, *share, tall, wide, *box, *weights, found)]

        found = np.concatenate(pyramid.workers.share(scan, len(bands)))
        return Candidates.without_keypoints(found[:, :4], found[:, 4])


def window_cells(window: Window, context: int) -> tuple[int, int]:
    """The rows and columns of cells that a sieve sees."""
    return -(-window.height // CELL) + 2 * context, -(-window.width // CELL) + 2 * context


@functools.lru_cache(maxsize=64)
def _plan(sieve: Sieve, layout: Layout, threshold: float) -> tuple[Ints, Array, Array, list[int]]:
    """Cut the scanned levels into bands of window rows; see `_scan`. Also bounds their candidates."""
    tall, wide = window_cells(layout.window, sieve.context)
    over_y, over_x = (min(_MAX_OVERHANG, side * 5 // 12) for side in (tall, wide))
    bands, places, thresholds, room = [], [], [], [0]
    for level in layout.scanned:
        offset, stride, width, height = layout.rasters[level].tolist()
        across = -(-width // CELL) + 2 * over_x - wide + 1
        down = -(-height // CELL) + 2 * over_y - tall + 1
        if across < 1 or down < 1:
            continue
        columns = across + wide + 1
        pieces = math.ceil(down / max(_BAND_CELLS // columns, _MIN_BAND_ROWS))
        for piece in range(pieces):
            start, stop = down * piece // pieces, down * (piece + 1) // pieces
            # A row on either side decides which windows at the band's edge are maxima.
            first, last = max(start - 1, 0), min(stop + 1, down)
            x, y = CELL * (-over_x - 1), CELL * (first - over_y)
            bands.append((offset + y * stride + x, stride, columns, last - first, start - first, stop - first))
            places.append((x + CELL * wide / 2, y + CELL * tall / 2, layout.scales[level]))
            thresholds.append(threshold - sieve.relief * max(math.log2(_FEW_WINDOWS / (across * down)), 0))
            room.append(room[-1] + (stop - start + 1) // 2 * ((across + 1) // 2))
    bounds = np.ceil(UNIT * (sieve.floors + np.outer(thresholds, sieve.slopes)))
    return (
        np.array(bands, np.int64).reshape(-1, 6),
        np.array(places, np.float64).reshape(-1, 3),
        bounds.clip(_REJECTED + 1, -_REJECTED - 1).astype(np.int16),
        room,
    )


@kernel
def _scan(
    pixels: Bytes,
    bands: Ints,
    places: Array,
    bounds: Array,
    tall: int,
    wide: int,
    box_width: float,
    box_height: float,
    cells: Bytes,
    margins: Bytes,
    tables: Array,
    found: Floats,
) -> int:
    """Write each local maximum as x0, y0, x1, y1, score, and return their number.

    A band is: its first pixel, the stride, its columns of cells, its rows of windows, and the range of
    those rows to report. Its place is the centre of its first window in the level, and the level's scale.
    """
    largest = 0
    for band in range(len(bands)):
        largest = max(largest, plane_size(bands[band, 2], bands[band, 3] + tall - 1))
    channels = np.empty(PLANES * largest, np.uint8)
    scores = np.empty(largest, np.int16)
    offsets = np.empty(len(cells) * TESTS * 2, np.int64)
    count = 0
    for band in range(len(bands)):
        columns, rows = bands[band, 2], bands[band, 3]
        plane = plane_size(columns, rows + tall - 1)
        fill_channels(pixels, bands[band, 0], bands[band, 1], columns, rows + tall - 1, channels, plane)
        for i in range(len(offsets)):
            learner, test, side = i >> 3, (i >> 1) & 3, i & 1
            row, column = cells[learner, test, side, 1], cells[learner, test, side, 2]
            offsets[i] = cells[learner, test, side, 0] * plane + row * columns + column

        # The band is swept as one long row, so narrow levels fill the vectors too.
        # Windows that would wrap around start out rejected, as does a row above and below.
        origin = columns + 1
        for i in range(origin + (rows + 1) * columns + 2 * LANES):
            scores[np.uint64(i)] = _REJECTED
        for row in range(rows):
            for column in range(1, columns - wide):
                scores[np.uint64(origin + row * columns + column)] = 0
        _score_windows(channels, offsets, margins, tables, bounds[band], scores, origin, rows * columns)

        stop = bands[band, 5] * columns
        for i in range(bands[band, 4] * columns, stop, LANES):
            peaks = _peaks(scores, origin + i, columns)
            while peaks:
                lower = peaks - np.uint64(1)
                peak = i + count_ones(~peaks & lower)
                peaks &= lower
                if peak < stop:
                    x = places[band, 0] + CELL * (peak % columns)
                    y = places[band, 1] + CELL * (peak // columns)
                    found[count, 0] = (x - box_width / 2) / places[band, 2]
                    found[count, 1] = (y - box_height / 2) / places[band, 2]
                    found[count, 2] = (x + box_width / 2) / places[band, 2]
                    found[count, 3] = (y + box_height / 2) / places[band, 2]
                    found[count, 4] = scores[origin + peak] / UNIT
                    count += 1
    return count


@kernel
def _score_windows(
    channels: Bytes,
    offsets: Ints,
    margins: Bytes,
    tables: Array,
    bounds: Array,
    scores: Array,
    origin: int,
    windows: int,
) -> None:
    for i in range(0, windows, LANES):
        score = load(scores, origin + i, LANES)
        alive = score > _REJECTED
        zeros = load(channels, i, LANES) & 0
        for group in range(len(bounds)):
            for learner in range(GROUP * group, GROUP * group + GROUP):
                code = where(_test(channels, i, offsets, margins, TESTS * learner), zeros + 1, zeros)
                code = where(_test(channels, i, offsets, margins, TESTS * learner + 1), code + 2, code)
                code = where(_test(channels, i, offsets, margins, TESTS * learner + 2), code + 4, code)
                code = where(_test(channels, i, offsets, margins, TESTS * learner + 3), code + 8, code)
                at = learner << TESTS
                score = score + convert(shuffle(load_blocks(tables, at, at, at, at), code), np.int16)
            alive = alive & (score >= bounds[group])
            if not bits(alive):
                break
        store(scores, origin + i, where(alive, score, _REJECTED))


@kernel
def _test(channels: Bytes, window: int, offsets: Ints, margins: Bytes, test: int) -> Any:
    a = load(channels, window + offsets[np.uint64(2 * test)], LANES)
    b = load(channels, window + offsets[np.uint64(2 * test + 1)], LANES)
    return a > saturating_add(b, load_quad(margins, 4 * test))


@kernel
def _peaks(scores: Array, at: int, columns: int) -> np.uint64:
    """A bit for each of 64 windows that beats its eight neighbours. A tie goes to the earlier window."""
    score = load(scores, at, LANES)
    if not bits(score > _REJECTED):
        return np.uint64(0)
    earlier, later = load(scores, at - 1, LANES), load(scores, at + 1, LANES)
    for step in range(columns - 1, columns + 2):
        earlier = maximum(earlier, load(scores, at - step, LANES))
        later = maximum(later, load(scores, at + step, LANES))
    return bits((score > earlier) & (score >= later))
