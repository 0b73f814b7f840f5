"""Training a cell network on the objects, and on the candidates that it gets wrong."""

import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, softmax
from threadpoolctl import threadpool_limits

from facesieve.arrays import Array, Bytes, Floats, Ints
from facesieve.classifiers.cell_network import CellNetwork
from facesieve.classifiers.outputs import CENTRE_X, KEYPOINTS, SCORE
from facesieve.datasets.example import Example
from facesieve.features.cells import CELL_CHANNELS, CELL_SIDE, describe_cells
from facesieve.features.crops import footprints_of
from facesieve.geometry import centres, from_centres, sizes, with_aspect
from facesieve.progress import Advance
from facesieve.scan.pyramid import Pyramid, Window
from facesieve.scan.stage import QUARTER, Candidates
from facesieve.training.data.degradation import Degradation, degrade
from facesieve.training.data.sampling import Samples, by_image
from facesieve.training.data.targets import NO_OBJECT, Overlaps, box_targets, jittered, turned_extents
from facesieve.training.patches import Patches, PatchFormat, cut_footprints
from facesieve.training.recipes.planning import Symmetry
from facesieve.training.stages.backpropagation import Convolution, TrainableNetwork

_CELLS = 12  # Along each side of a square object's crop.
# Many classes are likely to differ in small details, so they get a finer crop if the objects have the pixels for it.
_FINE_CELLS, _FINE_CLASSES, _FINE_SIDE = 16, 4, 48
# The crop's sides, in those of the box. Context tells a whole object from a part, at the cost of detail.
_CONTEXT, _LESS_CONTEXT = 1.55, 1.3
_CHANNELS = 64, 64, 128

ROUNDS, LATER_ROUNDS = 6, 2

_CROPS_PER_OBJECT, _MIN_CROPS, _MAX_CROPS = 100, 2500, 20_000  # In a round.
# If the score is still off by this much in the second round, the later rounds are longer: up to twice as long, and up
# to this many cells in all their crops.
_HARD_ERROR, _MAX_CELLS_IF_HARD = 0.09, 6_000_000
_BATCH, _BATCHES_PER_CHUNK = 128, 32
_RATE, _WARM_UP = 0.008, 0.05
_OBJECT_FRACTION = 0.5  # Of the crops, those that are cut around an object. The others are candidates.
_MINED_PER_CROP = 0.3  # The candidates to score after a round, for each crop that it trained on.
_UNSCORED_WEIGHT, _LEAST_WEIGHT, _MOST_WEIGHT = 0.03, 0.005, 0.5  # Of a candidate. Some of the hardest are mislabelled.
_OFFSET_UNIT = 0.2  # Box sides in one unit of a raw output.
_BOX_LOSS, _KEYPOINT_LOSS, _CLASS_LOSS = 0.7, 1.0, 1.0
_ROLL, _TURNABLE_ROLL = 0.12, 0.3  # Deviations in radians, for a square box.
_COARSE_FRACTION, _COARSEST = 0.2, 0.3  # Crops that are cut with less detail, as those of small objects will be.
_DEGRADATION = Degradation(light=0.6, blur=0.15, occlusion=0.15, noise=0.2, colour=0.7)
_HALVINGS = Window(8, 8, 8, 8, is_scanned=False)


@dataclass(frozen=True)
class _Crops:
    """Training crops, with what the network should answer. The fields are parallel arrays."""

    luma: Bytes
    chroma: Bytes | None
    aspects: Array
    scores: Array  # From 0 to 1; NaN where unknown.
    classes: Ints  # Or NO_OBJECT.
    corrections: Array  # Of the box and the keypoints; NaN where unknown.

    def batch(self, index: int) -> "_Crops":
        part = slice(index * _BATCH, (index + 1) * _BATCH)
        chroma = None if self.chroma is None else self.chroma[:, part]
        answers = self.scores[part], self.classes[part], self.corrections[part]
        return _Crops(self.luma[part], chroma, self.aspects[part], *answers)


@dataclass(frozen=True)
class _Data:
    examples: Sequence[Example]
    objects: Samples
    pyramids: dict[int, Pyramid]


