"""The `network` recipe: the dense network and the verifier of `face`, fine-tuned on a user's objects."""

import functools
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from facesieve.classifiers import outputs as output
from facesieve.classifiers.dense import Dense
from facesieve.classifiers.verifier import Verifier
from facesieve.detector import Detector
from facesieve.errors import needing_extra
from facesieve.geometry import sizes
from facesieve.kernels.tile import BLOCK_CHANNELS
from facesieve.kernels.workers import available_cores
from facesieve.loading import load
from facesieve.nn.inputs import COLOUR_CHANNELS
from facesieve.nn.layers import Layer
from facesieve.nn.network import GridNetwork, Network
from facesieve.progress import Advance, steps
from facesieve.scan.merging import OverlapMerge
from facesieve.scan.pyramid import Window
from facesieve.training.recipes.planning import plan
from facesieve.training.task import Task

with needing_extra("network"):
    import torch

    from facesieve.training.networks import loop
    from facesieve.training.networks.augmentation import Augmentation
    from facesieve.training.networks.dense_task import DenseTask
    from facesieve.training.networks.dequantisation import design_of, load_hidden_layers
    from facesieve.training.networks.mining import MiningRules, mine
    from facesieve.training.networks.module import Conv, Module, pointwise
    from facesieve.training.networks.quantisation import quantise_network
    from facesieve.training.networks.shards import Photo
    from facesieve.training.networks.verifier_task import VerifierTask
    from facesieve.training.recipes.object_views import EVERY_PHOTO, ObjectViews, as_photo

# Sides of a square object, in pixels of the dense network's input. A wide object is less tall.
_SMALLEST_SIDES = 16, 20, 25  # What `min_size` becomes, for each effort.
_TRAINED_SIDES = 18, 120
_SEARCHED_SIDES = 24, 130  # At each scale but the first.
_LARGEST_SIDE, _SCALE_STEP = 90, 2.5
_VIEW_SIDE = 160
_CROP_SIDE, _CROP_BOX_SIDE = 64, 46

_VIEWS_PER_OBJECT, _LEAST_VIEWS, _MOST_VIEWS = 300, 8_000, 48_000
_CROPS_PER_VIEW = 2.5
_MINED_VIEWS_PER_VIEW = 0.06
_SECOND_LEG = 0.2  # With the held-out images, training goes on for this fraction of its length, at half the rate.
_PEAK_RATE = 0.003
_DENSE_ROUNDS, _VERIFIER_ROUNDS = 15, 5  # In proportion to their time, so that the progress bar is steady.
_RANGE_BATCHES = 8

_AUGMENTATION = Augmentation(occluded=0.15, shaded=0.1)
_MINING = MiningRules(least_score=-3.5, least_height=4, wrong_iou=0.35, right_iou=0.45)


def fine_tune(task: Task) -> Generator[Detector, None, None]:
    photos, tuner = _photos(task), _Tuner(task)
    length = 1 + _SECOND_LEG * bool(task.held_out.any())
    with steps("training", round(length * (_DENSE_ROUNDS + _VERIFIER_ROUNDS))) as advance:
        seen = [photo for photo, is_held_out in zip(photos, task.held_out, strict=True) if not is_held_out]
        yield tuner.train(seen, 1, _PEAK_RATE, advance)
        yield tuner.train(photos, _SECOND_LEG, _PEAK_RATE / 2, advance)


def _photos(task: Task) -> list[Photo]:
    def photo(index: int) -> Photo:
        return as_photo(task.examples[index], task.objects[task.objects.images == index])

    with ThreadPoolExecutor(available_cores()) as pool:
        return list(pool.map(photo, range(len(task.examples))))


