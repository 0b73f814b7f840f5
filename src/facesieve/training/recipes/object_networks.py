"""A dense network and a verifier for objects of any shape and class, trained from the weights of `face`."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch

from facesieve.classifiers import outputs as output
from facesieve.classifiers.dense import Dense
from facesieve.classifiers.verifier import Verifier
from facesieve.kernels.tile import BLOCK_CHANNELS
from facesieve.loading import load
from facesieve.nn.inputs import COLOUR_CHANNELS
from facesieve.nn.layers import Layer
from facesieve.progress import Advance
from facesieve.training.networks import loop
from facesieve.training.networks.augmentation import Augmentation
from facesieve.training.networks.dense_task import DenseTask
from facesieve.training.networks.dequantisation import design_of, load_hidden_layers
from facesieve.training.networks.mining import MiningRules, mine
from facesieve.training.networks.module import Conv, Module, pointwise
from facesieve.training.networks.quantisation import quantise_network
from facesieve.training.networks.shards import Photo
from facesieve.training.networks.stretched_task import StretchedTask
from facesieve.training.recipes.object_views import ObjectViews, object_weights

CROP_SIDE, CROP_BOX_SIDE = 64, 44
_VIEW_SIDE = 160
_TRAINED_SIDES = 18, 120  # Of a square object, in pixels of the dense network's input. A wide object is less tall.
_MINED_VIEWS_PER_CROP = 0.02
_RANGE_BATCHES = 8

_AUGMENTATION = Augmentation(occluded=0.15, shaded=0.1)
_MINING = MiningRules(least_score=-3.5, least_height=4, wrong_iou=0.5, right_iou=0.5)


@dataclass(frozen=True, kw_only=True)
class Objects:
    """What the networks need to know about the objects in advance."""

    classes: int
    keypoints: int
    height_per_side: float  # The usual height of an object, over the side of a square of its area.
    mirror: tuple[int, ...] | None  # See `StretchedTask`.


class Layers(NamedTuple):
    dense: tuple[Layer, ...]
    verifier: tuple[Layer, ...]


class ObjectNetworks:
    """The two networks in floats. Each call of `train` goes on from the one before."""

    def __init__(self, objects: Objects, seed: int) -> None:
        start = _layers_of_face()
        self._start: Layers | None = start
        self._objects = objects
        least, most = (side * objects.height_per_side for side in _TRAINED_SIDES)
        self._dense_task = DenseTask(
            side=_VIEW_SIDE,
            heights=(0.7 * least, 1.1 * most),
            views=ObjectViews(heights=(least, most), mirror=objects.mirror is not None),
            augmentation=_AUGMENTATION,
            classes=objects.classes,
        )
        # The output layers are new, since they depend on the classes. So is the layer that takes in a whole crop.
        dense_outputs = _in_blocks(output.SINE + 1 + objects.classes)
        dense = [replace(conv, channels=dense_outputs) if conv.is_output else conv for conv in design_of(start.dense)]
        verifier_outputs = _in_blocks(output.KEYPOINTS + 2 * objects.keypoints + objects.classes)
        head = Conv("crop", 128, side=4, padding=0), pointwise("outputs", verifier_outputs, is_output=True)
        torch.manual_seed(seed)
        self._dense = Module(dense, COLOUR_CHANNELS)
        self._verifier = Module([*design_of(start.verifier[:-2]), *head], COLOUR_CHANNELS)
        DenseTask.prepare(self._dense)

    def train(self, photos: Sequence[Photo], dense: loop.Schedule, verifier: loop.Schedule, advance: Advance) -> Layers:
        banks, start, self._start = loop.Banks(photos), self._start, None
        mined_views = int(_MINED_VIEWS_PER_CROP * verifier.samples) + 1
        verifier_task = StretchedTask(
            side=CROP_SIDE,
            box_side=CROP_BOX_SIDE,
            keypoints=self._objects.keypoints,
            classes=self._objects.classes,
            mirror=self._objects.mirror,
            object_weights=object_weights,
            candidates=functools.lru_cache(int(banks.is_whole))(
                lambda bank: mine(self._dense, self._dense_task, bank, mined_views, _MINING)
            ),
            augmentation=_AUGMENTATION,
        )

        def tune(
            name: str, module: Module, task: loop.Task, schedule: loop.Schedule, earlier: Sequence[Layer] | None
        ) -> tuple[Layer, ...]:
            if earlier:
                load_hidden_layers(module, earlier, task.batches(banks.draw(0))()[0])
            loop.run_rounds(module, task, banks, schedule, lambda text: advance(f"{name}, {text}"))
            next_batch = task.batches(banks.draw(0))
            return quantise_network(module, (next_batch()[0] for _ in range(_RANGE_BATCHES)))

        return Layers(
            tune("dense network", self._dense, self._dense_task, dense, start.dense if start else None),
            tune("verifier", self._verifier, verifier_task, verifier, start.verifier if start else None),
        )


def _layers_of_face() -> Layers:
    dense, _, close_verifier = load("face").stages[:3]
    assert isinstance(dense, Dense)
    assert isinstance(close_verifier, Verifier)
    return Layers(dense.network.layers, close_verifier.network.layers)


def _in_blocks(channels: int) -> int:
    """The int8 kernels take whole blocks of channels."""
    return -(-channels // BLOCK_CHANNELS) * BLOCK_CHANNELS
