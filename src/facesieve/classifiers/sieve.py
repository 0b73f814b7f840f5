"""The sieve: boosted lookup tables over cell comparisons, scored for 64 neighbouring windows at once."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from facesieve.arrays import Array, Bytes, Floats, Ints
from facesieve.features.channels import CELL, CHANNELS, PLANES, QUARTER_TURN, fill_channels, plane_size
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
from facesieve.scan.stage import POINTS, QUARTER, ROLL, SCORE, Candidates, Stage

TESTS = 4
"""Comparisons in a learner; their bits index its table."""

GROUP = 8
"""Learners between two chances to reject a window."""

UNIT = 32
"""Table units in one unit of score."""

_MAX_OVERHANG = MARGIN // CELL - 3  # Cells. The rest of the margin feeds the channels' filters.
_BAND_CELLS = 64_000  # A band's channels stay in the L2 cache.
_MIN_BAND_ROWS = 48
_DENSE_WINDOWS = 3_000
_REJECTED = -32_768


@dataclass(frozen=True, eq=False)
class Sieve(Stage, kind="sieve"):
    """A first stage that returns the local maxima of each level.

    Bit t of a learner's code is `cell a > cell b + margin`, saturating at 255. A window is rejected once
    its running score after group g is under `exit_offsets[g] + exit_slopes[g] * threshold`. Where a level has under
    `few_windows`, candidates are cheap, so its threshold falls by `threshold_drop` for each halving of their number.
    """

    cells: Bytes  # (learners, 4, 2, 3): channel, row and column of a and b
    margins: Bytes  # (learners, 4)
    tables: Array  # (learners, 16) int8
    exit_offsets: Floats  # (learners / 8,)
    exit_slopes: Floats  # (learners / 8,)
    threshold_drop: float = 0.0
    context: int = 0  # Cells that it sees beyond the detector's window, on each side.
    row_step: int = 1  # Cells from one row of windows to the next, in levels that have many.
    turns: int = 1  # With 4, each window is also scored sideways and upside down.
    few_windows: int = 20_000

    def check(self) -> None:
        self.require_array("cells", np.uint8, (None, TESTS, 2, 3))
        learners = len(self.cells)
        self.require(learners % GROUP == 0, f"the learners must come in groups of {GROUP}")
        self.require(self.cells[..., 0].max() < CHANNELS, "cells name a channel that does not exist")
        self.require_array("margins", np.uint8, (learners, TESTS))
        self.require_array("tables", np.int8, (learners, 1 << TESTS))
        self.require(np.abs(self.tables.astype(int)).max(1).sum() < -_REJECTED - 1, "the score can overflow")
        self.require_array("exit_offsets", np.float32, (learners // GROUP,), 1e6)
        self.require_array("exit_slopes", np.float32, (learners // GROUP,), 1e6)
        self.require_number("threshold_drop", 0, 100)
        self.require_number("context", 0, 32, whole=True)
        self.require_number("few_windows", 1, 10**9, whole=True)
        self.require_number("row_step", 1, 2, whole=True)
        self.require(isinstance(self.turns, int) and self.turns in (1, 4), "turns must be 1 or 4")

    def check_place(self, window: Window, *, first: bool) -> None:
        self.require(first, "it can only be the first stage")
        inside = self.cells[..., 1:] < window_cells(window, self.context)
        self.require(inside.all(), "cells lie outside the window")
        self.require(self.turns == 1 or window.width == window.height, "only a square window can be turned")

    def describe(self) -> str:
        return f"sieve of {len(self.tables)} tables"

    def for_all_quarters(self, window: Window) -> Stage | None:
        return replace(self, turns=4) if window.width == window.height else None

    def without_exits(self) -> "Sieve":
        """The same tables, with every window scored to the end."""
        is_last = np.arange(len(self.exit_offsets)) == len(self.exit_offsets) - 1
        return replace(self, exit_offsets=np.float32(-1e6) * ~is_last, exit_slopes=is_last.astype(np.float32))

    @functools.cached_property
    def _margin_quads(self) -> Bytes:
        return np.repeat(self.margins, 4)

    def turned_cells(self, side: int) -> Bytes:
        """`cells` for each clockwise quarter turn of a window of `side` cells."""
        turned = [self.cells]
        for _ in range(1, self.turns):
            channels, rows, columns = np.moveaxis(turned[-1], -1, 0)
            turned.append(np.stack([QUARTER_TURN[channels], columns, side - 1 - rows], axis=-1))
        return np.array(turned)

    def run(self, pyramid: Pyramid, candidates: Candidates | None, threshold: float) -> Candidates:
        bands, places, bounds, room, cells = _plan(self, pyramid.layout, threshold)
        window = pyramid.layout.window
        tall, wide = window_cells(window, self.context)
        box = float(window.box_width), float(window.box_height)
        weights = cells, self._margin_quads, self.tables

        def scan(start: int, stop: int) -> Floats:
            found = np.empty((room[stop] - room[start], POINTS), np.float32)
            share = bands[start:stop], places[start:stop], bounds[start:stop]
            return found[: _scan(pyramid.pixels, *share, tall, wide, *box, *weights, found)]

        return Candidates(np.concatenate(pyramid.workers.divide(scan, len(bands))))


def window_cells(window: Window, context: int) -> tuple[int, int]:
    """The rows and columns of cells that a sieve sees."""
    return -(-window.height // CELL) + 2 * context, -(-window.width // CELL) + 2 * context


@functools.lru_cache(maxsize=64)
def _plan(sieve: Sieve, layout: Layout, threshold: float) -> tuple[Ints, Array, Array, list[int], Bytes]:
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
        step = sieve.row_step if across * down > _DENSE_WINDOWS else 1
        edges = [down * piece // pieces // step * step for piece in range(pieces)]
        for start, stop in zip(edges, [*edges[1:], down], strict=True):
            # A row on either side decides which windows at the band's edge are maxima.
            first, last = max(start - step, 0), min(stop + 1, down)
            x, y = CELL * (-over_x - 1), CELL * (first - over_y)
            bands.append((offset + y * stride + x, stride, columns, last - first, start - first, stop - first, step))
            places.append((x + CELL * wide / 2, y + CELL * tall / 2, layout.scales[level]))
            thresholds.append(threshold - sieve.threshold_drop * max(math.log2(sieve.few_windows / (across * down)), 0))
            room.append(room[-1] + sieve.turns * ((stop - start + 1) // 2) * ((across + 1) // 2))
    bounds = np.ceil(UNIT * (sieve.exit_offsets + np.outer(thresholds, sieve.exit_slopes)))
    return (
        np.array(bands, np.int64).reshape(-1, 7),
        np.array(places, np.float64).reshape(-1, 3),
        bounds.clip(_REJECTED + 1, -_REJECTED - 1).astype(np.int16),
        room,
        sieve.turned_cells(wide).reshape(sieve.turns, -1, 3).transpose(0, 2, 1).copy(),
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
    """Write each local maximum as a candidate, and return their number.

    A band is: its first pixel, the stride, its columns of cells, its rows of windows, the range of those
    rows to report, and the step between them. Its place is the centre of its first window in the level, and
    the level's scale.
    """
    largest = 0
    for band in range(len(bands)):
        largest = max(largest, plane_size(bands[band, 2], bands[band, 3] + tall + 2))
    channels = np.empty(PLANES * largest, np.uint8)
    scores = np.empty(largest, np.int16)
    offsets = np.empty(len(tables) * TESTS * 2, np.uint32)
    count = 0
    for band in range(len(bands)):
        columns, rows, step = bands[band, 2], bands[band, 3], bands[band, 6]
        plane = plane_size(columns, rows + tall - 1)
        fill_channels(pixels, bands[band, 0], bands[band, 1], columns, rows + tall - 1, channels, plane)
        for turn in range(len(cells)):
            for i in range(len(offsets)):
                offsets[i] = cells[turn, 0, i] * plane + cells[turn, 1, i] * columns + cells[turn, 2, i]

            # The band is swept as one long row, so narrow levels fill the vectors too.
            # Windows that would wrap around start out rejected, as do skipped rows, and rows above and below.
            origin = step * columns + 1
            for i in range(origin + (rows + step) * columns + 2 * LANES):
                scores[np.uint64(i)] = _REJECTED
            for row in range(0, rows, step):
                for column in range(1, columns - wide):
                    scores[np.uint64(origin + row * columns + column)] = 0
            _score_windows(channels, offsets, margins, tables, bounds[band], scores, origin, rows * columns)

            stop = bands[band, 5] * columns
            for i in range(bands[band, 4] * columns, stop, LANES):
                peaks = _peaks(scores, origin + i, step * columns)
                while peaks:
                    peak = i + _lowest_bit(peaks)
                    peaks &= peaks - np.uint64(1)
                    if peak < stop:
                        x = places[band, 0] + CELL * (peak % columns)
                        y = places[band, 1] + CELL * (peak // columns)
                        found[count, 0] = (x - box_width / 2) / places[band, 2]
                        found[count, 1] = (y - box_height / 2) / places[band, 2]
                        found[count, 2] = (x + box_width / 2) / places[band, 2]
                        found[count, 3] = (y + box_height / 2) / places[band, 2]
                        found[count, SCORE], found[count, ROLL] = scores[origin + peak] / UNIT, turn * QUARTER
                        count += 1
    return count


@kernel
def _lowest_bit(word: np.uint64) -> int:
    """Its place, or 64 if no bit is set."""
    return count_ones(~word & (word - np.uint64(1)))


@kernel
def _score_windows(
    channels: Bytes,
    offsets: Array,
    margins: Bytes,
    tables: Array,
    bounds: Array,
    scores: Array,
    origin: int,
    windows: int,
) -> None:
    i = 0
    while i < windows:
        score = load(scores, origin + i, LANES)
        alive = score > _REJECTED
        gap = _lowest_bit(bits(alive))
        if gap:
            i += gap
            continue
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
        i += LANES


@kernel
def _test(channels: Bytes, window: int, offsets: Array, margins: Bytes, test: int) -> Any:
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
