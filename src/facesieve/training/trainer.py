"""Training a detector on a user's own objects: all that the recipes have in common.

It reads the data and holds some images out. It calibrates and validates a model that has not seen them, and then lets
the recipe learn from them too.
"""

import logging
from collections.abc import Generator, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from facesieve.arrays import Bytes
from facesieve.classifiers.components import Components
from facesieve.classifiers.verifier import Refiner
from facesieve.datasets.example import Example
from facesieve.detector import Detector
from facesieve.errors import OptionError
from facesieve.evaluation import average_precisions
from facesieve.training.calibration import best_threshold, calibrate, judge, with_calibration_of
from facesieve.training.data.reading import (
    classified_objects,
    decoding_threads,
    read_examples,
    read_negatives,
    usable_labels,
)
from facesieve.training.data.sampling import read_pixels
from facesieve.training.data.splitting import hold_out, thumbnail
from facesieve.training.recipes import custom
from facesieve.training.recipes.default import default_recipe
from facesieve.training.recipes.planning import default_min_size
from facesieve.training.task import Recipe, Task

log = logging.getLogger("facesieve.training")


def _network(task: Task) -> Generator[Detector, None, None]:
    from facesieve.training.recipes.fine_tuning import fine_tune  # Only this recipe imports PyTorch.

    return fine_tune(task)


RECIPES: dict[str, Recipe] = {"default": default_recipe, "network": _network, **custom.RECIPES}

_MIN_IOU = 0.5
_MAX_DECODED_PIXELS = 150_000_000  # A data set with no more pixels than this is decoded once and kept in memory.
_MIN_CHROMA, _MIN_COLOUR_FRACTION = 6, 0.2  # Data has colour if this fraction of its images have this much somewhere.


@dataclass(frozen=True)
class Validation:
    """How a model trained without the held-out images did on them. A hit needs the right class and an IoU of 0.5."""

    images: int
    objects: int
    found: int  # At the model's threshold, like the next.
    false_positives: int
    ap50: Mapping[str, float]  # For each class that the images have. It is empty if they are only partly labelled.

    def __str__(self) -> str:
        precision, recall = self.found / max(self.found + self.false_positives, 1), self.found / self.objects
        mean = f"mAP50 {100 * np.mean(list(self.ap50.values())):.1f}, " if self.ap50 else ""
        return (
            f"{mean}precision {precision:.0%}, recall {recall:.0%} on {self.images} held-out images "
            f"({self.found} of {self.objects} found at IoU {_MIN_IOU}, {self.false_positives} false)"
        )


def train(
    data: Any,
    boxes: Sequence[Any] | None = None,
    classes: Sequence[Any] | None = None,
    *,
    label: str | Iterable[str] | None = None,
    recipe: str = "default",
    negatives: Any = (),
    partly_labelled: bool = False,
    mirror: bool | None = None,
    seed: int = 0,
) -> tuple[Detector, Validation | None]:
    """See `facesieve.train`. There is no validation if too few unrelated images have objects."""
    if recipe not in RECIPES:
        raise OptionError(f"recipe must be one of {', '.join(RECIPES)}, not {recipe!r}")
    examples = [
        replace(e, exhaustive=e.exhaustive and not (partly_labelled and len(e.boxes)))
        for e in read_examples(data, boxes, classes, label)
    ]
    task = prepare([*examples, *read_negatives(negatives)], mirror, seed)
    detectors = RECIPES[recipe](task)
    detector, validation = replace(next(detectors), labels=task.labels), None
    if task.held_out.any():
        unseen = [example for example, is_held_out in zip(task.examples, task.held_out, strict=True) if is_held_out]
        trial, validation = _validate(calibrate(detector, unseen, _MIN_IOU), unseen)
        detector = with_calibration_of(trial, replace(next(detectors, trial), labels=task.labels))
    detectors.close()
    description = f"Trained by the recipe {recipe} on {len(task.objects):,} objects"
    description += f"; {validation}" * bool(validation)
    return replace(detector, landmark_names=_landmark_names(detector), description=description), validation


def prepare(examples: Sequence[Example], mirror: bool | None, seed: int) -> Task:
    """Look at each image once, and choose what does not depend on the recipe."""
    labels = usable_labels(examples)
    objects = classified_objects(examples, labels)
    fits_in_memory = sum(example.width * example.height for example in examples) <= _MAX_DECODED_PIXELS

    def decode(example: Example) -> tuple[Example, Bytes]:
        pixels = read_pixels(example.image)
        return replace(example, image=pixels) if fits_in_memory else example, thumbnail(pixels)

    with ThreadPoolExecutor(decoding_threads()) as pool:
        decoded, thumbnails = zip(*pool.map(decode, examples), strict=True)
    has_colour = np.ptp(thumbnails, axis=3).max((1, 2)) >= _MIN_CHROMA
    task = Task(
        examples=decoded,
        objects=objects,
        held_out=hold_out(examples, np.array(thumbnails), objects, np.random.default_rng(seed)),
        labels=labels,
        min_size=default_min_size(examples, objects),
        is_colour=bool(has_colour[np.unique(objects.images)].mean() >= _MIN_COLOUR_FRACTION),
        mirror=mirror,
        seed=seed,
    )
    counts = ", ".join(f"{name} ({count})" for name, count in zip(labels, np.bincount(objects.classes), strict=True))
    log.info("%d images, of which %d are held out; objects: %s", len(examples), task.held_out.sum(), counts)
    return task


def _validate(detector: Detector, unseen: Sequence[Example]) -> tuple[Detector, Validation]:
    """The detector with its best threshold, and its figures."""
    detections = [detector.detect(example.image, threshold=0) for example in unseen]
    confidence, hits = judge(unseen, detections, _MIN_IOU)
    object_count = sum(int((~example.ignored).sum()) for example in unseen)
    threshold = best_threshold(confidence, hits, object_count)
    kept = hits[confidence >= threshold]
    ap50 = average_precisions(unseen, detections).ap50 if all(example.exhaustive for example in unseen) else {}
    validation = Validation(len(unseen), object_count, int(kept.sum()), int((~kept).sum()), ap50)
    return replace(detector, threshold=threshold), validation


def _landmark_names(detector: Detector) -> tuple[str, ...]:
    last = detector.stages[-1]
    if isinstance(last, Components):
        return tuple(part.name for part in last.components)
    return tuple(f"keypoint_{k + 1}" for k in range(last.keypoints)) if isinstance(last, Refiner) else ()
