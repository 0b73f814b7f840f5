"""The three networks of `face`: their designs, and their training in floats."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch

from facesieve.datasets.faces import MIRROR
from facesieve.nn.inputs import CHANNEL_ORDER
from facesieve.training.networks.dense_task import DenseTask
from facesieve.training.networks.loop import Banks, Task, load_weights, train
from facesieve.training.networks.mining import mine
from facesieve.training.networks.module import Conv, Module, pointwise
from facesieve.training.networks.verifier_task import VerifierTask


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
SMALL_VERIFIER = (
    Conv("stem", 16, side=4, stride=2, padding=0),
    *_level("down4", 32, residual_layers=1),
    *_level("down8", 64, residual_layers=1),
    *_level("down16", 96, residual_layers=0),
    Conv("whole", 128, side=3, padding=0),
    pointwise("outputs", 16, is_output=True),
)
LARGE_VERIFIER = (
    Conv("stem", 16, side=4, stride=2, padding=0),
    *_level("down4", 48, residual_layers=1),
    *_level("down8", 96, residual_layers=1),
    *_level("down16", 128, residual_layers=1),
    Conv("whole", 192, side=4, padding=0),
    pointwise("outputs", 16, is_output=True),
)

_DENSE_TASK = DenseTask(
    object_shares={"wider": 0.7, "everyday": 0.13, "masks": 0.07, "news": 0.05, "fairface": 0.04, "portraits": 0.01},
    background_shares={"wider": 0.25, "everyday": 0.62, "scenery": 0.08, "news": 0.05},
)
# Portraits have the only published landmarks.
_VERIFIER_SHARES = {"portraits": 0.33, "wider": 0.3, "fairface": 0.11, "masks": 0.09, "everyday": 0.1, "news": 0.07}

SAMPLES = {"dense": 30_000_000, "small-verifier": 80_000_000, "large-verifier": 80_000_000}
_MINED_VIEWS_PER_PHOTO = 12


class Trained(NamedTuple):
    name: str
    module: Module
    task: Task


def networks(seed: int, length: float = 1) -> list[Trained]:
    """The dense network and the two verifiers, with random weights."""
    torch.manual_seed(seed)
    dense, small, large = (Module(design, len(CHANNEL_ORDER)) for design in (DENSE, SMALL_VERIFIER, LARGE_VERIFIER))
    DenseTask.prepare(dense)

    @functools.lru_cache(maxsize=1)
    def candidates(bank):
        return mine(dense, _DENSE_TASK, bank, round(_MINED_VIEWS_PER_PHOTO * len(bank.sizes) * min(length, 1)) + 1)

    verifier_task = functools.partial(VerifierTask, mirror=MIRROR, object_shares=_VERIFIER_SHARES, candidates=candidates)
    return [
        Trained("dense", dense, _DENSE_TASK),
        Trained("small-verifier", small, verifier_task(side=48, box_height=24, jitter=0.055)),
        Trained("large-verifier", large, verifier_task(side=64, box_height=28, jitter=0.04)),
    ]
