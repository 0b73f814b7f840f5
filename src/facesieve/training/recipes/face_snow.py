"""The recipe of `face-snow`: bootstrapped SNoW on normalised pixels and local patterns, behind a sieve."""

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
from facesieve.training.window_learner import WindowLearner

WINDOW = replace(frontal.WINDOW, width=20, height=20)


def build(data: Path, seed: int, checkpoints: Path | None) -> Detector:
    training_set = frontal.read_training_set(data, seed, checkpoints)
    sieve = frontal.train_sieve(training_set)
    features = WithCensus(LogisticGray(full_mask(WINDOW.width, WINDOW.height)))
    snow = SNoW(promotion=1.01, demotion=0.99, margin=0.01, epochs=10, average=True, random_state=seed)
    learner = WindowLearner(
        WINDOW, features, snow, frontal.mining_behind(sieve, 0.001, -0.02, hardness_weight=100), search_radius=1
    )
    schedule = Schedule(4, 120_000, 30_000, frontal.VIRTUAL_FACES, later_background=40_000)
    stage = bootstrap("snow", learner, schedule, replace(training_set, window=WINDOW)).stages[-1]
    return frontal.finish(
        sieve,
        stage,
        -0.025,
        ClusterMerge(max_distance=0.12, scale_ratio=1.5, min_count=3),
        data,
        window=WINDOW,
        confidence_slope=200,
        description="Frontal faces: SNoW on pixels and local patterns, behind a sieve",
    )
