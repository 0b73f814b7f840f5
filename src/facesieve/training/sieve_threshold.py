"""Setting a sieve's thresholds by the work that they leave to the next stage."""

import numpy as np

from facesieve.classifiers.sieve import Sieve
from facesieve.scan.pyramid import Pyramid
from facesieve.training.bootstrap import Course
from facesieve.training.sampling import is_background

_CANDIDATES = np.array([1e-4, 4e-4, 2e-3])  # Of background, for each pixel of the pyramid and each effort.
_IMAGES = 100


def sieve_thresholds(sieve: Sieve, course: Course, min_size: float) -> list[float]:
    """For each effort. Scores on the training objects would promise too much; those on background do not."""
    minable = [example for example in course.examples if example.exhaustive]
    scores, pixels = [np.empty(0, np.float32)], 0.0
    for example in minable[:: len(minable) // _IMAGES + 1]:
        pyramid = Pyramid(example.gray(), course.window, min_size)
        found = sieve.run(pyramid, None, -1e6)
        scores.append(found.scores[is_background(found.boxes, example)])
        pixels += pyramid.width * pyramid.height * (pyramid.layout.scales[pyramid.layout.scanned] ** 2).sum()
    ranked = np.append(-np.sort(-np.concatenate(scores)), -1e4)
    return ranked[np.minimum(_CANDIDATES * pixels, len(ranked) - 1).astype(int)].tolist()
