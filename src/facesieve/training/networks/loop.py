"""The training loop: rounds of steps, with a checkpoint after each."""

import functools
import gc
import io
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import safetensors.torch
import torch

from facesieve.arrays import Array
from facesieve.files import write_file
from facesieve.progress import Advance, steps
from facesieve.training.networks.bank import BYTES_PER_PIXEL, PhotoBank, size_of
from facesieve.training.networks.device import DEVICE, ON_GPU, Tensor, fused, half_precision, replayable
from facesieve.training.networks.module import Module
from facesieve.training.networks.optimiser import Optimiser
from facesieve.training.networks.shards import Photo

_PEAK_RATE = 0.003
_WARM_UP = 0.01  # The share of the steps over which the rate rises.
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


@dataclass(frozen=True, kw_only=True)
class Schedule:
    samples: int
    rounds: int
    peak_rate: float
    seed: int

    def rates(self, batch_size: int) -> list[Array]:
        """For each round, the learning rate of each step. It rises quickly, and then falls straight to zero."""
        step_count = max(math.ceil(self.samples / batch_size), self.rounds)
        done = (np.arange(step_count) + 0.5) / step_count
        return np.array_split(self.peak_rate * np.minimum(done / _WARM_UP, 1 - done), self.rounds)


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
        rounds = math.ceil(samples / task.batch_size / _STEPS_PER_ROUND)
        with steps(f"Training {file.stem}", rounds) as advance:
            schedule = Schedule(samples=samples, rounds=rounds, peak_rate=_PEAK_RATE, seed=seed)
            run_rounds(module, task, banks, schedule, lambda text: advance(f"{file.stem}, {text}"), checkpoint)
    weights = {name: tensor.contiguous() for name, tensor in module.state_dict().items()}
    write_file(file, safetensors.torch.save(weights))
    checkpoint.unlink(missing_ok=True)


def run_rounds(
    module: Module, task: Task, banks: Banks, schedule: Schedule, advance: Advance, checkpoint: Path | None = None
) -> None:
    """Train the module in place, and call `advance` after each round."""
    optimiser, first_round = Optimiser(module), 0
    if checkpoint and checkpoint.exists():
        saved = torch.load(checkpoint, map_location=DEVICE)
        module.load_state_dict(saved["weights"])
        optimiser.restore(saved["optimiser"])
        first_round = saved["rounds"]
    stepper = None
    for number, rates in list(enumerate(schedule.rates(task.batch_size)))[first_round:]:
        torch.manual_seed(round_seed := schedule.seed * 1_000_000 + number)
        if stepper is None or not banks.is_whole:
            stepper = None
            gc.collect()  # A stepper refers to itself, and its bank must go before the next is decoded.
            stepper = _Stepper(module, task, optimiser, banks.draw(round_seed))
        losses = stepper.run(rates)
        if checkpoint:
            saved = {"weights": module.state_dict(), "optimiser": optimiser.state(), "rounds": number + 1}
            torch.save(saved, content := io.BytesIO())
            write_file(checkpoint, content.getvalue())
        advance(f"round {number + 1} of {schedule.rounds}: losses {np.round(losses, 4).tolist()}")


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

    def run(self, rates: Iterable[float]) -> list[float]:
        """Take one step at each learning rate, and return the mean losses."""
        total, count = torch.zeros((), device=DEVICE), 0
        for rate in rates:
            self._optimiser.rate.fill_(rate)
            self._step()
            total, count = total + self._losses, count + 1
        return (total / count).tolist()
