"""The sieve: a fast first stage that rejects most of an image.

It is a boosted sum of weak learners. A cell is a small block of pixels, with one value in each feature channel (see
`features.channels`). Each learner compares four pairs of cells, and uses the four results as a 4-bit index into its
table of scores. The kernels score 64 neighbouring windows at once.
"""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from facesieve.arrays import Array, Bytes, Floats, Record
from facesieve.features.channels import (
    CELL,
    CHANNELS,
    PLANES,
    QUARTER_TURN,
    Planes,
    fill_channels,
    fill_colour_channels,
    luma_size,
    plane_size,
)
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
from facesieve.nn.inputs import COLOUR_CHANNELS
from facesieve.scan.pyramid import MARGIN, Layout, Pyramid, Window
from facesieve.scan.stage import CLASS, POINTS, QUARTER, ROLL, SCORE, X0, X1, Y0, Y1, Candidates, Stage

TESTS = 4
"""The comparisons in one weak learner. Their results are the bits of an index into its table."""

GROUP = 8
"""The weak learners in a group. A window can be rejected after each group."""

UNIT = 32
"""The tables hold fixed-point scores: a window's score is the sum of its table entries divided by this."""

# How many cells a window may extend past a level's edge. The channels' filters need the rest of the level's padding.
_MAX_OVERHANG = MARGIN // CELL - 3
_BAND_CELLS = 64_000  # Few enough that a band's channels stay in the L2 cache.
_MIN_BAND_ROWS = 48
_MOST_WINDOWS_FOR_EVERY_ROW = (
    3_000  # A level with no more windows than this is scanned row by row, whatever `row_step` is.
)
_REJECTED = -32_768  # The score of a rejected window: the lowest int16.

# A band is a run of rows of windows in one level. It is the unit of work of a thread.
_BAND = np.dtype(
    [
        ("address", np.int64),  # Of its top left pixel in the pyramid.
        ("stride", np.int64),  # Bytes from one row of pixels to the next.
        ("columns", np.int64),  # Of cells.
        ("rows", np.int64),  # Rows of windows, including the extra rows that belong to a neighbouring band.
        ("own_start", np.int64),  # The range of rows whose maxima this band reports.
        ("own_stop", np.int64),
        ("row_step", np.int64),
        ("x", np.float64),  # The centre of its first window, in pixels of the level.
        ("y", np.float64),
        ("scale", np.float64),  # Of the level.
    ]
)


class _Learners(NamedTuple):
    """The weak learners of a sieve, laid out for the kernels."""

    cells: Bytes  # (turns, 3, learners * 4 * 2): the channels, the rows and the columns of the compared cells
    margins: Bytes  # Each is repeated four times, for `load_quad`.
    tables: Array


class _ScanPlan(NamedTuple):
    """Everything that a scan needs except the pixels."""

    bands: Array  # Of `_BAND`.
    exit_scores: Array  # (bands, groups) int16: the running score that a window needs after each group
    learners: _Learners
    window_rows: int  # In cells.
    window_columns: int
    box_width: float  # In pixels of a level.
    box_height: float
    is_colour: bool


