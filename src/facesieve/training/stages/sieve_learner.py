"""Real AdaBoost over the sieve's lookup tables (Schapire and Singer 1999)."""

from dataclasses import dataclass, field

import numpy as np

from facesieve.arrays import Array, Bytes, Ints
from facesieve.classifiers.sieve import GROUP, TESTS, UNIT, Sieve, window_cells
from facesieve.features.channels import CELL, CHANNELS, PLANES, patch_channels
from facesieve.kernels.compiler import kernel
from facesieve.kernels.simd import LANES, bits, count_ones, load, saturating_add
from facesieve.scan.pyramid import Pyramid, Window
from facesieve.scan.stage import Candidates
from facesieve.training.data.sampling import draw_by_weight, random_windows
from facesieve.training.patches import Patches, PatchFormat

_CELL_A, _CELL_B, _MARGIN = range(3)  # The columns of a table of tests. A cell is an index into the flat channels.
_MARGINS = np.array([0, 0, 1, 2, 3, 5, 8, 12, 18, 26, 40])
_COLOUR_MARGINS = np.array([55, 75])
_CAPPED_FRACTION = 0.3  # This fraction of the objects, the hardest, has its weight capped, since some labels are wrong.
_EXIT_LOSS = 0.03  # The fraction of passing windows that an early exit may reject. Each object has several.


