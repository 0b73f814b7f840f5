"""The recipe of `face-components`: five parts trained on turned faces, with their positions, behind a sieve."""

from dataclasses import replace
from pathlib import Path

from facesieve.detector import Detector
from facesieve.scan.clustering import ClusterMerge
from facesieve.training.bootstrap import Schedule, bootstrap
from facesieve.training.component_learner import ComponentLearner, face_parts, gray_part
from facesieve.training.learners import SVM
from facesieve.training.recipes import frontal
from facesieve.training.recipes.frontal import VIRTUAL_FACES, WINDOW


def build(data: Path, seed: int, checkpoints: Path | None) -> Detector:
    sieve = frontal.train_sieve(frontal.read_training_set(data, seed, checkpoints))
    whole = replace(gray_part("face", WINDOW.width, WINDOW.height), classifier=SVM(C=0.01, origin=0.4))
    plans, mining = (
        (*face_parts(), whole),
        frontal.mining_behind(sieve, window_fraction=0, threshold=-2.5, hardness_weight=1.5),
    )
    learner = ComponentLearner(WINDOW, plans, SVM(C=0.05, origin=0.45), positions=True, mining=mining)
    turned = replace(VIRTUAL_FACES, jitter=replace(VIRTUAL_FACES.jitter, roll=9))
    schedule = Schedule(4, 24_000, 6000, turned, later_background=6000)
    stage = bootstrap("components", learner, schedule, frontal.read_training_set(data, seed, checkpoints, 0.08)).stage
    assert stage
    return frontal.finish(
        sieve,
        replace(stage, search_radius=1),
        -4.0,
        ClusterMerge(max_distance=0.15, scale_ratio=1.6, min_count=12),
        data,
        sieve_threshold_increase=3,
        landmark_names=tuple(plan.name for plan in plans),
        description="Near-frontal faces and their parts: the component classifier of Heisele, Poggio and Pontil",
    )
