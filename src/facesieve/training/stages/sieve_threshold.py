"""Choosing a sieve's thresholds: low enough to pass its objects, but not so low as to flood the next stage."""

from dataclasses import replace

import numpy as np

from facesieve.classifiers.sieve import Sieve
from facesieve.geometry import ious
from facesieve.training.bootstrap import TrainingSet
from facesieve.training.data.sampling import Pyramids, is_background

# For each effort, the background candidates to allow for each pixel of the pyramid. This sets the lowest threshold.
_CANDIDATES_PER_PIXEL = np.array([1e-4, 4e-4, 2e-3])
# For each effort, how far to raise the threshold from there toward the weakest objects' scores, from 0 to 1.
_STRICTNESS = np.array([0.8, 0.5, 0.0])
_OBJECTS_FOR_HALF_TRUST = (
    # Training objects score higher than new ones, above all when they are few. With this many, the raise is halved.
    100
)
_MAX_IMAGES = 100
# Large objects are in small levels, which give few candidates. At 1, all those levels would give about as many.
_LENIENCY = 0.6


def with_thresholds(sieve: Sieve, training_set: TrainingSet, min_size: float) -> tuple[Sieve, list[float]]:
    """The sieve with its `threshold_drop`, and its threshold for each effort. They are measured on training images."""
    minable = [index for index, example in enumerate(training_set.examples) if example.exhaustive]
    with_objects = np.unique(training_set.objects.images).tolist()
    minable, with_objects = (group[:: len(group) // _MAX_IMAGES + 1] for group in (minable, with_objects))
    pyramids = Pyramids(training_set.examples, training_set.window, min_size, np.empty(0, int), sieve.is_colour)
    background, objects, pixels = [], [], 0.0
    for index in sorted({*minable, *with_objects}):
        example, pyramid = pyramids.open(index, turned=False)
        found = sieve.run(pyramid, None, -1e6)
        overlaps = ious(training_set.objects.boxes[training_set.objects.images == index], found.boxes)
        objects += np.where(overlaps > 0.5, found.scores, -1e4).max(1, initial=-1e4).tolist()
        if index in minable:
            background.append(found.scores[is_background(found.boxes, example)])
            pixels += pyramid.width * pyramid.height * (pyramid.layout.scales[pyramid.layout.scanned] ** 2).sum()
    ranked = -np.sort(-np.concatenate([*background, [min(objects)]]))
    lowest = ranked[np.minimum(_CANDIDATES_PER_PIXEL * pixels, len(ranked) - 1).astype(int)].clip(min=-100)
    count = training_set.objects.distinct()
    gap = np.maximum(np.quantile(objects, 0.02) - lowest, 0)
    thresholds = lowest + _STRICTNESS * count / (count + _OBJECTS_FOR_HALF_TRUST) * gap
    score_per_doubling = (lowest[0] - lowest[-1]) / np.log2(_CANDIDATES_PER_PIXEL[-1] / _CANDIDATES_PER_PIXEL[0])
    return replace(sieve, threshold_drop=float(_LENIENCY * score_per_doubling)), thresholds.tolist()