class _Tuner:
    """The two networks in floats. Each call of `train` goes on from the one before."""

    def __init__(self, task: Task) -> None:
        self._task, self._is_started = task, False
        widths, heights = sizes(task.objects.boxes).T
        self._height_per_side = float(np.median(heights / widths).clip(1 / 6, 1.5) ** 0.5)
        least, most = self._heights(_TRAINED_SIDES)
        mirror = _mirror(task)
        self._dense_task = DenseTask(
            side=_VIEW_SIDE,
            heights=(0.7 * least, 1.1 * most),
            views=ObjectViews(heights=(least, most), mirror=mirror is not None),
            augmentation=_AUGMENTATION,
        )
        self._mirror, self._keypoints = mirror, task.objects.keypoints.shape[1]

        dense, verifier = load("face").stages[:2]
        assert isinstance(dense, Dense)
        assert isinstance(verifier, Verifier)
        self._dense_trunk, self._verifier_trunk = dense.network.layers, verifier.network.layers[:-2]
        # The verifier's last two layers are new: its crop is larger than a face's, and it has an output for each class.
        blocks = -(-(output.KEYPOINTS + 2 * self._keypoints + len(task.labels)) // BLOCK_CHANNELS)
        head = Conv("whole", 128, side=4, padding=0), pointwise("outputs", blocks * BLOCK_CHANNELS, is_output=True)
        torch.manual_seed(task.seed)
        self._dense = Module(design_of(self._dense_trunk), COLOUR_CHANNELS)
        self._verifier = Module([*design_of(self._verifier_trunk), *head], COLOUR_CHANNELS)
        DenseTask.prepare(self._dense)

    def train(self, photos: Sequence[Photo], length: float, peak_rate: float, advance: Advance) -> Detector:
        views = int(length * np.clip(_VIEWS_PER_OBJECT * len(self._task.objects), _LEAST_VIEWS, _MOST_VIEWS))
        banks, mined_views = loop.Banks(photos), int(_MINED_VIEWS_PER_VIEW * views)
        verifier_task = VerifierTask(
            side=_CROP_SIDE,
            box_height=_CROP_BOX_SIDE,
            jitter=0.05,
            keypoints=self._keypoints,
            mirror=self._mirror,
            object_shares=EVERY_PHOTO,
            least_height=0,
            candidates=functools.lru_cache(1)(
                lambda bank: mine(self._dense, self._dense_task, bank, mined_views, _MINING)
            ),
            augmentation=_AUGMENTATION,
            corrects_roll=False,
            classes=len(self._task.labels),
            crops_squares=True,
            batch_size=64,
        )

        def tune(
            name: str, module: Module, trunk: Sequence[Layer], task: loop.Task, samples: int, rounds: int
        ) -> tuple[Layer, ...]:
            if not self._is_started:
                load_hidden_layers(module, trunk, task.batches(banks.draw(0))()[0])
            schedule = loop.Schedule(
                samples=samples, rounds=round(length * rounds), peak_rate=peak_rate, seed=self._task.seed
            )
            loop.run_rounds(module, task, banks, schedule, lambda text: advance(f"{name}, {text}"))
            next_batch = task.batches(banks.draw(0))
            return quantise_network(module, (next_batch()[0] for _ in range(_RANGE_BATCHES)))

        crops = int(_CROPS_PER_VIEW * views)
        with torch.compiler.set_stance("force_eager"):  # Compiling needs a C++ compiler, which few users have.
            dense = tune("dense network", self._dense, self._dense_trunk, self._dense_task, views, _DENSE_ROUNDS)
            verifier = tune("verifier", self._verifier, self._verifier_trunk, verifier_task, crops, _VERIFIER_ROUNDS)
        self._is_started = True
        return self._assemble(dense, verifier)

    def _assemble(self, dense: tuple[Layer, ...], verifier: tuple[Layer, ...]) -> Detector:
        least, most = self._heights(_SEARCHED_SIDES)
        first = Dense(
            GridNetwork(tuple(map(_without_roll, dense)), sorts_red_and_blue=False),
            smallest_heights=self._heights(_SMALLEST_SIDES),
            largest_height=_LARGEST_SIDE * self._height_per_side,
            scale_step=_SCALE_STEP,
            height_range=(least, most),
            margin=16,
        )
        second = Verifier(
            Network(_CROP_SIDE, _CROP_SIDE, verifier, sorts_red_and_blue=False),
            box_height=_CROP_BOX_SIDE,
            keypoints=self._keypoints,
            merge_first=OverlapMerge(0.6, blend_iou=0.6),
            previous_score_weight=2,
            classes=len(self._task.labels),
            crops_squares=True,
        )
        return Detector(
            window=Window(
                _CROP_SIDE, _CROP_SIDE, box_width=24, box_height=32 * self._height_per_side, is_scanned=False
            ),
            stages=(first, second),
            merge=OverlapMerge(0.5, blend_iou=0.5),
            stage_thresholds=np.array([[-1.5, -20], [-2, -20], [-2.5, -20]], np.float32),
            confidence_slope=0.5,
            min_size=self._task.min_size,
            labels=self._task.labels,
            input="rgb",
        )

    def _heights(self, sides: Sequence[float]) -> tuple[float, ...]:
        return tuple(side * self._height_per_side for side in sides)


def _mirror(task: Task) -> tuple[int, ...] | None:
    """As in `Jitter`. A view holds objects of any class, so it is mirrored only if every class may be."""
    rng = np.random.default_rng(task.seed)
    classes = [task.objects[task.objects.classes == index] for index in range(len(task.labels))]
    orders = [plan(task.examples, objects, task.min_size, task.mirror, rng).jitter.mirror for objects in classes]
    return None if None in orders else orders[0]


def _without_roll(layer: Layer) -> Layer:
    """Make an output layer say that every object is upright: the labels had no rolls to learn from."""
    if not layer.is_output:
        return layer
    weights, biases = layer.weights.copy(), layer.biases.copy()
    weights[[output.COSINE, output.SINE]], biases[[output.COSINE, output.SINE]] = 0, (1, 0)
    return replace(layer, weights=weights, biases=biases)
