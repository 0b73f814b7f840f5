"""The three networks of `face`: their designs, and their training in floats."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import torch

from facesieve.datasets.faces import MIRROR
from facesieve.nn.inputs import COLOUR_CHANNELS
from facesieve.nn.layers import Layer
from facesieve.training.networks.augmentation import Augmentation
from facesieve.training.networks.bank import PhotoBank
from facesieve.training.networks.dense_task import DenseTask
from facesieve.training.networks.device import ON_GPU
from facesieve.training.networks.loop import Banks, Task, load_weights, train
from facesieve.training.networks.mining import Mined, MiningRules, mine
from facesieve.training.networks.module import Conv, Module, pointwise
from facesieve.training.networks.quantisation import quantise_network
from facesieve.training.networks.shards import Photo
from facesieve.training.networks.verifier_task import VerifierTask
from facesieve.training.recipes.face_views import face_views


def _level(name: str, channels: int, residual_layers: int) -> list[Conv]:
    """A layer that halves the map, and layers that each add to the one before."""
    layers = [Conv(f"{name}_0", channels, stride=2)]
    return layers + [Conv(f"{name}_{k + 1}", channels, shortcut=f"{name}_{k}") for k in range(residual_layers)]


# Down to cells of 32 pixels, and up again, so that a small face is judged with the body and the scene around it.
DENSE = (
    Conv("stem", 32, side=4, stride=4, padding=0),
    *_level("down8", 48, residual_layers=3),
    *_level("down16", 96, residual_layers=2),
    *_level("down32", 96, residual_layers=2),
    pointwise("grid32", 16, is_output=True),
    pointwise("from32", 64, source="down32_2"),
    Conv("up16", 64, source="down16_2", shortcut="from32", upsample_shortcut=True),
    pointwise("mix16", 64),
    pointwise("grid16", 16, is_output=True),
    pointwise("from16", 48, source="mix16"),
    Conv("up8", 48, source="down8_3", shortcut="from16", upsample_shortcut=True),
    pointwise("mix8", 48),
    pointwise("grid8", 16, is_output=True),
)
CROP_SIDE, CROP_BOX_HEIGHT = 48, 24
VERIFIER = (
    Conv("stem", 16, side=4, stride=2, padding=0),
    *_level("down4", 32, residual_layers=1),
    *_level("down8", 64, residual_layers=1),
    *_level("down16", 96, residual_layers=0),
    Conv("whole", 128, side=3, padding=0),
    pointwise("outputs", 16, is_output=True),
)
# A larger verifier, with a closer crop. It sees only the likely faces, and its errors differ from the first one's.
CLOSE_CROP_SIDE, CLOSE_CROP_BOX_HEIGHT = 56, 32
CLOSE_VERIFIER = (
    *VERIFIER[:-3],
    *_level("down16", 96, residual_layers=1),
    Conv("whole", 128, side=4, padding=0),
    pointwise("outputs", 16, is_output=True),
)

_AUGMENTATION = Augmentation(
    occluded=0.12,
    shaded=0.15,
    backlit=0.05,
    mounted=0.35,
    gray=0.15,
    dark=0.07,
    colour_cast=0.05,
    sorts_red_and_blue=True,
)
_DENSE_TASK = DenseTask(side=256, heights=(7.5, 190), views=face_views, augmentation=_AUGMENTATION)
_MINING = MiningRules(least_score=-2.6, least_height=13, wrong_iou=0.2, right_iou=0.4)
# Portraits have the only published landmarks.
_VERIFIER_SHARES = {"portraits": 0.33, "wider": 0.3, "fairface": 0.11, "masks": 0.09, "everyday": 0.1, "news": 0.07}

_MINED_VIEWS_PER_PHOTO = 12 if ON_GPU else 1.2  # A CPU mines again in each round, on other photos.
_QUANTISATION_PHOTOS = 3000


class Lesson(NamedTuple):
    name: str
    module: Module
    task: Task
    samples: int  # The crops to train on.
    range_samples: int  # The crops on which to measure its activations' ranges.


def lessons(seed: int) -> list[Lesson]:
    """The dense network and the two verifiers with random weights, in the order in which they must learn."""
    torch.manual_seed(seed)
    dense, verifier, close_verifier = (Module(design, COLOUR_CHANNELS) for design in (DENSE, VERIFIER, CLOSE_VERIFIER))
    DenseTask.prepare(dense)

    def candidates(bank: PhotoBank) -> Mined:
        return mine(dense, _DENSE_TASK, bank, math.ceil(_MINED_VIEWS_PER_PHOTO * len(bank.sizes)), _MINING)

    verifier_task = VerifierTask(
        side=CROP_SIDE,
        box_height=CROP_BOX_HEIGHT,
        jitter=0.055,
        mirror=MIRROR,
        object_shares=_VERIFIER_SHARES,
        least_height=_MINING.least_height,
        candidates=candidates,
        augmentation=_AUGMENTATION,
    )
    close_task = replace(
        verifier_task,
        side=CLOSE_CROP_SIDE,
        box_height=CLOSE_CROP_BOX_HEIGHT,
        jitter=0.04,
        augmentation=replace(_AUGMENTATION, shaded=0.22),
    )
    return [
        Lesson("dense", dense, _DENSE_TASK, samples=1_221_000, range_samples=512),
        Lesson("verifier", verifier, verifier_task, samples=17_900_000, range_samples=4096),
        Lesson("close-verifier", close_verifier, close_task, samples=7_200_000, range_samples=4096),
    ]


def train_networks(
    photos: Sequence[Photo], folder: Path, seed: int, length: float = 1, start_from: Path | None = None
) -> list[tuple[Layer, ...]]:
    """Train the networks whose weights `folder` lacks, and return the int8 layers of each.

    Args:
        length: How many times as long to train as the shipped model did.
        start_from: A folder of weights to go on from, in place of random ones.
    """
    all_lessons, banks = lessons(seed), Banks(photos)
    for name, module, task, samples, _ in all_lessons:
        if start_from:
            load_weights(module, start_from / f"{name}.safetensors")
        train(module, task, banks, math.ceil(samples * length), seed, folder / f"{name}.safetensors")

    torch.manual_seed(seed)
    bank = PhotoBank(photos[:: math.ceil(len(photos) / _QUANTISATION_PHOTOS)])
    frozen = []
    for _, module, task, _, range_samples in all_lessons:
        next_batch = task.batches(bank)
        frozen.append(quantise_network(module, (next_batch()[0] for _ in range(-(-range_samples // task.batch_size)))))
    return frozen
