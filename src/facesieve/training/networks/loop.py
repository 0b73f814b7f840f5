"""The training loop: rounds of steps, with a checkpoint after each."""

import functools
import gc
import io
import math
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
import safetensors.torch
import torch

from facesieve.files import write_file
from facesieve.progress import steps
from facesieve.training.networks.bank import BYTES_PER_PIXEL, PhotoBank, size_of
from facesieve.training.networks.device import DEVICE, ON_GPU, Tensor, fused, half_precision, replayable
from facesieve.training.networks.module import Module
from facesieve.training.networks.optimiser import Optimiser
from facesieve.training.networks.shards import Photo

_PEAK_RATE = 0.003
_WARM_UP = 0.01  # The share of the steps over which the rate rises. It then falls straight to zero.
_STEPS_PER_ROUND = 10_000 if ON_GPU else 3_000
_CPU_BANK_BYTES = 5e9


class Task(Protocol):
    """What a network is to learn."""

    @property
    def batch_size(self) -> int: ...

    def batches(self, bank: PhotoBank) -> Callable[[], tuple[Tensor, tuple[Tensor, ...]]]:
        """A function that draws a batch of inputs and targets."""

    def losses(self, outputs: list[Tensor], targets: tuple[Tensor, ...]) -> Tensor:
        """A vector, whose sum is minimised."""


class Banks:
    """A `PhotoBank` for each round: all the photos if they fit the device's memory, or else a new random subset."""

    def __init__(self, photos: Sequence[Photo]) -> None:
        self._photos = photos
        self._bytes = np.array([math.prod(size_of(photo)) for photo in photos]) * BYTES_PER_PIXEL
        self._room = 0.65 * torch.cuda.get_device_properties(DEVICE).total_memory if ON_GPU else _CPU_BANK_BYTES
        self.is_whole = self._bytes.sum() <= self._room

    def draw(self, seed: int) -> PhotoBank:
        if self.is_whole:
            return self._whole
        order = np.random.default_rng(seed).permutation(len(self._photos))
        return PhotoBank([self._photos[index] for index in order[self._bytes[order].cumsum() <= self._room]])

    @functools.cached_property
    def _whole(self) -> PhotoBank:
        return PhotoBank(self._photos)


def load_weights(module: Module, file: Path) -> None:
    module.load_state_dict(safetensors.torch.load_file(file))


def train(module: Module, task: Task, banks: Banks, samples: int, seed: int, file: Path) -> None:
    """Train on `samples` crops and save the weights in `file`. A checkpoint beside it lets a stopped run go on."""
    if file.exists():
        load_weights(module, file)
        return
    checkpoint = file.with_suffix(".checkpoint")
    if samples:
        _run_rounds(module, task, banks, math.ceil(samples / task.batch_size), seed, checkpoint)
    weights = {name: tensor.contiguous() for name, tensor in module.state_dict().items()}
    write_file(file, safetensors.torch.save(weights))
    checkpoint.unlink(missing_ok=True)


def _run_rounds(module: Module, task: Task, banks: Banks, step_count: int, seed: int, checkpoint: Path) -> None:
    optimiser, first_round, name = Optimiser(module), 0, checkpoint.stem
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location=DEVICE)
        module.load_state_dict(saved["weights"])
        optimiser.restore(saved["optimiser"])
        first_round = saved["rounds"]
    rounds = np.array_split((np.arange(step_count) + 0.5) / step_count, math.ceil(step_count / _STEPS_PER_ROUND))
    stepper = None
    with steps(f"Training {name}", len(rounds) - first_round) as advance:
        for number in range(first_round, len(rounds)):
            torch.manual_seed(round_seed := seed * 1_000_000 + number)
            if stepper is None or not banks.is_whole:
                stepper = None
                gc.collect()  # A stepper refers to itself, and its bank must go before the next is decoded.
                stepper = _Stepper(module, task, optimiser, banks.draw(round_seed))
            losses = stepper.run(rounds[number])
            saved = {"weights": module.state_dict(), "optimiser": optimiser.state(), "rounds": number + 1}
            torch.save(saved, content := io.BytesIO())
            write_file(checkpoint, content.getvalue())
            advance(f"{name}, round {number + 1} of {len(rounds)}: losses {np.round(losses, 4).tolist()}")


class _Stepper:
    """Takes training steps on one bank."""

    def __init__(self, module: Module, task: Task, optimiser: Optimiser, bank: PhotoBank) -> None:
        self._optimiser, self._losses = optimiser, torch.zeros(0)
        self._next_batch = task.batches(bank)  # Held, since a CUDA graph does not keep its tensors alive.
        forward, losses_of = fused(module.train()), fused(task.losses)

        def step() -> None:
            with torch.no_grad():
                inputs, targets = self._next_batch()
            with half_precision():
                outputs = forward(inputs)
            losses = losses_of(outputs, targets)
            losses.sum().backward()
            optimiser.step()
            self._losses = losses.detach()

        self._step = replayable(step)

    def run(self, progress: Iterable[float]) -> list[float]:
        """Take one step for each value in `progress`, and return the mean losses.

        Each value is the fraction of the whole training that is done, and sets that step's learning rate.
        """
        total, count = torch.zeros((), device=DEVICE), 0
        for done in progress:
            self._optimiser.rate.fill_(_PEAK_RATE * min(done / _WARM_UP, 1 - done))
            self._step()
            total, count = total + self._losses, count + 1
        return (total / count).tolist()
