"""The recipe of `face-svm`: a sieve, then the whole-face SVM of Heisele et al., chapter 6."""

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
from facesieve.training.window_learner import Mining, WindowLearner


def build(data: Path, seed: int, checkpoints: Path | None) -> Detector:
    training_set = frontal.read_training_set(data, seed, checkpoints)
    sieve = frontal.train_sieve(training_set)
    learner = WindowLearner(
        WINDOW,
        # On validation data, the whole window without plane subtraction beats the paper's mask and plane.
        features=EqualisedGray(full_mask(WINDOW.width, WINDOW.height), plane=False),
        classifier=SVM(C=0.01, origin=0.4, warm_start=True),
        mining=Mining.after(sieve, frontal.MINING_THRESHOLD, window_fraction=0.004, min_score=-0.9, hardness_weight=4),
        search_radius=1,
    )
    schedule = Schedule(
        rounds=7, objects=36_000, background=12_000, later_background=5000, object_augmentation=frontal.VIRTUAL_FACES
    )
    stage = bootstrap("svm", learner, schedule, training_set).stages[-1]
    return frontal.finish(
        data,
        sieve,
        replace(stage, search_radius=2),
        threshold=-1.5,
        merge=MaximumMerge.for_window(WINDOW),
        confidence_slope=4,
        description="Frontal faces: the degree-2 SVM of Heisele, Poggio and Pontil, behind a sieve",
    )
