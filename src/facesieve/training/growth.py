"""Learning the shape of a part: a rectangle grows while a bound on its SVM's error falls (Heisele et al., 7.3)."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.base import clone

from facesieve.arrays import Array, Bytes
from facesieve.classifiers.scorer import PatchClassifier
from facesieve.features.gray import EqualisedGray
from facesieve.features.masks import full_mask
from facesieve.training.bootstrap import TrainingSet
from facesieve.training.component_learner import PartPlan, gray_part
from facesieve.training.data.sampling import Pyramids
from facesieve.training.learners import SVM
from facesieve.training.patches import Jitter, PatchFormat, cut_patches, random_background
from facesieve.training.window_learner import fit_patches

_SVM = SVM(C=30, origin=0.5, chunk=700)  # The bound assumes a hard margin, which a large C approximates.

Extent = tuple[int, int, int, int]
"""Pixels to the left of, above, to the right of and below a seed pixel."""


@dataclass(frozen=True)
class Grown:
    extent: Extent
    bounds: tuple[float, ...]  # Rho at the start, and after each step that was kept.

    @property
    def size(self) -> tuple[int, int]:
        left, top, right, bottom = self.extent
        return left + right + 1, top + bottom + 1

    @property
    def offset(self) -> tuple[float, float]:
        """The offset of the rectangle's centre from the seed."""
        left, top, right, bottom = self.extent
        return (right - left) / 2, (bottom - top) / 2


def bound(svm: SVM, inputs: int) -> float:
    """The bound rho = R^2 w^2 of a fitted degree-2 SVM. The dimension of its feature space stands in for R^2.

    The sum of the multipliers stands in for w^2. It equals |w|^2 if the classes are separable, and otherwise adds C
    times the slack. So a part that is too small to separate the classes does not get a good bound.
    """
    return inputs * (inputs + 3) // 2 * float(np.abs(svm.dual_coef_).sum())


def grow(rho: Callable[[Extent], float], largest: tuple[int, int], start: int, max_leap: int = 3) -> Grown:
    """Grow a rectangle from `start` pixels around the seed, keeping each one-pixel step of a side that lowers `rho`.

    The paper stops when no side can step. But a small part's bound often rises before it falls, so this then tries a
    leap of all four sides together, by up to `max_leap` pixels.
    """
    extent: Extent = (start,) * 4
    bounds = [rho(extent)]

    def try_step(step: Array) -> bool:
        nonlocal extent
        left, top, right, bottom = np.add(extent, step).tolist()
        fits = left + right < largest[0] and top + bottom < largest[1]
        if fits and (trial := rho((left, top, right, bottom))) < bounds[-1]:
            extent = left, top, right, bottom
            bounds.append(trial)
            return True
        return False

    sides = itertools.cycle(np.eye(4, dtype=int))
    leaps = [np.full(4, pixels) for pixels in range(1, max_leap + 1)]
    while any(map(try_step, itertools.islice(sides, 4))) or any(map(try_step, leaps)):
        pass
    return Grown(extent, tuple(bounds))


def fit_part(objects: Bytes, seeds: Array, background: Bytes, extent: Extent) -> tuple[PatchClassifier, float]:
    """A part's classifier, and its rho. `seeds` is (n, 2): a position in each patch of `objects`."""
    parts, others = (cut_part(patches, seeds, extent) for patches in (objects, background))
    height, width = parts.shape[1:]
    features, svm = EqualisedGray(full_mask(width, height), plane=False), clone(_SVM)
    return fit_patches(features, svm, parts, others), bound(svm, features.size)


def part_bound(objects: Bytes, seeds: Array, background: Bytes) -> Callable[[Extent], float]:
    """Rho as a function of a part's extent."""
    return functools.cache(lambda extent: fit_part(objects, seeds, background, extent)[1])


def grow_component(objects: Bytes, seeds: Array, background: Bytes, largest: tuple[int, int], start: int = 1) -> Grown:
    """Grow a part around `seeds`, up to the width and height `largest`."""
    return grow(part_bound(objects, seeds, background), largest, start)


def cut_part(patches: Bytes, seeds: Array, extent: Extent) -> Bytes:
    """The rectangle around each patch's seed. The seeds repeat if there are more patches."""
    (left, top, right, bottom), (count, height, width) = extent, patches.shape
    x, y = np.resize(seeds, (count, 2)).astype(int).T
    rows = (y[:, None] + np.arange(-top, bottom + 1)).clip(0, height - 1)
    columns = (x[:, None] + np.arange(-left, right + 1)).clip(0, width - 1)
    return patches[np.arange(count)[:, None, None], rows[:, :, None], columns[:, None]]


def grow_parts(training_set: TrainingSet, jitter: Jitter, count: int = 600, max_parts: int = 6) -> tuple[PartPlan, ...]:
    """Grow a part around each keypoint. If there are more than `max_parts`, use keypoints that lie far apart."""
    rng, window = np.random.default_rng(training_set.seed), training_set.window
    patch_format = PatchFormat(window.width, window.height, window.box_height)
    objects = cut_patches(
        Pyramids.plain(training_set.examples, window), training_set.objects.draw(count, rng), patch_format, jitter, rng
    )
    background = random_background(training_set.examples, window, count, rng, window_fraction=0.05)
    usual, chosen = objects.keypoints.mean(0), [0]
    while len(chosen) < min(max_parts, len(usual)):
        distances = np.linalg.norm(usual[:, None] - usual[chosen], axis=2).min(1)
        distances[chosen] = -1
        chosen.append(int(distances.argmax()))
    plans = []
    for k in sorted(chosen):
        largest = window.width // 2, window.height // 2
        grown = grow_component(objects.pixels, objects.keypoints[:, k], background, largest, start=2)
        plans.append(gray_part(f"keypoint_{k + 1}", *grown.size, (k,), *grown.offset))
    return tuple(plans)
