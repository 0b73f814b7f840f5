"""The bootstrapping loop: find the background that a stage gets wrong, train on it, and repeat."""

import contextlib
import logging
import pickle
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np

from facesieve.datasets.example import Example
from facesieve.errors import DataError
from facesieve.files import write_file
from facesieve.progress import Advance, steps
from facesieve.scan.pyramid import Pyramid, Window
from facesieve.scan.stage import Candidates
from facesieve.training.data.degradation import Degradation, degrade
from facesieve.training.data.sampling import Pyramids, Samples, mine
from facesieve.training.patches import Jitter, Patches, PatchFormat, cut_patches

log = logging.getLogger("facesieve.training")


class Learner(Protocol):
    """Trains one stage. It must be picklable, for checkpoints."""

    patch_format: PatchFormat

    def hard_negatives(self, pyramid: Pyramid, rng: np.random.Generator) -> Candidates:
        """Candidates that may be worth learning from as background. The caller removes those that show an object.

        Each is drawn in proportion to exp(score).
        """

    def fit(self, objects: Patches, background: Patches, progress: tuple[int, int], rng: np.random.Generator) -> str:
        """Learn from one round's patches, and return a line for the log. `progress` is (round index, rounds)."""


@dataclass(frozen=True)
class Augmentation:
    jitter: Jitter = field(default_factory=Jitter)
    degradation: Degradation = field(default_factory=Degradation)


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """How many patches each round of bootstrapping brings, and how they are augmented."""

    rounds: int
    objects: int  # Patches of objects in a round.
    background: int  # Patches of background in a round.
    # For learners that keep their patches: rounds after the first bring this much background, and no objects.
    later_background: int = 0
    object_augmentation: Augmentation = field(default_factory=Augmentation)
    background_augmentation: Augmentation = field(default_factory=Augmentation)
    turned_fraction: float = 0.0  # Of the images, those that are mined sideways or upside down, for more background.


@dataclass(frozen=True)
class TrainingSet:
    """The data and settings that all stages of one detector are trained with."""

    examples: Sequence[Example]
    objects: Samples
    window: Window
    min_size: float  # The smallest box height at which to mine background.
    seed: int = 0
    checkpoints: Path | None = None  # A folder for pickles. Use one that only you can write to.
    mined_fraction: float = 1.0  # The fraction of the images that each round mines.
    advance: Advance | None = None  # Called after each round, if the caller shows the progress itself.
    is_colour: bool = False


SomeLearner = TypeVar("SomeLearner", bound=Learner)


def bootstrap(name: str, learner: SomeLearner, schedule: Schedule, training_set: TrainingSet) -> SomeLearner:
    """Train `learner` and return it. If there is a checkpoint of the same run, resume from it."""
    if schedule.objects and not len(training_set.objects):
        raise DataError("the data set has no boxes to learn from")
    checkpoint = _checkpoint_path(name, learner, schedule, training_set)
    done = 0
    if checkpoint and checkpoint.exists():
        done, learner = pickle.loads(checkpoint.read_bytes())
    with (
        contextlib.nullcontext(training_set.advance)
        if training_set.advance
        else steps(name, schedule.rounds - done) as advance
    ):
        for index in range(done, schedule.rounds):
            rng = np.random.default_rng([training_set.seed, zlib.crc32(name.encode()), index])
            objects, background = _sample(learner, schedule, training_set, index, rng)
            if not len(background.pixels) and not index:
                raise DataError(
                    "there is no background to learn from: add fully labelled images, or some without objects"
                )
            if not len(background.pixels):
                log.info("%s: the negatives ran out after round %d: none fools it any more", name, index)
                break
            report = learner.fit(objects, background, (index, schedule.rounds), rng)
            advance(f"{name}, round {index + 1} of {schedule.rounds}: {report}")
            if checkpoint:
                write_file(checkpoint, pickle.dumps((index + 1, learner)))
    return learner


def _sample(
    learner: Learner, schedule: Schedule, training_set: TrainingSet, index: int, rng: np.random.Generator
) -> tuple[Patches, Patches]:
    """Mine, cut and augment the patches of round `index`. Returns the objects and the background."""
    count, patch_format = len(training_set.examples), learner.patch_format
    # Shift the pyramid's scales in each round, so that it sees new windows.
    min_size = training_set.min_size * training_set.window.scale_step ** rng.random()
    turns = rng.integers(1, 4, count) * (rng.random(count) < schedule.turned_fraction)
    pyramids = Pyramids(training_set.examples, training_set.window, min_size, turns, training_set.is_colour)
    only_background = index > 0 and schedule.later_background > 0
    limit = schedule.later_background if only_background else schedule.background
    minable = [number for number, example in enumerate(training_set.examples) if example.exhaustive]
    if training_set.mined_fraction < 1:
        minable = sorted(rng.permutation(minable)[: int(training_set.mined_fraction * len(minable)) + 1])
    mined = mine(pyramids, minable, lambda pyramid: learner.hard_negatives(pyramid, rng), limit, rng)
    background = cut_patches(pyramids, mined, patch_format, schedule.background_augmentation.jitter, rng, turned=True)
    drawn = training_set.objects.draw(0 if only_background else schedule.objects, rng)
    objects = cut_patches(pyramids, drawn, patch_format, schedule.object_augmentation.jitter, rng)
    if len(mined):
        for patches, changes in (
            (objects, schedule.object_augmentation),
            (background, schedule.background_augmentation),
        ):
            degrade(patches, patch_format, changes.degradation, background.pixels, rng)
    return objects, background


def _checkpoint_path(name: str, learner: Learner, schedule: Schedule, training_set: TrainingSet) -> Path | None:
    """The name holds a checksum of the run's settings and labels, so that a different run never resumes from it."""
    if training_set.checkpoints is None:
        return None
    settings = (
        learner,
        schedule,
        training_set.window,
        training_set.min_size,
        training_set.seed,
        len(training_set.examples),
    )
    labels = training_set.objects.boxes.tobytes() + training_set.objects.weights.tobytes()
    return training_set.checkpoints / f"{name}-{zlib.crc32(repr(settings).encode() + labels):08x}.pickle"
