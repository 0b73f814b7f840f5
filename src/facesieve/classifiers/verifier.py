"""The verifier: a network that scores candidates, corrects their boxes and places keypoints."""

from dataclasses import dataclass, replace

import numpy as np

from facesieve.arrays import Floats, Ints
from facesieve.classifiers import outputs as output
from facesieve.features.crops import crop_candidates, crop_stretched
from facesieve.geometry import sizes
from facesieve.kernels.compiler import kernel
from facesieve.nn.executor import Workspace, forward, workspace
from facesieve.nn.graph import Program
from facesieve.nn.inputs import normalise, to_input
from facesieve.nn.network import Network
from facesieve.options import EFFORTS
from facesieve.scan.merging import MergeRule
from facesieve.scan.pyramid import Levels, Pyramid, Window
from facesieve.scan.stage import CLASS, POINTS, QUARTER, ROLL, SCORE, Candidates, Stage

_BATCH = 8  # Crops in one pass. Their maps stay in the cache, and the last layers still fill a tile.
_PIXELS_PER_TASK = 64_000
_NEGLIGIBLE_ROLL = 0.14  # Radians. Rolls this near a multiple of 90 degrees snap to it, and crop five times faster.


class Refiner(Stage):
    """A later stage that looks at a crop around each candidate, and corrects its box as it scores it.

    The new score is the crop's, plus `previous_score_weight` times the score so far. With several `classes`, a
    candidate gets the likeliest, and the crop's score becomes the log odds that it is an object of that class.
    """

    box_height: float  # The crop is scaled so that the candidate's box is this many pixels tall.
    keypoints: int
    merge_first: MergeRule | None  # Non-maximum suppression before cropping, so an object is not verified many times.
    previous_score_weight: float
    corrects_roll = False
    classes = 1
    # The limit of each correction keeps boxes finite, whatever the weights. It also limits their log aspect ratio.
    max_change = 4.0

    def check(self) -> None:
        self.require_number("box_height", 2, 256)
        self.require_number("keypoints", 0, 500, whole=True)
        self.require(isinstance(self.merge_first, MergeRule | None), "merge_first must be a merge rule")
        self.require_number("previous_score_weight", 0, 4)
        self.require_number("classes", 1, 10_000, whole=True)
        self.require_number("max_change", 0, 5)

    @property
    def class_count(self) -> int:
        return self.classes

    @property
    def output_count(self) -> int:
        return output.KEYPOINTS + 2 * self.keypoints + self.corrects_roll + self.classes * (self.classes > 1)

    def check_place(self, window: Window, *, first: bool) -> None:
        self.require(not first, "it cannot be the first stage")

    def for_any_roll(self, window: Window) -> Stage:
        merge_first = self.merge_first and self.merge_first.for_any_roll()
        return type(self)(**self.fields() | {"merge_first": merge_first})

    def outputs(self, pyramid: Pyramid, candidates: Candidates) -> Floats:
        """A row for each candidate: its score, four corrections, the keypoints, and perhaps the roll and classes."""
        raise NotImplementedError

    def run(self, pyramid: Pyramid, candidates: Candidates | None, threshold: float) -> Candidates:
        assert candidates is not None
        if self.merge_first:
            candidates = self.merge_first.merge(candidates)
        return self._refine(pyramid, candidates, threshold)

    def _refine(self, pyramid: Pyramid, candidates: Candidates, threshold: float) -> Candidates:
        passed = np.empty((len(candidates), POINTS + 2 * self.keypoints), np.float32)
        rules = (
            np.float32(self.previous_score_weight),
            np.float32(threshold),
            self.corrects_roll,
            float(self.max_change),
        )
        table, outputs = candidates.table, self.outputs(pyramid, candidates)
        if self.classes > 1:
            table, logits = table.copy(), outputs[:, self.output_count - self.classes : self.output_count]
            table[:, CLASS], outputs[:, output.SCORE] = likeliest_class(outputs[:, output.SCORE], logits)
        return Candidates(passed[: _apply_outputs(table, outputs, *rules, passed)])


