"""The papers' classifiers as recipes for a user's own objects, and the sieve that goes before them."""

import functools
import logging
from collections.abc import Callable, Generator
from dataclasses import dataclass, replace

import numpy as np

from facesieve.classifiers.sieve import Sieve
from facesieve.classifiers.svm import Kernel
from facesieve.datasets.example import Example
from facesieve.detector import Detector
from facesieve.features.census import WithCensus
from facesieve.features.gray import EqualisedGray, LogisticGray
from facesieve.features.masks import full_mask
from facesieve.geometry import with_aspect
from facesieve.kernels.simd import LANES
from facesieve.progress import Advance, steps
from facesieve.scan.clustering import MaximumMerge
from facesieve.scan.merging import MergeRule, OverlapMerge
from facesieve.scan.stage import Stage
from facesieve.training import conditions
from facesieve.training.alignment import with_keypoints
from facesieve.training.bootstrap import Augmentation, Schedule, TrainingSet, bootstrap
from facesieve.training.component_learner import ComponentLearner, gray_part
from facesieve.training.data.degradation import Degradation
from facesieve.training.data.sampling import Samples
from facesieve.training.growth import grow_parts
from facesieve.training.learners import SVM, SNoW
from facesieve.training.patches import Jitter
from facesieve.training.recipes.planning import Plan, plan, split_by_shape
from facesieve.training.stages.sieve_learner import SieveLearner
from facesieve.training.stages.sieve_threshold import with_thresholds
from facesieve.training.task import Task
from facesieve.training.window_learner import Mining, WindowLearner

log = logging.getLogger("facesieve.training")

SIEVE_ROUNDS = 3

_MINED_PIXELS = 250_000_000  # Each round of bootstrapping searches about this many pixels at most.

_DEGRADATION = Degradation(light=0.3, blur=0.3, occlusion=0.1, noise=0.2, colour=0.7)
_MERGE = OverlapMerge(max_iou=0.3, max_inside=0.7, blend_iou=0.5)


@dataclass(frozen=True)
class Job:
    """The training of one detector, for the objects of one shape."""

    training_set: TrainingSet
    plan: Plan
    rounds: int  # Of bootstrapping, for the stages after the sieve.

    def scaled(self, *, per_object: int, minimum: int, maximum: int) -> int:
        """A count that grows with the number of objects."""
        return int(np.clip(per_object * self.training_set.objects.distinct(), minimum, maximum))

    def jitter(self, *, shift: float, scale: float) -> Jitter:
        return replace(self.plan.jitter, shift=shift, scale=scale, stretch=0.05, roll=5)

    def schedule(self, *, objects: int, background: int, jitter: Jitter, later_background: int = 0) -> Schedule:
        """The background is reflected and degraded as the objects are, so that neither tells the classes apart."""
        return Schedule(
            rounds=self.rounds,
            objects=objects,
            background=background,
            later_background=later_background,
            object_augmentation=Augmentation(jitter, _DEGRADATION),
            background_augmentation=Augmentation(
                Jitter(reflect=jitter.reflect), replace(_DEGRADATION, blur=0.1, occlusion=0.05)
            ),
            turned_fraction=0.2,
        )

    def with_window_aspect(self) -> TrainingSet:
        """The training set with every box in the window's aspect ratio, for stages that do not correct boxes."""
        objects = self.training_set.objects
        boxes = with_aspect(objects.boxes, self.plan.window.aspect)
        return replace(self.training_set, objects=replace(objects, boxes=boxes))