class CellNetworkLearner:
    """Trains a `CellNetwork`. `fit` may be called again with other data, and goes on from the weights that it has."""

    def __init__(
        self,
        objects: Samples,
        symmetry: Symmetry,
        aspects: Sequence[float],
        *,
        is_colour: bool,
        are_crops: bool,
        seed: int,
    ) -> None:
        """`aspects` are those of the candidates' boxes."""
        self._symmetry, self._aspects, self._is_colour = symmetry, np.array(aspects), is_colour
        self._classes, self._keypoints = len(symmetry.may_mirror), objects.keypoints.shape[1]
        self._rng = np.random.default_rng(seed)
        usual_side = np.median(sizes(objects.boxes).prod(1)) ** 0.5
        # The crop is longer along the objects' longer side, though by less than they are.
        elongation = np.median(np.divide(*sizes(objects.boxes).T)).clip(1 / 8, 8) ** 0.35
        is_fine = self._classes >= _FINE_CLASSES and usual_side >= _FINE_SIDE
        cells = _FINE_CELLS if is_fine else _CELLS
        self._rows, self._columns = (2 * round(cells / 2 * factor) for factor in (1 / elongation, elongation))
        height, width = CELL_SIDE * self._rows, CELL_SIDE * self._columns
        self._box_size = np.array([width, height]) / (_LESS_CONTEXT if is_fine or are_crops else _CONTEXT)
        self._format = PatchFormat(width, height, float(self._box_size.prod() ** 0.5))
        outputs = KEYPOINTS + 2 * self._keypoints + self._classes * (self._classes > 1)
        layers = (
            Convolution((2, 2), stride=2, channels=_CHANNELS[0]),
            Convolution((3, 3), stride=1, channels=_CHANNELS[1]),
            Convolution((self._rows // 2 - 2, self._columns // 2 - 2), stride=1, channels=_CHANNELS[2]),
            Convolution((1, 1), stride=1, channels=outputs),
        )
        self._network = TrainableNetwork(layers, CELL_CHANNELS, self._rng)
        crops = int(np.clip(_CROPS_PER_OBJECT * len(objects), _MIN_CROPS, _MAX_CROPS))
        self._batches = crops // _BATCH
        self._batches_if_hard = min(2 * crops, _MAX_CELLS_IF_HARD // cells**2) // _BATCH
        self._standardisation: tuple[Floats, Floats] | None = None  # The mean of each channel, and its gain.

    def fit(self, examples: Sequence[Example], objects: Samples, candidates: Samples, advance: Advance) -> CellNetwork:
        """Train for `ROUNDS` at the first call and `LATER_ROUNDS` at another, while the learning rate falls to zero."""
        used = np.union1d(objects.images, candidates.images).tolist()
        pyramids = {i: Pyramid(np.asarray(examples[i].image), _HALVINGS, 8, is_colour=self._is_colour) for i in used}
        data = _Data(examples, objects, pyramids)
        candidates = candidates[Overlaps.of(candidates, objects, examples).is_known]
        candidates = replace(candidates, weights=np.full(len(candidates), _UNSCORED_WEIGHT))
        is_first_call = self._standardisation is None
        rounds, rate = (ROUNDS, _RATE) if is_first_call else (LATER_ROUNDS, _RATE / 2)
        for index in range(rounds):
            if index or not is_first_call:
                candidates = self._mine(data, candidates, int(_MINED_PER_CROP * _BATCH * self._batches))
            done = np.linspace(index, index + 1, self._batches + 1)[1:] / rounds
            error = self._train_round(data, candidates, rate * np.minimum(done / _WARM_UP, 1.02 - done))
            advance(f"network, round {index + 1} of {rounds}: the score is off by {error:.3f}")
            if is_first_call and index == 1 and error > _HARD_ERROR:
                self._batches = self._batches_if_hard
        return self._frozen()

    def _train_round(self, data: _Data, candidates: Samples, rates: Array) -> float:
        """Learn from one batch at each rate. Returns the mean error of the scores."""
        chunks, errors = np.array_split(rates, -(-len(rates) // _BATCHES_PER_CHUNK)), []
        # One thread cuts the next crops while another learns from these. More would only wait for each other.
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(1) as cutter:
            coming = cutter.submit(self._cut, data, candidates, len(chunks[0]) * _BATCH)
            for index, chunk in enumerate(chunks):
                ready = coming.result()
                if index + 1 < len(chunks):
                    coming = cutter.submit(self._cut, data, candidates, len(chunks[index + 1]) * _BATCH)
                errors += [self._learn(ready.batch(batch), rate) for batch, rate in enumerate(chunk.tolist())]
        return float(np.mean(errors))

    def _mine(self, data: _Data, candidates: Samples, count: int) -> Samples:
        """Weigh about `count` candidates by the network's error on them, and add the boxes that it corrects them to."""
        # Whole images are taken, because each call has an overhead.
        images, counts = np.unique(candidates.images, return_counts=True)
        order = self._rng.permutation(len(images))
        chosen = images[order[: np.searchsorted(np.cumsum(counts[order]), 3 * count) + 1]]
        indices = np.flatnonzero(np.isin(candidates.images, chosen))
        keys = np.log(candidates.weights[indices]) + self._rng.gumbel(size=len(indices))
        indices = indices[np.argsort(-keys, kind="stable")[: 2 * count // 3]]
        weights = candidates.weights.copy()
        weights[indices], corrected = self._errors(data, candidates[indices])
        corrected = corrected[np.argsort(-corrected.weights, kind="stable")[: count // 3]]
        corrected = replace(corrected, weights=self._errors(data, corrected)[0])
        return Samples.join([replace(candidates, weights=weights), corrected])

    def _errors(self, data: _Data, boxes: Samples) -> tuple[Array, Samples]:
        """The sampling weight of each box; and the corrected boxes, with the network's confidence as their weights."""
        stage, table = self._frozen(), np.empty((len(boxes), 5))
        for image, members in by_image(boxes.images):
            found = stage.run(data.pyramids[image], Candidates.of(boxes.boxes[members], 0), -np.inf)
            table[members] = np.column_stack([found.boxes, expit(found.scores)])
        overlaps = Overlaps.of(boxes, data.objects, data.examples)
        weights = np.abs(table[:, 4] - overlaps.target_scores).clip(_LEAST_WEIGHT, _MOST_WEIGHT) * overlaps.is_known
        return weights + 1e-9, Samples.upright(boxes.images, table[:, :4], table[:, 4])

    def _cut(self, data: _Data, candidates: Samples, count: int) -> _Crops:
        rng = self._rng

        # 1. Draw boxes: loose and tight ones around the objects, and candidates. Find the object in each.
        around = data.objects.draw(int(_OBJECT_FRACTION * count) if len(candidates) else count, rng)
        log_aspects = np.log(np.divide(*sizes(around.boxes).T))[:, None]
        nearest = self._aspects[np.abs(log_aspects - np.log(self._aspects)).argmin(1), None]
        as_candidates = np.where(rng.random((len(around), 1)) < 0.3, with_aspect(around.boxes, nearest), around.boxes)
        drawn = candidates.draw(count - len(around), rng)
        strengths = np.r_[rng.uniform(0.1, 1.1, len(around)), np.full(len(drawn), 0.2)]
        boxes = jittered(np.concatenate([as_candidates, drawn.boxes]), strengths, rng)
        views = Samples.upright(np.r_[around.images, drawn.images], boxes, np.ones(count))[rng.permutation(count)]
        overlaps = Overlaps.of(views, data.objects, data.examples)
        has_object, objects = overlaps.objects != NO_OBJECT, data.objects[overlaps.objects]

        # 2. Rotate and mirror them, where that does not change the answer.
        is_clear = overlaps.ious < 0.05
        is_mirrored = (rng.random(count) < 0.5) & (is_clear | (has_object & self._symmetry.may_mirror[objects.classes]))
        may_turn = np.where(is_clear, rng.random(count) < 0.2, has_object & self._symmetry.may_turn[objects.classes])
        quarters = may_turn * rng.integers(4, size=count)
        extents = turned_extents(sizes(views.boxes), quarters * QUARTER)
        deviations = np.where(may_turn, _TURNABLE_ROLL, _ROLL)
        tilts = deviations * rng.standard_normal(count).clip(-2.5, 2.5) * (extents.min(1) / extents.max(1)) ** 0.7
        views = replace(views, boxes=from_centres(centres(views.boxes), extents), rolls=quarters * QUARTER + tilts)
        corrections = box_targets(views, is_mirrored, objects, self._symmetry.mirrored_order)

        # 3. Cut and degrade the crops.
        steps = extents / self._box_size * np.where(is_mirrored[:, None], (-1, 1), 1)
        footprints = footprints_of(centres(views.boxes), steps, views.rolls)
        detail = 1 / footprints["scale"]
        # The levels are an octave apart here, so a crop from the level that detection would take would alias.
        footprints["scale"] *= np.where(rng.random(count) < _COARSE_FRACTION, rng.uniform(_COARSEST, 0.6, count), 0.7)
        luma, chroma = cut_footprints(
            data.pyramids.__getitem__, views.images, footprints, self._format, is_colour=self._is_colour
        )
        degrade(Patches(luma, views.boxes, views.keypoints, detail, chroma), self._format, _DEGRADATION, luma, rng)
        return _Crops(
            luma,
            chroma,
            aspects=extents[:, 0] / extents[:, 1],
            scores=np.where(overlaps.is_known, overlaps.target_scores, np.nan),
            classes=np.where(has_object, objects.classes, NO_OBJECT),
            corrections=np.where(has_object[:, None], corrections / _OFFSET_UNIT, np.nan),
        )

    def _learn(self, crops: _Crops, rate: float) -> float:
        """One step on a batch. Returns the mean error of its scores."""
        cells = describe_cells(crops.luma, crops.chroma, crops.aspects)
        if self._standardisation is None:
            mean, deviation = cells.mean((0, 1, 2), np.float64), cells.std((0, 1, 2), np.float64)
            self._standardisation = mean.astype(np.float32), (1 / (deviation + 0.1)).astype(np.float32)
        rows = cells.reshape(len(cells), -1)  # NumPy is far quicker on long rows.
        rows -= np.tile(self._standardisation[0], self._rows * self._columns)
        rows *= np.tile(self._standardisation[1], self._rows * self._columns)
        gradient = functools.partial(loss_gradient, crops.scores, crops.corrections, crops.classes)
        outputs = self._network.step(cells, gradient, rate)
        return float(np.nanmean(np.abs(expit(outputs[:, SCORE]) - crops.scores)))

    def _frozen(self) -> CellNetwork:
        """The network for detection, with the standardisation and the outputs' units folded into its weights."""
        assert self._standardisation
        (first, *hidden, last), (mean, gain) = self._network.frozen(), self._standardisation
        weights = first.weights * gain[:, None]
        first = replace(first, weights=weights, biases=first.biases - (mean @ weights).sum((0, 1)))
        units = np.ones_like(last.biases)
        units[CENTRE_X : KEYPOINTS + 2 * self._keypoints] = _OFFSET_UNIT
        last = replace(last, weights=last.weights * units, biases=last.biases * units)
        return CellNetwork(
            layers=(first, *hidden, last),
            rows=self._rows,
            columns=self._columns,
            box_width=float(self._box_size[0]),
            box_height=float(self._box_size[1]),
            is_colour=self._is_colour,
            keypoints=self._keypoints,
            classes=self._classes,
        )


def loss_gradient(scores: Array, corrections: Array, classes: Ints, outputs: Floats) -> Floats:
    """The gradient of the mean loss: cross-entropies for the score and the class, and Huber's loss for the rest."""
    gradient, first_class = np.zeros_like(outputs), CENTRE_X + corrections.shape[1]
    gradient[:, SCORE] = np.nan_to_num(expit(outputs[:, SCORE]) - scores)
    gradient[:, CENTRE_X:first_class] = np.nan_to_num((outputs[:, CENTRE_X:first_class] - corrections) / 0.25).clip(
        -1, 1
    )
    gradient[:, CENTRE_X:KEYPOINTS] *= _BOX_LOSS / 2
    gradient[:, KEYPOINTS:first_class] *= 2 * _KEYPOINT_LOSS / max(first_class - KEYPOINTS, 1)
    if first_class < outputs.shape[1]:
        rows = np.flatnonzero(classes != NO_OBJECT)
        chances = softmax(outputs[rows, first_class:], axis=1)
        chances[np.arange(len(rows)), classes[rows]] -= 1
        gradient[rows, first_class:] = _CLASS_LOSS * chances
    gradient /= len(outputs)
    return gradient
