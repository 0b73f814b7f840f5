"""Training a detector on a user's own objects.

It plans the windows, trains and validates a model with some images held out, and then trains on all images.
"""

import logging
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from facesieve.arrays import Mask
from facesieve.classifiers.components import Components
from facesieve.classifiers.verifier import Refiner
from facesieve.datasets.example import Example
from facesieve.datasets.fitting import fit_to_image
from facesieve.datasets.reading import read_background, read_dataset
from facesieve.detector import Detector
from facesieve.errors import DataError, OptionError
from facesieve.evaluation.matching import match
from facesieve.images import ImageLike, read_gray
from facesieve.options import EFFORTS
from facesieve.progress import Advance, steps
from facesieve.training.bootstrap import TrainingSet
from facesieve.training.calibration import calibrate
from facesieve.training.data.sampling import Samples, objects_of
from facesieve.training.recipes.custom import RECIPES, SIEVE_ROUNDS, Job, Recipe, train_sieve
from facesieve.training.recipes.planning import Plan, plan, split_by_shape
from facesieve.training.stages.sieve_threshold import sieve_thresholds

log = logging.getLogger("facesieve.training")

_HELD_BACK_FRACTION, _MAX_HELD_BACK_IMAGES = 0.25, 150
_MAX_DECODED_PIXELS = 400_000_000  # A data set with no more pixels than this is decoded once and kept in memory.
_MINED_PIXELS = 250_000_000  # Each round of bootstrapping searches about this many pixels at most.


@dataclass(frozen=True)
class Validation:
    """How a model trained without the held-out images did on them, at the default threshold."""

    images: int
    objects: int
    found: int
    false_positives: int

    def __str__(self) -> str:
        precision, recall = self.found / max(self.found + self.false_positives, 1), self.found / self.objects
        return (
            f"precision {precision:.0%}, recall {recall:.0%} on {self.images} held-out images "
            f"({self.found} of {self.objects} found, {self.false_positives} false)"
        )


def train(
    data: Any,
    boxes: Sequence[Any] | None = None,
    *,
    label: str | None = None,
    recipe: str = "default",
    negatives: Any = (),
    partly_labelled: bool = False,
    mirror: bool | None = None,
    seed: int = 0,
) -> tuple[Detector, Validation | None]:
    """See `facesieve.train`. There is no validation if a single image has objects."""
    if recipe not in RECIPES:
        raise OptionError(f"recipe must be one of {', '.join(RECIPES)}, not {recipe!r}")
    examples = [
        replace(e, exhaustive=e.exhaustive and not (partly_labelled and len(e.boxes)))
        for e in _read(data, boxes, label)
    ]
    examples += _read_negatives(negatives)
    objects, rng = objects_of(examples), np.random.default_rng(seed)
    if not len(objects):
        raise DataError("there are no usable boxes to learn from")
    if sum(_pixels(example) for example in examples) <= _MAX_DECODED_PIXELS:
        examples = [replace(example, image=example.gray()) for example in examples]
    groups = [objects[members] for members in split_by_shape(objects)]
    shapes = [(group, plan(examples, group, mirror, rng)) for group in groups]
    for group, chosen in shapes:
        log.info("%d objects in %d images: %s", len(group), len(set(group.images)), chosen.describe())

    held = _hold_back(examples, groups, rng)
    rounds = (SIEVE_ROUNDS + RECIPES[recipe].rounds) * len(shapes) * (2 if held.any() else 1)
    with steps("training", rounds) as advance:
        validation, calibration = None, {}
        if held.any():
            unseen = [example for example, is_held in zip(examples, held, strict=True) if is_held]
            trial = calibrate(_fit(examples, ~held, shapes, RECIPES[recipe], seed, advance), unseen)
            validation = _validate(trial, unseen)
            calibration = {name: getattr(trial, name) for name in ("confidence_slope", "confidence_offset")}
        detector = _fit(examples, np.ones_like(held), shapes, RECIPES[recipe], seed, advance)
    description = f"Trained by the recipe {recipe} on {len(objects):,} objects" + f"; {validation}" * bool(validation)
    name = label or examples[0].label or "object"
    return replace(detector, labels=(name,), description=description, **calibration), validation


def _read(data: Any, boxes: Sequence[Any] | None, label: str | None) -> list[Example]:
    if boxes is not None:
        if len(data) != len(boxes):
            raise DataError(f"expected boxes for each of {len(data)} images, not for {len(boxes)}")
        return [_in_memory(image, found) for image, found in zip(data, boxes, strict=True)]
    items = _as_list(data)
    if items and all(isinstance(item, Example) for item in items):
        return [fit_to_image(example) for example in items]
    if not all(isinstance(item, str | os.PathLike) for item in items):
        raise DataError("expected paths of annotations, or images together with their boxes")
    return read_dataset(items, label)


