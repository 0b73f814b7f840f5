"""Recipes for a user's own objects. Each is a sieve, and behind it the system that the recipe is named for."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from facesieve.classifiers.sieve import Sieve
from facesieve.classifiers.svm import Kernel
from facesieve.features.census import WithCensus
from facesieve.features.gray import EqualisedGray, LogisticGray
from facesieve.features.hog import OrientedGradients
from facesieve.features.masks import full_mask
from facesieve.geometry import with_aspect
from facesieve.kernels.simd import LANES
from facesieve.scan.clustering import MaximumMerge
from facesieve.scan.merging import MergeRule, OverlapMerge
from facesieve.scan.stage import Stage
from facesieve.training import conditions
from facesieve.training.alignment import with_keypoints
from facesieve.training.bootstrap import Augmentation, Schedule, TrainingSet, bootstrap
from facesieve.training.component_learner import ComponentLearner, gray_part
from facesieve.training.data.degradation import Degradation
from facesieve.training.growth import grow_parts
from facesieve.training.learners import SVM, Classifier, SNoW
from facesieve.training.patches import Jitter, PatchFormat
from facesieve.training.recipes.planning import Plan
from facesieve.training.stages.sieve_learner import SieveLearner
from facesieve.training.stages.template_learner import TemplateLearner
from facesieve.training.window_learner import Mining, WindowLearner

SIEVE_ROUNDS = 3
_CELL = 6
_DEGRADATION = Degradation(light=0.3, blur=0.3, occlusion=0.1, noise=0.2)
_MERGE = OverlapMerge(0.3, 0.7, 0.5)


@dataclass(frozen=True)
class Job:
    training_set: TrainingSet
    plan: Plan

    def size(self, each: int, least: int, most: int) -> int:
        """A number of patches that grows with the objects."""
        return int(np.clip(each * self.training_set.objects.distinct(), least, most))

    def jitter(self, shift: float, scale: float) -> Jitter:
        return replace(self.plan.jitter, shift=shift, scale=scale, stretch=0.05, roll=5)

    def schedule(self, rounds: int, objects: int, background: int, jitter: Jitter, later: int = 0) -> Schedule:
        """Background is cut with the objects' edges and degradation, so that neither can give them away."""
        others = Augmentation(Jitter(reflect=jitter.reflect), replace(_DEGRADATION, blur=0.1, occlusion=0.05))
        changes = Augmentation(jitter, _DEGRADATION), others
        return Schedule(rounds, objects, background, *changes, turned=0.2, later_background=later)

    def framed(self) -> TrainingSet:
        """The course with every box in the window's shape, for stages that do not correct boxes."""
        objects = self.training_set.objects
        return replace(
            self.training_set, objects=replace(objects, boxes=with_aspect(objects.boxes, self.plan.window.aspect))
        )


@dataclass(frozen=True)
class Recipe:
    train: Callable[[Job, Sieve, float], tuple[Stage, ...]]  # The stages behind a sieve at its lowest threshold.
    rounds: int
    thresholds: tuple[float, ...]
    unit: float  # The log odds that a unit of score usually stands for: the prior of the calibration.
    merge: MergeRule = _MERGE
    boundary: float = 0.0  # The score at which the odds are usually even.


def train_sieve(job: Job) -> Sieve:
    count = job.size(120, 4096, 40_000)
    # With few objects, a weak search and gentle tables generalise best.
    trials, smoothing = job.size(2, 40, 1000), 2 / job.size(1, 20, 10_000)
    sample = min(count, 16_384) // LANES * LANES
    learner = SieveLearner(job.plan.window, (24, 56, 96), 0, trials, sample, smoothing, mines_all_windows=True)
    schedule = job.schedule(SIEVE_ROUNDS, count, 2 * count, job.jitter(0.05, 0.1))
    sieve = bootstrap("sieve", learner, schedule, job.framed()).sieve
    assert sieve
    return sieve.without_exits()


def _crop(job: Job, box_side: float, multiple: int) -> PatchFormat:
    window = job.plan.window
    zoom = box_side / np.sqrt(window.box_width * window.box_height)
    width, height = (multiple * round(zoom * side / multiple) for side in (window.width, window.height))
    return PatchFormat(width, height, float(zoom * window.box_height), window.aspect)


