"""The recipe of `face-snow`: a sieve, then bootstrapped SNoW on normalised pixels and local patterns."""

from dataclasses import replace
from pathlib import Path

from facesieve.detector import Detector
from facesieve.features.census import WithCensus
from facesieve.features.gray import LogisticGray
from facesieve.features.masks import full_mask
from facesieve.scan.clustering import ClusterMerge
from facesieve.training.bootstrap import Schedule, bootstrap
from facesieve.training.learners import SNoW
from facesieve.training.recipes import frontal
from facesieve.training.window_learner import Mining, WindowLearner

WINDOW = replace(frontal.WINDOW, width=20, height=20)


def build(data: Path, seed: int, checkpoints: Path | None) -> Detector:
    training_set = frontal.read_training_set(data, seed, checkpoints)
    sieve = frontal.train_sieve(training_set)
    learner = WindowLearner(
        WINDOW,
        features=WithCensus(LogisticGray(full_mask(WINDOW.width, WINDOW.height))),
        classifier=SNoW(promotion=1.01, demotion=0.99, margin=0.01, epochs=10, average=True, random_state=seed),
        mining=Mining.after(
            sieve, frontal.MINING_THRESHOLD, window_fraction=0.001, min_score=-0.02, hardness_weight=100
        ),
        search_radius=1,
    )
    schedule = Schedule(
        rounds=4, objects=120_000, background=30_000, later_background=40_000, object_augmentation=frontal.VIRTUAL_FACES
    )
    stage = bootstrap("snow", learner, schedule, replace(training_set, window=WINDOW)).stages[-1]
    return frontal.finish(
        data,
        sieve,
        stage,
        threshold=-0.025,
        merge=ClusterMerge(max_distance=0.12, scale_ratio=1.5, min_count=3),
        window=WINDOW,
        confidence_slope=200,
        description="Frontal faces: SNoW on pixels and local patterns, behind a sieve",
    )