@dataclass(frozen=True, eq=False)
class Sieve(Stage, kind="sieve"):
    """A first stage that scores the windows of each level, and returns the local maxima.

    Each test of a learner is `cell a > cell b + margin`, where the sum saturates at 255. A window is rejected early if
    its running score after group g is under `exit_offsets[g] + exit_slopes[g] * threshold`.

    A level with fewer than `few_windows` windows gives few candidates, so it can afford a lower threshold. There the
    threshold falls by `threshold_drop` for each halving of the number of windows.
    """

    cells: Bytes  # (learners, 4, 2, 3): the channel, row and column of cells a and b
    margins: Bytes  # (learners, 4)
    tables: Array  # (learners, 16) int8
    exit_offsets: Floats  # (learners / 8,)
    exit_slopes: Floats  # (learners / 8,)
    threshold_drop: float = 0.0
    context: int = 0  # The cells that it sees outside the detector's window, on each side.
    row_step: int = 1  # Cells from one row of windows to the next, in levels that have many.
    turns: int = 1  # With 4, each window is also scored sideways and upside down.
    few_windows: int = 20_000
    is_colour: bool = False

    def check(self) -> None:
        self.require_array("cells", np.uint8, (None, TESTS, 2, 3))
        learners = len(self.cells)
        self.require(learners % GROUP == 0, f"the learners must come in groups of {GROUP}")
        self.require(isinstance(self.is_colour, bool), "is_colour must be true or false")
        channels = PLANES if self.is_colour else CHANNELS
        self.require(self.cells[..., 0].max() < channels, "cells name a channel that does not exist")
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

    @property
    def input_channels(self) -> int:
        return COLOUR_CHANNELS if self.is_colour else 1

    def check_place(self, window: Window, *, first: bool) -> None:
        self.require(first, "it can only be the first stage")
        self.require(window.is_scanned, "its window must be a scanned one")
        inside = self.cells[..., 1:] < window_cells(window, self.context)
        self.require(inside.all(), "cells lie outside the window")
        self.require(self.turns == 1 or window.width == window.height, "only a square window can be turned")

    def describe(self) -> str:
        return f"sieve of {len(self.tables)} tables"

    def for_any_roll(self, window: Window) -> Stage | None:
        return replace(self, turns=4) if window.width == window.height else None

    def without_exits(self) -> "Sieve":
        """The same sieve without early rejection, so that every learner scores every window."""
        is_last = np.arange(len(self.exit_offsets)) == len(self.exit_offsets) - 1
        return replace(self, exit_offsets=np.float32(-1e6) * ~is_last, exit_slopes=is_last.astype(np.float32))

    def turned_cells(self, side: int) -> Bytes:
        """`cells` for each clockwise quarter turn of a window of `side` cells."""
        turned = [self.cells]
        for _ in range(1, self.turns):
            channels, rows, columns = np.moveaxis(turned[-1], -1, 0)
            turned.append(np.stack([QUARTER_TURN[channels], columns, side - 1 - rows], axis=-1))
        return np.array(turned)

    def run(self, pyramid: Pyramid, candidates: Candidates | None, threshold: float) -> Candidates:
        plan, capacities = _plan_scan(self, pyramid.layout, threshold)

        def scan(start: int, stop: int) -> Floats:
            found = np.empty((sum(capacities[start:stop]), POINTS), np.float32)
            return found[: _scan(pyramid.pixels, plan, start, stop, found)]

        return Candidates(np.concatenate(pyramid.workers.divide(scan, len(capacities))))


