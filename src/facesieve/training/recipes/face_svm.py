"""The recipe of `face-svm`: the whole-face SVM of Heisele et al., chapter 6, behind a sieve."""

from dataclasses import replace
from pathlib import Path

from facesieve.detector import Detector
from facesieve.features.gray import EqualisedGray
from facesieve.features.masks import full_mask
from facesieve.scan.clustering import MaximumMerge
from facesieve.training.bootstrap import Schedule, bootstrap
from facesieve.training.learners import SVM
from facesieve.training.recipes import frontal
from facesieve.training.recipes.frontal import WINDOW
from facesieve.training.window_learner import WindowLearner


def build(data: Path, seed: int, checkpoints: Path | None) -> Detector:
    training_set = frontal.read_training_set(data, seed, checkpoints)
    sieve = frontal.train_sieve(training_set)
    # On validation data, the whole window without a plane beats the paper's mask and plane.
    features = EqualisedGray(full_mask(WINDOW.width, WINDOW.height), plane=False)
    mining = frontal.mining_behind(sieve, window_fraction=0.004, threshold=-0.9, hardness_weight=4)
    learner = WindowLearner(WINDOW, features, SVM(C=0.01, origin=0.4, warm_start=True), mining, search_radius=1)
    schedule = Schedule(7, 36_000, 12_000, frontal.VIRTUAL_FACES, later_background=5000)
    stage = replace(bootstrap("svm", learner, schedule, training_set).stages[-1], search_radius=2)
    description = "Frontal faces: the degree-2 SVM of Heisele, Poggio and Pontil, behind a sieve"
    return frontal.finish(
        sieve, stage, -1.5, MaximumMerge.for_window(WINDOW), data, confidence_slope=4, description=description
    )