@dataclass
class SieveLearner:
    """Trains a `Sieve`. `sizes` has its number of weak learners after each round of bootstrapping."""

    window: Window
    sizes: tuple[int, ...]
    context: int = 0
    trials: int = 1000  # Comparisons tried at a time.
    sample_size: int = 49_152  # The patches of each class that they are tried on. It must be a multiple of 64.
    smoothing: float = 2e-4  # Added to both classes' weights in each table entry. More of it reduces overfitting.
    mines_all_windows: bool = False  # Mine among all windows, and not only those that score like objects.
    is_colour: bool = False
    sieve: Sieve | None = field(default=None, init=False)
    lenient_threshold: float = field(default=0.0, init=False)  # A threshold that nearly all objects pass.

    def __post_init__(self) -> None:
        rows, columns = window_cells(self.window, self.context)
        self.patch_format = PatchFormat(CELL * (columns + 4), CELL * (rows + 4), self.window.box_height)
        self._margins = np.r_[_MARGINS, _COLOUR_MARGINS] if self.is_colour else _MARGINS
        self._shape = PLANES if self.is_colour else CHANNELS, rows, columns
        self._tests = np.empty((0, TESTS, 3), np.int64)
        self._tables = np.empty((0, 1 << TESTS), np.int8)

    def hard_negatives(self, pyramid: Pyramid, rng: np.random.Generator) -> Candidates:
        if self.sieve is None:
            return random_windows(pyramid, 0.01, rng)
        if (
            self.mines_all_windows or self.lenient_threshold > 0
        ):  # Once the classes are well separated, too little background would pass the threshold.
            return self.sieve.without_exits().run(pyramid, None, -1e6)
        return self.sieve.run(pyramid, None, self.lenient_threshold)

    def fit(self, objects: Patches, background: Patches, progress: tuple[int, int], rng: np.random.Generator) -> str:
        rows = [patch_channels(p.pixels, p.chroma).reshape(len(p.pixels), -1) for p in (objects, background)]
        columns = [_transpose(cells, np.arange(len(cells))) for cells in rows]
        trace = [table[_codes(columns[0], tests)] for tests, table in zip(self._tests, self._tables, strict=True)]
        object_scores = sum((step / UNIT for step in trace), np.zeros(len(rows[0])))
        # Mining already drew the background in proportion to its boosting weight, so all of it starts with equal
        # weight.
        background_scores = np.zeros(len(rows[1]))
        while len(self._tables) < self.sizes[progress[0]]:
            # 1. Weigh the patches, and choose the next learner's tests on a sample drawn by those weights.
            capped = 1 / (1 + np.exp(object_scores - np.quantile(object_scores, _CAPPED_FRACTION)))
            weights = [w / w.sum() for w in (capped, np.exp(background_scores))]
            phase = rng.random()
            drawn = [draw_by_weight(w, self.sample_size, phase) for w in weights]
            tests = self._search(_transpose(rows[0], drawn[0]), _transpose(rows[1], drawn[1]), rng)

            # 2. Each entry of its table is half the log ratio of the two classes' weights with that code.
            codes = [_codes(cells, tests) for cells in columns]
            masses = [np.bincount(c, w, 1 << TESTS) + self.smoothing for c, w in zip(codes, weights, strict=True)]
            table = np.rint((UNIT / 2 * np.log(masses[0] / masses[1])).clip(-127, 127)).astype(np.int8)
            trace.append(table[codes[0]])
            object_scores += trace[-1] / UNIT
            background_scores += table[codes[1]] / UNIT
            self._tests, self._tables = (np.vstack([self._tests, tests[None]]), np.vstack([self._tables, table]))
        self.lenient_threshold = float(np.quantile(object_scores, 0.02))
        self.sieve = self._freeze(np.array(trace).reshape(-1, GROUP, len(rows[0])).sum(1).cumsum(0) / UNIT)
        return (
            f"{len(self._tables)} tables, {len(rows[1]):,} negatives, 98% of objects above {self.lenient_threshold:.2f}"
        )

    def _search(self, objects: Bytes, background: Bytes, rng: np.random.Generator) -> Ints:
        """Choose four tests, each the best found given the other three. Random trials are refined by small changes."""
        tests = self._random_tests(TESTS, rng)
        for step in range(2 * TESTS):
            slot = step % TESTS
            others = np.delete(tests[: min(step + 1, TESTS)], slot, axis=0)
            groups = [_members(cells, others) for cells in (objects, background)]
            trials = self._random_tests(self.trials, rng)
            for _ in range(3):
                trials[0] = tests[slot]
                counts = [_split_counts(c, g, trials) for c, g in zip((objects, background), groups, strict=True)]
                best = np.argsort(np.sqrt((counts[0] + 0.5) * (counts[1] + 0.5)).sum(1), kind="stable")[:8]
                tests[slot] = trials[best[0]]
                trials = self._nudge(np.repeat(trials[best], self.trials // 32 + 1, axis=0), rng)
        return tests

    def _random_tests(self, count: int, rng: np.random.Generator) -> Ints:
        a, b = rng.integers(self._shape, size=(2, count, 3))
        near = (a + rng.integers(-2, 3, (count, 3))).clip(0, np.subtract(self._shape, 1))
        b = np.where(rng.random((count, 1)) < 0.6, near, b)
        # Gray is compared with gray, and an edge with an edge of any direction.
        b[:, 0] = np.where((a[:, 0] < 2) | (rng.random(count) < 0.4), a[:, 0], rng.integers(2, CHANNELS, count))
        if self.is_colour:  # Chroma is compared with chroma, or with the neutral plane.
            b[:, 0] = np.where(a[:, 0] < CHANNELS, b[:, 0], rng.integers(CHANNELS, PLANES, count))
        return self._pack(a, b, rng.choice(self._margins, count))

    def _nudge(self, tests: Ints, rng: np.random.Generator) -> Ints:
        cells = np.stack(np.unravel_index(tests[:, [_CELL_A, _CELL_B]].T, self._shape), axis=-1)
        moves = rng.choice([-1, 0, 1], cells.shape, p=[0.13, 0.74, 0.13])
        a, b = (cells + moves).clip(0, np.subtract(self._shape, 1))
        return self._pack(
            a, b, np.where(rng.random(len(a)) < 0.5, tests[:, _MARGIN], rng.choice(self._margins, len(a)))
        )

    def _pack(self, a: Ints, b: Ints, margins: Ints) -> Ints:
        return np.column_stack([*(np.ravel_multi_index(tuple(c.T), self._shape) for c in (a, b)), margins])

    def _freeze(self, running: Array) -> Sieve:
        """Make the sieve. `running` is each object's score after each group, from which the early exits are set.

        The exit scores are measured at two thresholds, and are a straight line through those.
        """
        thresholds = np.quantile(running[-1], [0.02, 0.15])
        low, high = (np.quantile(running[:, running[-1] >= t], _EXIT_LOSS, axis=1) for t in thresholds)
        exit_slopes = (high - low) / max(np.ptp(thresholds), 1e-6)
        exit_offsets = low - exit_slopes * thresholds[0]
        exit_offsets[-1], exit_slopes[-1] = 0, 1
        return Sieve(
            cells=np.stack(np.unravel_index(self._tests[..., [_CELL_A, _CELL_B]], self._shape), axis=-1).astype(
                np.uint8
            ),
            margins=self._tests[..., _MARGIN].astype(np.uint8),
            tables=self._tables,
            exit_offsets=exit_offsets.astype(np.float32),
            exit_slopes=exit_slopes.astype(np.float32),
            context=self.context,
            is_colour=self.is_colour,
        )


@kernel
def _transpose(rows: Bytes, chosen: Ints) -> Bytes:
    """`rows[chosen].T` as a contiguous array, so that a vector holds the same cell of many patches."""
    out = np.empty((rows.shape[1], len(chosen)), np.uint8)
    for start in range(0, len(chosen), LANES):
        block = chosen[start : start + LANES]
        for cell in range(rows.shape[1]):
            line = out[cell, start:]
            for i in range(len(block)):
                line[i] = rows[np.uint64(block[i]), cell]
    return out


@kernel
def _codes(cells: Bytes, tests: Ints) -> Bytes:
    """The table index of each patch: bit i is the result of test i. `cells` is (cells, patches)."""
    codes = np.zeros(cells.shape[1], np.uint8)
    for bit in range(len(tests)):
        a, b, margin = cells[tests[bit, _CELL_A]], cells[tests[bit, _CELL_B]], tests[bit, _MARGIN]
        for i in range(len(codes)):
            codes[i] |= (np.int64(a[i]) > b[i] + margin) << bit
    return codes


def _members(cells: Bytes, tests: Ints) -> Array:
    """For each code of `tests`, a bit set of the patches that have it, as (codes, patches / 64)."""
    matches = _codes(cells, tests) == np.arange(1 << len(tests))[:, None]
    return np.packbits(matches, axis=1, bitorder="little").view(np.uint64)


@kernel
def _split_counts(cells: Bytes, groups: Array, trials: Ints) -> Ints:
    """How many patches of each group pass and fail each trial, (trials, 2 * groups)."""
    counts = np.empty((len(trials), 2 * len(groups)), np.int64)
    passed = np.empty(groups.shape[1], np.uint64)
    for trial in range(len(trials)):
        a, b, margin = cells[trials[trial, _CELL_A]], cells[trials[trial, _CELL_B]], trials[trial, _MARGIN]
        for word in range(len(passed)):
            raised = saturating_add(load(b, word * LANES, LANES), margin)
            passed[word] = bits(load(a, word * LANES, LANES) > raised)
        for group in range(len(groups)):
            yes = no = 0
            for word in range(len(passed)):
                yes += count_ones(groups[group, word] & passed[word])
                no += count_ones(groups[group, word] & ~passed[word])
            counts[trial, 2 * group], counts[trial, 2 * group + 1] = yes, no
    return counts
