"""The non-faces: random ones, and a pool of hard ones that every bootstrapped SVM draws from."""

from collections.abc import Iterator

import numpy as np

from facesieve.arrays import Bytes
from facesieve.classifiers.scorer import PatchClassifier
from facesieve.classifiers.window_stage import score_patches
from facesieve.loading import load
from facesieve.progress import with_progress
from facesieve.scan.pyramid import Pyramid
from facesieve.scan.windows import boxes_of, gather, windows_near
from facesieve.studies.heisele.faces import chapter_six_faces
from facesieve.studies.heisele.setting import GRAY, MIN_SIZE, WINDOW, read_training_set
from facesieve.studies.lab import Lab, cached
from facesieve.training.data.sampling import is_background, random_windows
from facesieve.training.learners import SVM
from facesieve.training.patches import random_background
from facesieve.training.recipes.frontal import SIEVE_THRESHOLDS
from facesieve.training.window_learner import fit_patches

_POOLED_FRACTION = 0.008  # Of random windows, those that are face-like enough for the pool.
_ROUNDS_PER_POOL = 4  # By then it has no false positives left.


@cached
def random_non_faces(lab: Lab, seed: int = 0) -> Bytes:
    examples = read_training_set(lab).examples[seed::3]
    return random_background(examples, WINDOW, lab.size(19_932, 5000), np.random.default_rng(seed))


@cached
def hard_pool(lab: Lab) -> Bytes:
    """The windows of the training photos that an SVM without bootstrapping finds most like faces."""
    scout = fit_patches(GRAY, SVM(C=0.003), chapter_six_faces(lab), random_non_faces(lab))
    threshold = np.quantile(scout.decision_function(random_non_faces(lab, seed=1)), 1 - _POOLED_FRACTION)
    return _mine(lab, scout, float(threshold))


def _mine(lab: Lab, classifier: PatchClassifier, threshold: float, *, again: bool = False) -> Bytes:
    """Background that scores over `threshold`.

    Scoring every window would take an hour. So this scores a random sample, and those that the sieve of `face-svm`
    passes. With `again`, it takes other scales, and also searches around the windows that come close.
    """
    shipped, rng, pool = load("face-svm"), np.random.default_rng(int(again)), []
    min_size = MIN_SIZE * WINDOW.scale_step ** (again / 2)
    for example in with_progress(read_training_set(lab).examples, "mining"):
        gray = example.gray()
        pyramid = Pyramid(gray, WINDOW, min_size)
        sieved = shipped.stages[0].run(Pyramid(gray, shipped.window, min_size), None, SIEVE_THRESHOLDS[-1])
        sampled = random_windows(pyramid, lab.size(0.018, 0.005), rng)
        windows = windows_near(pyramid.layout, np.concatenate([sieved.boxes, sampled.boxes]))
        if again:
            close = windows[score_patches(classifier, pyramid, windows) > threshold - 0.4]
            windows = windows_near(pyramid.layout, boxes_of(pyramid.layout, close), radius=1)
        windows = windows[score_patches(classifier, pyramid, windows) > threshold]
        windows = windows[is_background(boxes_of(pyramid.layout, windows), example)]
        pool.append(gather(pyramid, windows, GRAY.shape))
    return np.concatenate(pool)


def bootstrap_rounds(
    lab: Lab, faces: Bytes, *, C: float, rounds: int, added: int
) -> Iterator[tuple[PatchClassifier, Bytes]]:
    """A degree-2 SVM and its non-faces: first the random ones, then after each round of bootstrapping.

    A round adds the pool's worst false positives, down to the margin. All rounds together add up to `added`.
    """
    svm, non_faces, pool = SVM(C=C, warm_start=True), random_non_faces(lab), hard_pool(lab)
    yield (classifier := fit_patches(GRAY, svm, faces, non_faces)), non_faces
    for index, count in enumerate(map(len, np.array_split(range(added // lab.size(1, 4)), rounds))):
        if index == _ROUNDS_PER_POOL:
            pool = _mine(lab, classifier, -1.1, again=True)
        scores = classifier.decision_function(pool)
        worst = np.argsort(-scores, kind="stable")[: min(count, (scores > -1).sum())]
        non_faces, pool = np.concatenate([non_faces, pool[worst]]), np.delete(pool, worst, axis=0)
        yield (classifier := fit_patches(GRAY, svm, faces, non_faces)), non_faces
