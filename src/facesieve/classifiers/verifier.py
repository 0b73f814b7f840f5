"""The verifier: a network that scores candidates, corrects their boxes and places keypoints."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from facesieve.arrays import Array, Bytes, Floats, Ints
from facesieve.classifiers.network import BATCH, Network, forward
from facesieve.features.crops import crop_candidates, normalise
from facesieve.kernels.compiler import kernel
from facesieve.scan.merging import MergeRule
from facesieve.scan.pyramid import Pyramid, Window
from facesieve.scan.stage import MERIT, POINTS, QUARTER, ROLL, Candidates, Stage

# A network's outputs. Lengths are in heights of the candidate's box, and places are from its centre, in the crop.
# A correction of the roll, in clockwise radians, may follow the keypoints.
SCORE, CENTRE_X, CENTRE_Y, LOG_WIDTH, LOG_HEIGHT, KEYPOINTS = range(6)

_PIXELS_PER_SHARE = 64_000
_NEGLIGIBLE_ROLL = 0.14  # Radians. A crop along the axes takes a fifth of the time.
_MAX_CHANGE = 2.0  # Keeps boxes finite, whatever the weights.


class Refiner(Stage):
    """A later stage that looks at a crop around each candidate, and corrects its box as it scores it.

    The new score is the crop's, plus `carry` times the score so far.
    """

    box_height: float  # Of a candidate, in the crop.
    keypoints: int
    thinning: MergeRule | None  # Applied first, so that an object is not verified many times.
    carry: float
    corrects_roll = False

    def check(self) -> None:
        self.require_number("box_height", 2, 256)
        self.require_number("keypoints", 0, 500, whole=True)
        self.require(isinstance(self.thinning, MergeRule | None), "thinning must be a merge rule")
        self.require_number("carry", 0, 4)

    def check_place(self, window: Window, *, first: bool) -> None:
        self.require(not first, "it cannot be the first stage")

    def for_all_quarters(self, window: Window) -> Stage:
        thinning = self.thinning and self.thinning.for_all_quarters()
        return type(self)(**self.fields() | {"thinning": thinning})

    def outputs(self, pyramid: Pyramid, candidates: Candidates) -> Floats:
        """A row for each candidate: its score, four corrections, the keypoints and perhaps the roll."""
        raise NotImplementedError

    def run(self, pyramid: Pyramid, candidates: Candidates | None, threshold: float) -> Candidates:
        assert candidates is not None
        if self.thinning:
            candidates = self.thinning.merge(candidates)
        passed = np.empty((len(candidates), POINTS + 2 * self.keypoints), np.float32)
        rules = np.float32(self.carry), np.float32(threshold), self.corrects_roll
        return Candidates(passed[: _apply_outputs(candidates.table, self.outputs(pyramid, candidates), *rules, passed)])


@dataclass(frozen=True, eq=False)
class Verifier(Refiner, kind="verifier"):
    """A network, whose score is a log odds."""

    network: Network
    box_height: float
    keypoints: int = 0
    thinning: MergeRule | None = None
    carry: float = 0.0
    corrects_roll: bool = False

    def check(self) -> None:
        super().check()
        self.require_part("network", Network)
        self.require(isinstance(self.corrects_roll, bool), "corrects_roll must be true or false")
        needed = KEYPOINTS + 2 * self.keypoints + self.corrects_roll
        self.require(needed <= self.network.outputs, "the network has too few outputs")

    def describe(self) -> str:
        weights = sum(layer.weights.size for layer in self.network.layers)
        return f"{self.network.width}x{self.network.height} network of {weights:,} weights"

    def outputs(self, pyramid: Pyramid, candidates: Candidates) -> Floats:
        network, table = self.network, candidates.table
        outputs = np.empty((len(table), network.outputs), np.float32)
        source = pyramid.pixels, pyramid.layout.rasters, pyramid.layout.scales
        arguments: tuple[Any, ...] = network.width, network.height, float(self.box_height), *network.program

        def verify(start: int, stop: int) -> None:
            _run_network(*source, table[start:stop], outputs[start:stop], *arguments)

        pyramid.workers.share(verify, len(table), _PIXELS_PER_SHARE // (network.width * network.height))
        return outputs


def encode_targets(candidates: Floats, boxes: Floats, keypoints: Floats) -> Floats:
    """The outputs, (n, 5 + 2k) with a zero score, that turn `candidates` into `boxes` and `keypoints`."""
    centres = (candidates[:, :2] + candidates[:, 2:]) / 2
    heights = candidates[:, 3:] - candidates[:, 1:2]
    shifts = ((boxes[:, :2] + boxes[:, 2:]) / 2 - centres) / heights
    log_sizes = np.log((boxes[:, 2:] - boxes[:, :2]) / heights)
    points = ((keypoints - centres[:, None]) / heights[:, None]).reshape(len(boxes), 2 * keypoints.shape[1])
    return np.hstack([np.zeros_like(heights), shifts, log_sizes, points])


@kernel
def _apply_outputs(
    table: Floats, outputs: Floats, carry: np.float32, threshold: np.float32, turns: bool, passed: Floats
) -> int:
    """Write the corrected candidates that reach the threshold, and return their number."""
    count, coordinates = 0, passed.shape[1] - POINTS
    for i in range(len(table)):
        score = outputs[i, SCORE] + carry * table[i, MERIT]
        if score < threshold:
            continue
        height = table[i, 3] - table[i, 1]
        cosine, sine = height * np.cos(table[i, ROLL]), height * np.sin(table[i, ROLL])
        for axis in range(2):
            centre = (table[i, axis] + table[i, axis + 2]) / 2
            by_x, by_y = (sine, cosine) if axis else (cosine, -sine)
            for k in range(0, coordinates, 2):
                shift = by_x * outputs[i, KEYPOINTS + k] + by_y * outputs[i, KEYPOINTS + k + 1]
                passed[count, POINTS + k + axis] = centre + shift
            centre += by_x * _bounded(outputs[i, CENTRE_X]) + by_y * _bounded(outputs[i, CENTRE_Y])
            size = height * np.exp(_bounded(outputs[i, LOG_WIDTH + axis]))
            passed[count, axis], passed[count, axis + 2] = centre - size / 2, centre + size / 2
        roll = table[i, ROLL]
        if turns:
            roll += _bounded(outputs[i, KEYPOINTS + coordinates])
            square = QUARTER * np.rint(roll / QUARTER)
            roll = square if abs(roll - square) < _NEGLIGIBLE_ROLL else roll
        passed[count, MERIT], passed[count, ROLL] = score, roll
        count += 1
    return count


@kernel
def _bounded(change: float) -> float:
    return min(max(change, -_MAX_CHANGE), _MAX_CHANGE)


@kernel
def _run_network(
    pixels: Bytes,
    rasters: Ints,
    levels: Array,
    table: Floats,
    outputs: Floats,
    width: int,
    height: int,
    box_height: float,
    steps: Ints,
    corners: Ints,
    weights: Array,
    biases: Array,
    scales: Floats,
    half: int,
) -> None:
    work = np.empty(2 * half, np.uint8)
    results = np.empty((BATCH, outputs.shape[1]), np.float32)
    for start in range(0, len(table), BATCH):
        batch = table[start : start + BATCH]
        crop_candidates(pixels, rasters, levels, batch, width, height, box_height, work)
        for i in range(len(batch)):
            normalise(work, i * width * height, width * height)
        forward(steps, corners, weights, biases, scales, half, work, len(batch), results)
        for i in range(len(batch)):
            for j in range(outputs.shape[1]):
                outputs[start + i, j] = results[i, j]
