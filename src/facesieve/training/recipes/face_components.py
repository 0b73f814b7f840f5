"""The recipe of `face-components`: a sieve, then five parts and their positions, trained on rotated faces."""

from dataclasses import replace
from pathlib import Path

from facesieve.detector import Detector
from facesieve.scan.clustering import ClusterMerge
from facesieve.training.bootstrap import Schedule, bootstrap
from facesieve.training.component_learner import ComponentLearner, face_parts, gray_part
from facesieve.training.learners import SVM
from facesieve.training.recipes import frontal
from facesieve.training.recipes.frontal import VIRTUAL_FACES, WINDOW
from facesieve.training.window_learner import Mining


def build(data: Path, seed: int, checkpoints: Path | None) -> Detector:
    sieve = frontal.train_sieve(frontal.read_training_set(data, seed, checkpoints))
    whole_face = replace(gray_part("face", WINDOW.width, WINDOW.height), classifier=SVM(C=0.01, origin=0.4))
    learner = ComponentLearner(
        WINDOW,
        plans=(*face_parts(), whole_face),
        part_classifier=SVM(C=0.05, origin=0.45),
        positions=True,
        mining=Mining.after(sieve, frontal.MINING_THRESHOLD, window_fraction=0, min_score=-2.5, hardness_weight=1.5),
    )
    # The parts tolerate more rotation than a whole face does, both in the image's plane and in depth.
    rotated = replace(VIRTUAL_FACES, jitter=replace(VIRTUAL_FACES.jitter, roll=9))
    training_set = frontal.read_training_set(data, seed, checkpoints, max_error=0.08)
    schedule = Schedule(rounds=4, objects=24_000, background=6000, later_background=6000, object_augmentation=rotated)
    stage = bootstrap("components", learner, schedule, training_set).stage
    assert stage
    return frontal.finish(
        data,
        sieve,
        replace(stage, search_radius=1),
        threshold=-4.0,
        merge=ClusterMerge(max_distance=0.15, scale_ratio=1.6, min_count=12),
        sieve_threshold_increase=3,
        landmark_names=tuple(plan.name for plan in learner.plans),
        description="Near-frontal faces and their parts: the component classifier of Heisele, Poggio and Pontil",
    )