@dataclass(frozen=True, kw_only=True)
class PerClassRecipe:
    """A sieve and the stages after it, for each class and shape. They see gray, and tell one class from the rest."""

    train: Callable[[Job, Sieve, float], tuple[Stage, ...]]  # It is given the sieve and its lowest threshold.
    rounds: int
    thresholds: tuple[float, ...]  # One for each stage that `train` returns.
    merge: MergeRule = _MERGE
    # The prior of the calibration: the usual log odds for each unit of score.
    log_odds_per_score: float

    def __call__(self, task: Task) -> Generator[Detector, None, None]:
        trial, rng = task.without_held_out(), np.random.default_rng(task.seed)
        shapes = []
        for index, label in enumerate(task.labels):
            objects = task.objects[task.objects.classes == index]
            for members in split_by_shape(objects):
                # A shape that only held-out images have cannot be validated.
                if not task.held_out[objects.images[members]].all():
                    shapes.append(
                        (objects[members], plan(task.examples, objects[members], task.min_size, task.mirror, rng))
                    )
                    log.info("%s, %d objects: %s", label, members.sum(), shapes[-1][1].describe())
        tasks = [trial, replace(task, held_out=np.zeros_like(task.held_out))] if task.held_out.any() else [task]
        with steps("training", (SIEVE_ROUNDS + self.rounds) * len(shapes) * len(tasks)) as advance:
            for each in tasks:
                detectors = [self._fit(each, objects, chosen, advance) for objects, chosen in shapes]
                yield replace(detectors[0], labels=task.labels, other_shapes=tuple(detectors[1:]))

    def _fit(self, task: Task, objects: Samples, chosen: Plan, advance: Advance) -> Detector:
        label = task.labels[objects.classes[0]]
        objects = objects[~task.held_out[objects.images]]
        if chosen.any_angle:
            objects = Samples.join([replace(objects, rolls=objects.rolls + turn * np.pi / 2) for turn in range(4)])
        examples = (
            [_with_one_class(example, label) for example in task.examples] if len(task.labels) > 1 else task.examples
        )
        minable_pixels = sum(example.width * example.height for example in examples if example.exhaustive)
        training_set = TrainingSet(
            examples,
            objects,
            chosen.window,
            min_size=chosen.min_size,
            seed=task.seed,
            mined_fraction=min(_MINED_PIXELS / max(minable_pixels, 1), 1),
            advance=advance,
        )
        job = Job(training_set, chosen, self.rounds)
        sieve, by_effort = with_thresholds(train_sieve(job), job.with_window_aspect(), chosen.min_size)
        stages = self.train(job, sieve, by_effort[-1])
        return Detector(
            window=chosen.window,
            stages=(sieve, *stages),
            merge=self.merge,
            stage_thresholds=np.array([(threshold, *self.thresholds) for threshold in by_effort], np.float32),
            confidence_slope=self.log_odds_per_score,
            min_size=chosen.min_size,
            labels=(label,),
        )


def _with_one_class(example: Example, label: str) -> Example:
    """The example with the objects of other classes as background."""
    return example.only((example.labels == label) | (example.labels == ""))


