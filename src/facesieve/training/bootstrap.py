"""The bootstrapping loop: find the background that a stage gets wrong, train on it, and repeat."""

import logging
import pickle
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np
from rich.console import Console
from rich.progress import track

from facesieve.datasets.example import Example
from facesieve.errors import DataError
from facesieve.files import replacing
from facesieve.scan.pyramid import Pyramid, Window
from facesieve.scan.stage import Candidates
from facesieve.training.degradation import Degradation, degrade
from facesieve.training.patches import Frame, Jitter, Patches, cut_patches
from facesieve.training.sampling import Places, Views, mine

log = logging.getLogger("facesieve.training")


class Learner(Protocol):
    """Trains one stage. It must be picklable, for checkpoints."""

    frame: Frame

    def suspects(self, pyramid: Pyramid, rng: np.random.Generator) -> Candidates:
        """Windows to learn from; a score is the logarithm of how much."""

    def fit(
        self, objects: Patches, background: Patches, progress: tuple[int, int], rng: np.random.Generator
    ) -> str:
        """Learn from the patches of one round, (index, of rounds), and say how it went."""


@dataclass(frozen=True)
class Augmentation:
    jitter: Jitter = field(default_factory=Jitter)
    degradation: Degradation = field(default_factory=Degradation)


@dataclass(frozen=True)
class Schedule:
    rounds: int
    objects: int  # Patches in a round.
    background: int
    object_changes: Augmentation
    background_changes: Augmentation = field(default_factory=Augmentation)
    repeat_hard: bool = False  # Draw hard background several times, each changed differently.
    turned: float = 0.0  # The share of images mined sideways or upside down, for more background.


@dataclass(frozen=True)
class Course:
    """What every stage of one detector is trained with."""

    examples: Sequence[Example]
    objects: Places
    window: Window
    min_size: float  # The smallest background to mine.
    seed: int = 0
    checkpoints: Path | None = None  # Pickles: use a folder that only you can write to.


SomeLearner = TypeVar("SomeLearner", bound=Learner)


def bootstrap(name: str, learner: SomeLearner, schedule: Schedule, course: Course) -> SomeLearner:
    """Train `learner`, going on from a checkpoint of the same run if there is one, and return it."""
    if not len(course.objects):
        raise DataError("the data set has no boxes to learn from")
    minable = [index for index, example in enumerate(course.examples) if example.exhaustive]
    checkpoint = _checkpoint_path(name, learner, schedule, course)
    done = 0
    if checkpoint and checkpoint.exists():
        done, learner = pickle.loads(checkpoint.read_bytes())
    console = Console(stderr=True)
    for index in track(range(done, schedule.rounds), name, console=console, disable=not console.is_terminal):
        rng = np.random.default_rng([course.seed, zlib.crc32(name.encode()), index])
        objects, background = _sample(learner, schedule, course, minable, rng)
        report = learner.fit(objects, background, (index, schedule.rounds), rng)
        log.info("%s, round %d of %d: %s", name, index + 1, schedule.rounds, report)
        if checkpoint:
            checkpoint.parent.mkdir(parents=True, exist_ok=True)
            with replacing(checkpoint) as scratch:
                scratch.write_bytes(pickle.dumps((index + 1, learner)))
    return learner


def _sample(
    learner: Learner, schedule: Schedule, course: Course, minable: list[int], rng: np.random.Generator
) -> tuple[Patches, Patches]:
    count, frame = len(course.examples), learner.frame
    # A new ladder of scales in each round gives new windows.
    min_size = course.min_size * course.window.scale_step ** rng.random()
    views = Views(
        course.examples,
        course.window,
        min_size,
        rng.integers(1, 4, count) * (rng.random(count) < schedule.turned),
    )
    mined = mine(views, minable, lambda pyramid: learner.suspects(pyramid, rng), schedule.background, rng)
    if not len(mined):
        raise DataError(
            "no background is left to learn from: add fully labelled images, or some without objects"
        )
    if schedule.repeat_hard:
        mined = mined.draw(schedule.background, rng)
    background = cut_patches(views, mined, frame, schedule.background_changes.jitter, rng, turned=True)
    drawn = course.objects.draw(schedule.objects, rng)
    objects = cut_patches(views, drawn, frame, schedule.object_changes.jitter, rng)
    for patches, changes in ((objects, schedule.object_changes), (background, schedule.background_changes)):
        degrade(patches, frame, changes.degradation, background.pixels, rng)
    return objects, background


def _checkpoint_path(name: str, learner: Learner, schedule: Schedule, course: Course) -> Path | None:
    """Named by the run's settings and labels, so that another run never resumes it."""
    if course.checkpoints is None:
        return None
    settings = learner, schedule, course.window, course.min_size, course.seed, len(course.examples)
    labels = course.objects.boxes.tobytes() + course.objects.weights.tobytes()
    return course.checkpoints / f"{name}-{zlib.crc32(repr(settings).encode() + labels):08x}.pickle"
