"""The verifier: a network that scores candidates, corrects their boxes and places keypoints."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from facesieve.arrays import Array, Bytes, Floats, Ints
from facesieve.classifiers.network import BATCH, Network, forward
from facesieve.features.crops import crop_boxes, normalise
from facesieve.kernels.compiler import kernel
from facesieve.scan.merging import MergeRule
from facesieve.scan.pyramid import Pyramid, Window
from facesieve.scan.stage import Candidates, Stage

# A network's outputs. Lengths are in heights of the candidate's box, and places are from its centre.
SCORE, CENTRE_X, CENTRE_Y, LOG_WIDTH, LOG_HEIGHT, KEYPOINTS = range(6)

_PIXELS_PER_SHARE = 64_000
_MAX_CHANGE = 2.0  # Keeps boxes finite, whatever the weights.


class Refiner(Stage):
    """A later stage that looks at a crop around each candidate, and corrects its box as it scores it.

    The new score is the crop's, plus `carry` times the score so far.
    """

    box_height: float  # Of a candidate, in the crop.
    keypoints: int
    thinning: MergeRule | None  # Applied first, so that an object is not verified many times.
    carry: float

    def check(self) -> None:
        self.require_number("box_height", 2, 256)
        self.require_number("keypoints", 0, 500, whole=True)
        self.require(isinstance(self.thinning, MergeRule | None), "thinning must be a merge rule")
        self.require_number("carry", 0, 4)

    def check_place(self, window: Window, *, first: bool) -> None:
        self.require(not first, "it cannot be the first stage")

    def outputs(self, pyramid: Pyramid, boxes: Floats) -> Floats:
        """A row for each box: its score, four corrections and the keypoints."""
        raise NotImplementedError

    def run(self, pyramid: Pyramid, candidates: Candidates | None, threshold: float) -> Candidates:
        assert candidates is not None
        if self.thinning:
            candidates = self.thinning.merge(candidates)
        boxes = candidates.boxes
        outputs = self.outputs(pyramid, boxes)
        scores = outputs[:, SCORE] + np.float32(self.carry) * candidates.scores
        passed = np.flatnonzero(scores >= threshold)
        result = Candidates(boxes[passed], scores[passed], np.empty((len(passed), self.keypoints, 2), np.float32))
        _apply_outputs(outputs[passed], result.boxes, result.keypoints)
        return result


@dataclass(frozen=True, eq=False)
class Verifier(Refiner, kind="verifier"):
    """A network, whose score is a log odds."""

    network: Network
    box_height: float
    keypoints: int = 0
    thinning: MergeRule | None = None
    carry: float = 0.0

    def check(self) -> None:
        super().check()
        self.require_part("network", Network)
        self.require(KEYPOINTS + 2 * self.keypoints <= self.network.outputs, "the network has too few outputs")

    def describe(self) -> str:
        weights = sum(layer.weights.size for layer in self.network.layers)
        return f"{self.network.width}x{self.network.height} network of {weights:,} weights"

    def outputs(self, pyramid: Pyramid, boxes: Floats) -> Floats:
        network = self.network
        outputs = np.empty((len(boxes), network.outputs), np.float32)
        source = pyramid.pixels, pyramid.layout.rasters, pyramid.layout.scales
        arguments: tuple[Any, ...] = network.width, network.height, float(self.box_height), *network.program

        def verify(start: int, stop: int) -> None:
            _run_network(*source, boxes[start:stop], outputs[start:stop], *arguments)

        pyramid.workers.share(verify, len(boxes), _PIXELS_PER_SHARE // (network.width * network.height))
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
def _apply_outputs(outputs: Floats, boxes: Floats, keypoints: Floats) -> None:
    for i in range(len(boxes)):
        height = boxes[i, 3] - boxes[i, 1]
        for axis in range(2):
            centre = (boxes[i, axis] + boxes[i, axis + 2]) / 2
            for k in range(keypoints.shape[1]):
                keypoints[i, k, axis] = centre + height * outputs[i, KEYPOINTS + 2 * k + axis]
            centre += height * min(max(outputs[i, CENTRE_X + axis], -_MAX_CHANGE), _MAX_CHANGE)
            size = height * np.exp(min(max(outputs[i, LOG_WIDTH + axis], -_MAX_CHANGE), _MAX_CHANGE))
            boxes[i, axis], boxes[i, axis + 2] = centre - size / 2, centre + size / 2


@kernel
def _run_network(
    pixels: Bytes,
    rasters: Ints,
    levels: Array,
    boxes: Floats,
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
    for start in range(0, len(boxes), BATCH):
        batch = boxes[start : start + BATCH]
        crop_boxes(pixels, rasters, levels, batch, width, height, box_height, work)
        for i in range(len(batch)):
            normalise(work, i * width * height, width * height)
        forward(steps, corners, weights, biases, scales, half, work, len(batch), results)
        for i in range(len(batch)):
            for j in range(outputs.shape[1]):
                outputs[start + i, j] = results[i, j]
