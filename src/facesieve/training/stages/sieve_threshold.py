"""Setting a sieve's thresholds: as high as its objects allow, and never so low that the next stage drowns."""

import numpy as np

from facesieve.classifiers.sieve import Sieve
from facesieve.geometry import ious
from facesieve.scan.pyramid import Pyramid
from facesieve.training.bootstrap import Course
from facesieve.training.data.sampling import is_background

# For each effort: the background to pass for each pixel of the pyramid, and how far to go from that
# threshold toward the weakest objects' scores.
_CANDIDATES = np.array([1e-4, 4e-4, 2e-3])
_BOLDNESS = np.array([0.8, 0.6, 0.0])
_HALF_TRUSTED = 100  # A sieve flatters the objects that it was trained on, and the more so the fewer they are.
_IMAGES = 100


def sieve_thresholds(sieve: Sieve, course: Course, min_size: float) -> list[float]:
    """One for each effort."""
    minable = [index for index, example in enumerate(course.examples) if example.exhaustive]
    shown = np.unique(course.objects.images).tolist()
    minable, shown = (group[:: len(group) // _IMAGES + 1] for group in (minable, shown))
    background, objects, pixels = [], [], 0.0
    for index in sorted({*minable, *shown}):
        example = course.examples[index]
        pyramid = Pyramid(example.gray(), course.window, min_size)
        found = sieve.run(pyramid, None, -1e6)
        overlaps = ious(course.objects.boxes[course.objects.images == index], found.boxes)
        objects += np.where(overlaps > 0.5, found.scores, -1e4).max(1, initial=-1e4).tolist()
        if index in minable:
            background.append(found.scores[is_background(found.boxes, example)])
            pixels += pyramid.width * pyramid.height * (pyramid.layout.scales[pyramid.layout.scanned] ** 2).sum()
    ranked = -np.sort(-np.concatenate([*background, [min(objects)]]))
    affordable = ranked[np.minimum(_CANDIDATES * pixels, len(ranked) - 1).astype(int)].clip(min=-100)
    count = course.objects.distinct()
    room = np.maximum(np.quantile(objects, 0.02) - affordable, 0)
    return (affordable + _BOLDNESS * count / (count + _HALF_TRUSTED) * room).tolist()
