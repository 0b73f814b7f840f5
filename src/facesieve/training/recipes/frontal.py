"""The common parts of the recipes for the papers' face detectors: aligned frontal faces, and a sieve for them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from facesieve.classifiers.sieve import Sieve
from facesieve.datasets.faces import MIRROR, read_set, read_training
from facesieve.detector import Detector
from facesieve.scan.merging import MergeRule
from facesieve.scan.pyramid import Window
from facesieve.scan.stage import Stage
from facesieve.training.alignment import align, mean_shape
from facesieve.training.bootstrap import Augmentation, Schedule, TrainingSet, bootstrap
from facesieve.training.calibration import calibrate
from facesieve.training.data.degradation import Degradation
from facesieve.training.data.sampling import objects_of
from facesieve.training.patches import Jitter
from facesieve.training.stages.sieve_learner import SieveLearner

SCALE_STEP = 12 ** (1 / 13)
"""Heisele et al. scan 14 scales from 0.1 to 1.2."""

WINDOW = Window(19, 19, box_width=20, box_height=26, scale_step=SCALE_STEP)

FRONTAL = 0.05
"""A face counts as frontal if its five landmarks fit the mean shape to within this many box heights."""

SIEVE_THRESHOLDS = -6.0, -10.0, -13.0
"""One for each effort. They are low, because the sieve is only there to save time: the next stage decides."""

MINING_THRESHOLD = SIEVE_THRESHOLDS[1]
"""The sieve's threshold while the next stage is mining hard negatives."""

VIRTUAL_FACES = Augmentation(
    Jitter(shift=0.012, scale=0.05, stretch=0.05, roll=5, mirror=MIRROR), Degradation(light=0.3, blur=0.06, noise=0.1)
)


def read_training_set(data: Path, seed: int, checkpoints: Path | None, max_error: float = FRONTAL) -> TrainingSet:
    """The research data, with the faces that can be aligned to within `max_error`."""
    examples = read_training(data)
    faces = objects_of(examples)
    aligned = align(faces, mean_shape(faces), max_error)
    return TrainingSet(examples, aligned, WINDOW, min_size=22, seed=seed, checkpoints=checkpoints)


def finish(
    data: Path,
    sieve: Sieve,
    stage: Stage,
    *,
    threshold: float,
    merge: MergeRule,
    window: Window = WINDOW,
    sieve_threshold_increase: float = 0,
    **fields: Any,
) -> Detector:
    """Assemble and calibrate the detector. `threshold` is that of `stage`, and `fields` go to `Detector`."""
    thresholds = np.array([(usual + sieve_threshold_increase, threshold) for usual in SIEVE_THRESHOLDS], np.float32)
    detector = Detector(window, (sieve, stage), merge, thresholds, labels=("face",), **fields)
    return calibrate(detector, read_set(data, "val/wider"))


def train_sieve(training_set: TrainingSet) -> Sieve:
    learner = SieveLearner(WINDOW, sizes=(8, 24, 56, 96, 128), context=2, sample_size=16_384)
    changes = replace(VIRTUAL_FACES, jitter=replace(VIRTUAL_FACES.jitter, shift=0.025, scale=0.06, roll=8))
    schedule = Schedule(rounds=5, objects=60_000, background=60_000, object_augmentation=changes)
    sieve = bootstrap("frontal-sieve", learner, schedule, training_set).sieve
    assert sieve
    return sieve