def _template(job: Job, sieve: Sieve, threshold: float) -> tuple[Stage, ...]:
    patch_format, count = _crop(job, 48, _CELL), job.size(40, 800, 4000)
    features = OrientedGradients(patch_format.width // _CELL, patch_format.height // _CELL, _CELL)
    learner = TemplateLearner((sieve,), (threshold,), patch_format, features, OverlapMerge(0.6))
    background = max(count, 1000)
    schedule = job.schedule(3, count, background, job.jitter(0.04, 0.072), later=background // 2)
    # Blur would take away the fine edges that a few examples are known by.
    sharp = replace(schedule.object_augmentation, degradation=replace(_DEGRADATION, blur=0.05))
    schedule = replace(schedule, object_augmentation=sharp)
    template = bootstrap("template", learner, schedule, job.training_set).template
    assert template
    # The second look is at the box that the first corrected, and all three opinions count.
    return replace(template, previous_score_weight=0.2), replace(template, previous_score_weight=0.25)


def _network(job: Job, sieve: Sieve, threshold: float) -> tuple[Stage, ...]:
    from facesieve.training.stages.verifier_learner import VerifierLearner

    window = job.plan.window
    height = 32 * window.box_height / max(window.width, window.height)
    layers = (16, 4, 2), (32, 3, 2), (48, 3, 1), (64, 3, 1), (64, 3, 1)
    patch_format, keypoints = PatchFormat(32, 32, height, window.aspect), job.training_set.objects.keypoints.shape[1]
    learner = VerifierLearner((sieve,), (threshold,), patch_format, layers, keypoints, OverlapMerge(0.6), rate=0.01)
    count = job.size(200, 10_000, 100_000)
    schedule = job.schedule(4, count, count, job.jitter(0.06, 0.12))
    background = Augmentation(job.jitter(0.03, 0.06), _DEGRADATION)
    schedule = replace(schedule, background_augmentation=background, repeat_hard=True)
    verifier = bootstrap("network", learner, schedule, job.training_set).verifier
    assert verifier
    return (verifier,)


def _window(
    kind: Literal["svm", "snow"], classifier: Callable[[], Classifier], job: Job, sieve: Sieve, threshold: float
) -> tuple[Stage, ...]:
    mask, is_svm = full_mask(job.plan.window.width, job.plan.window.height), kind == "svm"
    features = EqualisedGray(mask, plane=False) if is_svm else WithCensus(LogisticGray(mask))
    mining = Mining(0.002, (sieve,), (threshold,), *((-1.0, 4) if is_svm else (-0.01, 100)))
    count = job.size(50, 1500, 6000) if is_svm else job.size(200, 8000, 40_000)
    learner = WindowLearner(job.plan.window, features, classifier(), mining, search_radius=1)
    schedule = job.schedule(4, count, count, job.jitter(0.025, 0.06), later=count // 3)
    return (bootstrap(kind, learner, schedule, job.framed()).stages[-1],)


def _components(job: Job, sieve: Sieve, threshold: float) -> tuple[Stage, ...]:
    training_set, window, count = job.framed(), job.plan.window, job.size(50, 1500, 6000)
    training_set, jitter = replace(training_set, objects=with_keypoints(training_set.objects)), job.jitter(0.025, 0.06)
    plans = *grow_parts(training_set, jitter), gray_part("whole", window.width, window.height)
    learner = ComponentLearner(window, plans, positions=True, mining=Mining(0, (sieve,), (threshold,), -3, 1))
    stage = bootstrap("components", learner, job.schedule(3, count, count, jitter, count // 3), training_set).stage
    assert stage
    return (stage,)


def _condition(number: int, job: Job, sieve: Sieve, threshold: float) -> tuple[Stage, ...]:
    jitter = replace(conditions.JITTER, mirror=job.plan.jitter.mirror, reflect=job.plan.jitter.reflect)
    stage = conditions.CONDITIONS[number].train(job.framed(), conditions.Sizes(window_fraction=0.02), jitter)
    return (replace(stage, search_radius=2),)


def _svm(kernel: Kernel, c: float) -> Recipe:
    classifier = functools.partial(SVM, kernel, c, width=60, origin=0.4, warm_start=True)
    return Recipe(functools.partial(_window, "svm", classifier), 4, (-1.5,), 5, MaximumMerge(0.5, 2, 1))


RECIPES = {
    "default": Recipe(_template, 3, (-0.7, -3.0), 3, boundary=0.6),
    "network": Recipe(_network, 4, (-8.0,), 1),
    "svm": _svm("quadratic", 0.01),
    "svm-linear": _svm("linear", 0.1),
    "svm-cubic": _svm("cubic", 0.001),
    "svm-gaussian": _svm("gaussian", 10),
    "components": Recipe(_components, 3, (-5.0,), 2),
    "snow": Recipe(
        functools.partial(_window, "snow", functools.partial(SNoW, 256, 1.02, 0.98, 0.02, 6, True)), 4, (-0.03,), 150
    ),
    **{
        f"fasel-{number}": Recipe(functools.partial(_condition, number), c.rounds, (0.0,), 5, conditions.MERGE)
        for number, c in conditions.CONDITIONS.items()
    },
}