def _read_negatives(negatives: Any) -> list[Example]:
    groups = [
        read_background(n) if isinstance(n, str | os.PathLike) else [_in_memory(n, ())] for n in _as_list(negatives)
    ]
    return [replace(example, ignored=np.ones_like(example.ignored)) for group in groups for example in group]


def _as_list(items: Any) -> list[Any]:
    return [items] if isinstance(items, str | os.PathLike) else [] if items is None else list(items)


def _in_memory(image: ImageLike, boxes: Any) -> Example:
    if np.size(boxes) and np.shape(boxes)[-1] != 4:
        raise DataError(f"expected boxes of shape (n, 4), as x0, y0, x1, y1, not {np.shape(boxes)}")
    return fit_to_image(Example.of(read_gray(image), boxes))


def _pixels(example: Example) -> float:
    return example.width * example.height


def _hold_back(examples: Sequence[Example], groups: Sequence[Samples], rng: np.random.Generator) -> Mask:
    """Choose the validation images: the same fraction of those with objects as of those without.

    At most half of the objects of any one shape are held out.
    """
    held = np.zeros(len(examples), bool)
    with_objects = np.unique(np.concatenate([group.images for group in groups]))
    fraction = min(_HELD_BACK_FRACTION, _MAX_HELD_BACK_IMAGES / len(with_objects))
    for image in rng.permutation(with_objects):
        if held.sum() < math.ceil(fraction * len(with_objects)):
            held[image] = True
            held[image] = all(held[group.images].mean() <= 0.5 for group in groups)
    others = rng.permutation(np.setdiff1d(np.arange(len(examples)), with_objects))
    held[others[: int(fraction * len(others))]] = held.any()
    return held


def _fit(
    examples: Sequence[Example],
    used: Mask,
    shapes: Sequence[tuple[Samples, Plan]],
    recipe: Recipe,
    seed: int,
    advance: Advance,
) -> Detector:
    """Train a detector for each shape on the `used` examples, and combine them."""
    examples = [replace(e, exhaustive=e.exhaustive and is_used) for e, is_used in zip(examples, used, strict=True)]
    mined_fraction = min(_MINED_PIXELS / max(sum(_pixels(e) for e in examples if e.exhaustive), 1), 1)
    detectors = []
    for group, chosen in shapes:
        objects = group[used[group.images]]
        if chosen.any_angle:
            turns = [replace(objects, rolls=objects.rolls + quarter * np.pi / 2) for quarter in range(4)]
            objects = Samples.join(turns)
        training_set = TrainingSet(
            examples,
            objects,
            chosen.window,
            # Mining below the detector's own min_size gives more background, including parts of the objects.
            min_size=0.7 * chosen.min_size,
            seed=seed,
            mined_fraction=mined_fraction,
            advance=advance,
        )
        detectors.append(_fit_shape(Job(training_set, chosen, recipe.rounds), recipe))
    last = detectors[0].stages[-1]
    names = [f"keypoint_{k + 1}" for k in range(last.keypoints)] if isinstance(last, Refiner) else []
    names += [part.name for part in last.components] if isinstance(last, Components) else []
    return replace(detectors[0], other_shapes=tuple(detectors[1:]), landmark_names=tuple(names))


def _fit_shape(job: Job, recipe: Recipe) -> Detector:
    sieve = train_sieve(job)
    by_effort = sieve_thresholds(sieve, job.with_window_aspect(), job.plan.min_size)
    stages = recipe.train(job, sieve, by_effort[-1])
    # A later stage may add part of the sieve's score to its own. Every candidate's sieve score is at least the
    # sieve's threshold, so that much is no evidence of an object, and the later thresholds rise by it.
    weights = [stage.previous_score_weight if isinstance(stage, Refiner) else 0 for stage in stages]
    inherited = np.outer(by_effort, np.cumprod([1, *weights]))
    even_score = recipe.even_score + float(inherited[EFFORTS.index("balanced"), -1])
    return Detector(
        window=job.plan.window,
        stages=(sieve, *stages),
        merge=recipe.merge,
        stage_thresholds=(inherited + (0, *recipe.thresholds)).astype(np.float32),
        confidence_slope=recipe.log_odds_per_score,
        confidence_offset=-recipe.log_odds_per_score * even_score,
        min_size=job.plan.min_size,
    )


def _validate(detector: Detector, unseen: Sequence[Example]) -> Validation:
    matches = match(unseen, [detector.detect(example.image) for example in unseen])
    known = np.array([example.exhaustive for example in unseen])[matches.images]
    return Validation(len(unseen), matches.object_count, int(matches.hits.sum()), int((known & ~matches.hits).sum()))