def train_sieve(job: Job, max_patches: int = 40_000) -> Sieve:
    count = job.scaled(per_object=120, minimum=4096, maximum=max_patches)
    # With few objects, few trials and strong smoothing generalise best.
    learner = SieveLearner(
        job.plan.window,
        sizes=(24, 56, 96),
        trials=job.scaled(per_object=2, minimum=40, maximum=max_patches // 40),
        sample_size=min(count, max_patches * 2 // 5) // LANES * LANES,
        smoothing=2 / job.scaled(per_object=1, minimum=20, maximum=10_000),
        mines_all_windows=True,
        is_colour=job.training_set.is_colour,
    )
    schedule = job.schedule(objects=count, background=2 * count, jitter=job.jitter(shift=0.05, scale=0.1))
    sieve = bootstrap("sieve", learner, replace(schedule, rounds=SIEVE_ROUNDS), job.with_window_aspect()).sieve
    assert sieve
    return sieve.without_exits()


def _train_svm(job: Job, sieve: Sieve, sieve_threshold: float, *, kernel: Kernel, C: float) -> tuple[Stage, ...]:
    window, count = job.plan.window, job.scaled(per_object=50, minimum=1500, maximum=6000)
    learner = WindowLearner(
        window,
        features=EqualisedGray(full_mask(window.width, window.height), plane=False),
        classifier=SVM(kernel, C=C, width=60, origin=0.4, warm_start=True),
        mining=Mining.after(sieve, sieve_threshold, window_fraction=0.002, min_score=-1.0, hardness_weight=4),
        search_radius=1,
    )
    return (bootstrap("svm", learner, _window_schedule(job, count), job.with_window_aspect()).stages[-1],)


def _train_snow(job: Job, sieve: Sieve, sieve_threshold: float) -> tuple[Stage, ...]:
    window, count = job.plan.window, job.scaled(per_object=200, minimum=8000, maximum=40_000)
    learner = WindowLearner(
        window,
        features=WithCensus(LogisticGray(full_mask(window.width, window.height))),
        classifier=SNoW(levels=256, promotion=1.02, demotion=0.98, margin=0.02, epochs=6, average=True),
        mining=Mining.after(sieve, sieve_threshold, window_fraction=0.002, min_score=-0.01, hardness_weight=100),
        search_radius=1,
    )
    return (bootstrap("snow", learner, _window_schedule(job, count), job.with_window_aspect()).stages[-1],)


def _train_components(job: Job, sieve: Sieve, sieve_threshold: float) -> tuple[Stage, ...]:
    window, training_set = job.plan.window, job.with_window_aspect()
    training_set = replace(training_set, objects=with_keypoints(training_set.objects))
    schedule = _window_schedule(job, job.scaled(per_object=50, minimum=1500, maximum=6000))
    grown = grow_parts(training_set, schedule.object_augmentation.jitter)
    learner = ComponentLearner(
        window,
        plans=(*grown, gray_part("whole", window.width, window.height)),
        positions=True,
        mining=Mining.after(sieve, sieve_threshold, window_fraction=0, min_score=-3, hardness_weight=1),
    )
    stage = bootstrap("components", learner, schedule, training_set).stage
    assert stage
    return (stage,)


def _window_schedule(job: Job, count: int) -> Schedule:
    """For the stages that score windows on the pixel grid, and so need little jitter."""
    jitter = job.jitter(shift=0.025, scale=0.06)
    return job.schedule(objects=count, background=count, later_background=count // 3, jitter=jitter)


def _train_condition(
    job: Job, sieve: Sieve, sieve_threshold: float, *, condition: conditions.Condition
) -> tuple[Stage, ...]:
    jitter = replace(conditions.JITTER, mirror=job.plan.jitter.mirror, reflect=job.plan.jitter.reflect)
    stage = condition.train(job.with_window_aspect(), conditions.Sizes(window_fraction=0.02), jitter)
    return (replace(stage, search_radius=2),)


def _svm_recipe(kernel: Kernel, *, C: float) -> PerClassRecipe:
    return PerClassRecipe(
        train=functools.partial(_train_svm, kernel=kernel, C=C),
        rounds=4,
        thresholds=(-1.5,),
        merge=MaximumMerge(max_distance=0.5, scale_ratio=2, min_count=1),
        log_odds_per_score=5,
    )


def _condition_recipe(condition: conditions.Condition) -> PerClassRecipe:
    return PerClassRecipe(
        train=functools.partial(_train_condition, condition=condition),
        rounds=condition.rounds,
        thresholds=(0.0,),
        merge=conditions.MERGE,
        log_odds_per_score=5,
    )


RECIPES = {
    "svm": _svm_recipe("quadratic", C=0.01),
    "svm-linear": _svm_recipe("linear", C=0.1),
    "svm-cubic": _svm_recipe("cubic", C=0.001),
    "svm-gaussian": _svm_recipe("gaussian", C=10),
    "components": PerClassRecipe(train=_train_components, rounds=3, thresholds=(-5.0,), log_odds_per_score=2),
    "snow": PerClassRecipe(train=_train_snow, rounds=4, thresholds=(-0.03,), log_odds_per_score=150),
    **{f"fasel-{number}": _condition_recipe(condition) for number, condition in conditions.CONDITIONS.items()},
}