@dataclass(frozen=True, eq=False)
class Verifier(Refiner, kind="verifier"):
    """A network, whose score is a log odds.

    If `score_ranges` is set, it holds a range of scores for each effort. Only candidates whose score so far is in that
    range are rescored; the rest pass through unchanged.
    The stage before must then give the same keypoints, and scores on the same scale.

    With `stretches`, a candidate's box is stretched to a square in the crop, so that any shape fits in it, and the
    network can tell how well the box fits. Each x that it gives is then in widths of the box.
    """

    network: Network
    box_height: float
    keypoints: int = 0
    merge_first: MergeRule | None = None
    previous_score_weight: float = 0.0
    corrects_roll: bool = False
    score_ranges: tuple[tuple[float, float], ...] = ()  # For each effort, the lowest and the highest score.
    effort: int = 1
    classes: int = 1
    stretches: bool = False
    max_change: float = 4.0

    def check(self) -> None:
        super().check()
        self.require_part("network", Network)
        self.require(isinstance(self.corrects_roll, bool), "corrects_roll must be true or false")
        self.require(isinstance(self.stretches, bool), "stretches must be true or false")
        self.require(self.output_count <= self.network.outputs, "the network has too few outputs")
        self.require_number("effort", 0, len(EFFORTS) - 1, whole=True)
        ranges = np.array(self.score_ranges, float).shape
        self.require(ranges in ((0,), (len(EFFORTS), 2)), "score_ranges must hold two scores for each effort")

    @property
    def input_channels(self) -> int:
        return self.network.input_channels

    def for_effort(self, effort: int) -> Stage:
        return replace(self, effort=effort) if self.score_ranges else self

    def describe(self) -> str:
        return f"{self.network.width}x{self.network.height} network of {self.network.weight_count:,} weights"

    def _refine(self, pyramid: Pyramid, candidates: Candidates, threshold: float) -> Candidates:
        if not self.score_ranges:
            return super()._refine(pyramid, candidates, threshold)
        lowest, highest = self.score_ranges[self.effort]
        is_in_range = (candidates.scores >= lowest) & (candidates.scores < highest)
        if not is_in_range.any():
            return candidates
        return Candidates.join([super()._refine(pyramid, candidates[is_in_range], threshold), candidates[~is_in_range]])

    def outputs(self, pyramid: Pyramid, candidates: Candidates) -> Floats:
        network, table = self.network, candidates.table
        outputs = np.empty((len(table), network.outputs), np.float32)

        def verify(start: int, stop: int) -> None:
            space = workspace(network.program, min(stop - start, _BATCH), network.height, network.width)
            cropping = float(self.box_height), self.stretches, network.sorts_red_and_blue
            _run_network(pyramid.levels, table[start:stop], *cropping, network.program, space, outputs[start:stop])

        pyramid.workers.divide(verify, len(table), _PIXELS_PER_TASK // (network.width * network.height))
        if self.stretches:
            widths_to_heights(outputs, candidates, self.keypoints)
        return outputs


def widths_to_heights(outputs: Floats, candidates: Candidates, keypoints: int) -> None:
    """Change the unit of each x in `outputs`, in place, from the width of the candidate's box to its height."""
    aspects = np.divide(*sizes(candidates.boxes).T)
    outputs[:, output.CENTRE_X] *= aspects
    outputs[:, output.KEYPOINTS : output.KEYPOINTS + 2 * keypoints : 2] *= aspects[:, None]
    outputs[:, output.LOG_WIDTH] += np.log(aspects)


def likeliest_class(log_odds: Floats, logits: Floats) -> tuple[Ints, Floats]:
    """Each row's likeliest class, and the log odds that there is an object and that it is of this class.

    `log_odds` are those of an object of any class, and the softmax of `logits` is the chance of each class if so.
    """
    classes, others = logits.argmax(1), logits - logits.max(1, keepdims=True)
    others[np.arange(len(classes)), classes] = -np.inf
    wrong_class = np.logaddexp.reduce(others, axis=1)  # As a log odds against the likeliest class, like the next.
    no_object = np.logaddexp(0, wrong_class) - log_odds
    return classes, -np.logaddexp(wrong_class, no_object)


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
    table: Floats,
    outputs: Floats,
    previous_score_weight: np.float32,
    threshold: np.float32,
    corrects_roll: bool,
    limit: float,
    passed: Floats,
) -> int:
    """Write the corrected candidates that reach the threshold, and return their number."""
    count, coordinates = 0, passed.shape[1] - POINTS
    for i in range(len(table)):
        score = outputs[i, output.SCORE] + previous_score_weight * table[i, SCORE]
        if score < threshold:
            continue
        height = table[i, 3] - table[i, 1]
        cosine, sine = height * np.cos(table[i, ROLL]), height * np.sin(table[i, ROLL])
        for axis in range(2):
            centre = (table[i, axis] + table[i, axis + 2]) / 2
            by_x, by_y = (sine, cosine) if axis else (cosine, -sine)
            for k in range(0, coordinates, 2):
                shift = by_x * outputs[i, output.KEYPOINTS + k] + by_y * outputs[i, output.KEYPOINTS + k + 1]
                passed[count, POINTS + k + axis] = centre + shift
            centre += by_x * _bounded(outputs[i, output.CENTRE_X], limit) + by_y * _bounded(
                outputs[i, output.CENTRE_Y], limit
            )
            size = height * np.exp(_bounded(outputs[i, output.LOG_WIDTH + axis], limit))
            passed[count, axis], passed[count, axis + 2] = centre - size / 2, centre + size / 2
        roll = table[i, ROLL]
        if corrects_roll:
            roll += _bounded(outputs[i, output.KEYPOINTS + coordinates], limit)
            square = QUARTER * np.rint(roll / QUARTER)
            roll = square if abs(roll - square) < _NEGLIGIBLE_ROLL else roll
        passed[count, SCORE], passed[count, ROLL], passed[count, CLASS] = score, roll, table[i, CLASS]
        count += 1
    return count


@kernel
def _bounded(change: float, limit: float) -> float:
    return min(max(change, -limit), limit)


@kernel
def _run_network(
    levels: Levels,
    table: Floats,
    box_height: float,
    stretches: bool,
    sorts_red_and_blue: bool,
    program: Program,
    space: Workspace,
    outputs: Floats,
) -> None:
    crop = space.maps[0]
    for start in range(0, len(table), _BATCH):
        batch = table[start : start + _BATCH]
        if stretches:
            crop_stretched(levels, batch, crop.columns, crop.rows, box_height, space.activations)
        else:
            crop_candidates(levels, batch, crop.columns, crop.rows, box_height, space.activations)
        for first in range(0, len(batch) * crop.image_size, crop.image_size):
            if crop.channels > 1:
                to_input(space.activations, first, first + crop.image_size, sorts_red_and_blue)
            normalise(space.activations, first, crop.image_size)
        forward(program, space, len(batch))
        for i in range(len(batch)):
            for j in range(outputs.shape[1]):
                outputs[start + i, j] = space.outputs[i * outputs.shape[1] + j]