def window_cells(window: Window, context: int) -> tuple[int, int]:
    """The rows and columns of cells that a sieve sees."""
    return -(-window.height // CELL) + 2 * context, -(-window.width // CELL) + 2 * context


@functools.lru_cache(maxsize=64)
def _plan_scan(sieve: Sieve, layout: Layout, threshold: float) -> tuple[_ScanPlan, list[int]]:
    """Cut the scanned levels into bands. Also return the largest number of candidates that each band can give."""
    window_rows, window_columns = window_cells(layout.window, sieve.context)
    overhang_y, overhang_x = (min(_MAX_OVERHANG, side * 5 // 12) for side in (window_rows, window_columns))
    bands, thresholds, capacities = [], [], []
    for level in layout.scanned:
        offset, stride, width, height = layout.rasters[level].tolist()
        windows_across = -(-width // CELL) + 2 * overhang_x - window_columns + 1
        windows_down = -(-height // CELL) + 2 * overhang_y - window_rows + 1
        if windows_across < 1 or windows_down < 1:
            continue
        windows, columns = windows_across * windows_down, windows_across + window_columns + 1
        band_count = math.ceil(windows_down / max(_BAND_CELLS // columns, _MIN_BAND_ROWS))
        step = sieve.row_step if windows > _MOST_WINDOWS_FOR_EVERY_ROW else 1
        edges = [windows_down * index // band_count // step * step for index in range(band_count)]
        for start, stop in zip(edges, [*edges[1:], windows_down], strict=True):
            # One more row on either side is needed to tell which windows at the band's edge are maxima.
            first, last = max(start - step, 0), min(stop + 1, windows_down)
            left, top = CELL * (-overhang_x - 1), CELL * (first - overhang_y)
            band: Record = np.zeros((), _BAND)
            band["address"], band["stride"] = offset + top * stride + left * sieve.input_channels, stride
            band["columns"], band["rows"], band["row_step"] = columns, last - first, step
            band["own_start"], band["own_stop"] = start - first, stop - first
            band["x"], band["y"] = left + CELL * window_columns / 2, top + CELL * window_rows / 2
            band["scale"] = layout.scales[level]
            bands.append(band.item())
            thresholds.append(threshold - sieve.threshold_drop * max(math.log2(sieve.few_windows / windows), 0))
            # Two local maxima are never neighbours, so at most one window in four is a maximum.
            capacities.append(sieve.turns * ((stop - start + 1) // 2) * ((windows_across + 1) // 2))
    exit_scores = np.ceil(UNIT * (sieve.exit_offsets + np.outer(thresholds, sieve.exit_slopes)))
    cells = sieve.turned_cells(window_columns).reshape(sieve.turns, -1, 3).transpose(0, 2, 1).copy()
    plan = _ScanPlan(
        bands=np.array(bands, _BAND),
        exit_scores=exit_scores.clip(_REJECTED + 1, -_REJECTED - 1).astype(np.int16),
        learners=_Learners(cells, np.repeat(sieve.margins, 4), sieve.tables),
        window_rows=window_rows,
        window_columns=window_columns,
        box_width=float(layout.window.box_width),
        box_height=float(layout.window.box_height),
        is_colour=sieve.is_colour,
    )
    return plan, capacities


@kernel
def _scan(pixels: Bytes, plan: _ScanPlan, start: int, stop: int, found: Floats) -> int:
    """Write the local maxima of bands `start` to `stop` into `found`, and return their number."""
    largest = largest_luma = 0
    for band in plan.bands[start:stop]:
        largest = max(largest, plane_size(band.columns, band.rows + plan.window_rows + 2))
        largest_luma = max(largest_luma, luma_size(band.columns, band.rows + plan.window_rows))
    luma = np.empty(largest_luma if plan.is_colour else 0, np.uint8)
    channels, scores = np.empty(PLANES * largest, np.uint8), np.empty(largest, np.int16)
    cells = plan.learners.cells
    offsets = np.empty(cells.shape[2], np.uint32)
    count = 0
    for index in range(start, stop):
        band = plan.bands[index]
        columns, rows, step = band.columns, band.rows, band.row_step

        # 1. Compute the band's channels.
        cell_rows = rows + plan.window_rows - 1
        plane = plane_size(columns, cell_rows)
        planes = Planes(channels, plane, cell_rows, columns)
        if plan.is_colour:
            fill_colour_channels(pixels, band.address, band.stride, planes, luma)
        else:
            fill_channels(pixels, band.address, band.stride, planes)
        for turn in range(len(cells)):
            # 2. Find where each compared cell lies in the channels, from the window's first cell.
            cell_channel, cell_row, cell_column = cells[turn, 0], cells[turn, 1], cells[turn, 2]
            for i in range(len(offsets)):
                offsets[i] = cell_channel[i] * plane + cell_row[i] * columns + cell_column[i]

            # 3. Score the windows. The band is treated as one long row, so that narrow levels fill the vectors too.
            # Windows that would wrap around start out rejected, as do skipped rows and the rows above and below.
            origin = step * columns + 1
            for i in range(origin + (rows + step) * columns + 2 * LANES):
                scores[np.uint64(i)] = _REJECTED
            for row in range(0, rows, step):
                for column in range(1, columns - plan.window_columns):
                    scores[np.uint64(origin + row * columns + column)] = 0
            _score_windows(channels, offsets, plan.learners, plan.exit_scores[index], scores[origin:], rows * columns)

            # 4. Report the local maxima.
            own_stop = band.own_stop * columns
            for i in range(band.own_start * columns, own_stop, LANES):
                peaks = _peaks(scores, origin + i, step * columns)
                while peaks:
                    peak = i + _lowest_bit(peaks)
                    peaks &= peaks - np.uint64(1)
                    if peak < own_stop:
                        x, y = band.x + CELL * (peak % columns), band.y + CELL * (peak // columns)
                        found[count, X0] = (x - plan.box_width / 2) / band.scale
                        found[count, Y0] = (y - plan.box_height / 2) / band.scale
                        found[count, X1] = (x + plan.box_width / 2) / band.scale
                        found[count, Y1] = (y + plan.box_height / 2) / band.scale
                        found[count, SCORE], found[count, ROLL] = scores[origin + peak] / UNIT, turn * QUARTER
                        found[count, CLASS] = 0
                        count += 1
    return count


@kernel
def _lowest_bit(word: np.uint64) -> int:
    """The index of the lowest set bit, or 64 if there is none."""
    return count_ones(~word & (word - np.uint64(1)))


@kernel
def _score_windows(
    channels: Bytes, offsets: Array, learners: _Learners, exit_scores: Array, scores: Array, windows: int
) -> None:
    """Replace the score of each window that is not yet rejected. A vector of windows stops once all are rejected."""
    margins, tables = learners.margins, learners.tables
    i = 0
    while i < windows:
        score = load(scores, i, LANES)
        alive = score > _REJECTED
        gap = _lowest_bit(bits(alive))
        if gap:
            i += gap
            continue
        zeros = load(channels, i, LANES) & 0
        for group in range(len(exit_scores)):
            for learner in range(GROUP * group, GROUP * group + GROUP):
                code = where(_test(channels, i, offsets, margins, TESTS * learner), zeros + 1, zeros)
                code = where(_test(channels, i, offsets, margins, TESTS * learner + 1), code + 2, code)
                code = where(_test(channels, i, offsets, margins, TESTS * learner + 2), code + 4, code)
                code = where(_test(channels, i, offsets, margins, TESTS * learner + 3), code + 8, code)
                at = learner << TESTS
                score = score + convert(shuffle(load_blocks(tables, at, at, at, at), code), np.int16)
            alive = alive & (score >= exit_scores[group])
            if not bits(alive):
                break
        store(scores, i, where(alive, score, _REJECTED))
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
