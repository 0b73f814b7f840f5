"""Training each condition, and testing it on unseen patches."""

import functools
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from facesieve.arrays import Array, Bytes, Mask
from facesieve.classifiers.window_stage import WindowStage
from facesieve.datasets.example import Example
from facesieve.datasets.faces import read_portraits, read_set
from facesieve.scan.pyramid import Window
from facesieve.studies.lab import Lab, cached
from facesieve.training.alignment import align, mean_shape
from facesieve.training.bootstrap import TrainingSet
from facesieve.training.conditions import CONDITIONS, JITTER, Sizes
from facesieve.training.data.sampling import objects_of
from facesieve.training.patches import cut_windows, random_background
from facesieve.training.window_learner import labelled

WINDOW = Window(20, 20, box_width=21, box_height=27, scale_step=1.2)
TRAINING, VALIDATION, TEST = (0, 1), (2,), (3,)
"""A photo's number modulo 4 decides its split."""

_FRONTAL = 0.03
_QUICK_SIZES = Sizes(objects=2058, background=5000, first_background=2000, later_background=500, window_fraction=0.0005)


@dataclass(frozen=True)
class Trial:
    stage: WindowStage
    wrong: Mask  # For each unseen patch.
    is_face: Mask
    seconds: float


@functools.lru_cache(maxsize=3)
def _split(data: Path, split: tuple[int, ...]) -> TrainingSet:
    """The images of one split. They are decoded in advance, because every condition reads them."""
    portraits = [p for p in read_portraits(data) if p.keypoints.size and not np.isnan(p.keypoints).any()]
    shape = mean_shape(objects_of(portraits))
    one_a_photo: dict[int, Example] = {p.attributes.get("photo", number): p for number, p in enumerate(portraits)}
    examples = [p for photo, p in one_a_photo.items() if photo % 4 in split]
    examples += [e for number, e in enumerate(read_set(data, "train/scenery")) if number % 4 in split]
    examples = [replace(example, image=example.gray()) for example in examples]
    return TrainingSet(examples, align(objects_of(examples), shape, _FRONTAL), WINDOW, min_size=24)


def training_faces(data: Path, seed: int) -> TrainingSet:
    training_set = _split(data, TRAINING)
    chosen = np.sort(np.random.default_rng(seed).permutation(len(training_set.objects))[:443])
    return replace(training_set, objects=training_set.objects[chosen], seed=seed)


@functools.lru_cache(maxsize=3)
def unseen_patches(data: Path, seed: int, split: tuple[int, ...] = TEST) -> tuple[Bytes, Mask]:
    """4,200 test patches. 37% of them are faces, as the rates in the paper's table imply."""
    training_set, rng = _split(data, split), np.random.default_rng(seed)
    faces = cut_windows(training_set.examples, training_set.objects.draw(1554, rng), WINDOW, JITTER, rng)
    return labelled(faces, random_background(training_set.examples, WINDOW, 2646, rng))


@cached
def trial(lab: Lab, number: int, seed: int) -> Trial:
    start = time.perf_counter()
    stage = CONDITIONS[number].train(training_faces(lab.data, seed), lab.size(Sizes(), _QUICK_SIZES))
    patches, is_face = unseen_patches(lab.data, seed)
    wrong = (stage.classifier.decision_function(patches) > 0) != is_face
    return Trial(stage, wrong, is_face, time.perf_counter() - start)


def trials(lab: Lab, number: int) -> list[Trial]:
    return [trial(lab, number, seed) for seed in range(lab.size(3, 2))]


def errors(lab: Lab, number: int) -> Array:
    """For each test patch, the percentage of the seeds that classify it wrongly."""
    return 100 * np.mean([result.wrong for result in trials(lab, number)], axis=0)
