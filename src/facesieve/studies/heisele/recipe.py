"""Chapter 6's classifier, and its scan of the CMU images."""

from dataclasses import dataclass, replace

import numpy as np

from facesieve.arrays import Bytes, Ints
from facesieve.classifiers.scorer import PatchClassifier
from facesieve.classifiers.svm import Quadratic
from facesieve.classifiers.window_stage import WindowStage, score_patches
from facesieve.detections import Detections
from facesieve.features.gray import EqualisedGray
from facesieve.progress import with_progress
from facesieve.scan.clustering import MaximumMerge
from facesieve.scan.windows import count_strips, windows_in_strip
from facesieve.studies.cmu import as_detections, read_cmu
from facesieve.studies.heisele.faces import blurred_faces
from facesieve.studies.heisele.non_faces import bootstrap_rounds
from facesieve.studies.heisele.setting import WINDOW, pyramid_of
from facesieve.studies.lab import Lab, cached

C = 0.005
"""Chosen on validation photos. The paper's chapter 4 has 1, which here is a hard margin."""

THRESHOLD = -1.0
MERGE = MaximumMerge.for_window(WINDOW)

SHORTLISTED_FRACTION = 0.01


@dataclass(frozen=True)
class Recipe:
    classifiers: tuple[PatchClassifier, ...]  # Before bootstrapping, and after each round.
    non_faces: Bytes

    @property
    def finished(self) -> PatchClassifier:
        return symmetric(self.classifiers[-1])


def symmetric(classifier: PatchClassifier) -> PatchClassifier:
    """The mean of a degree-2 SVM and its mirror image. That is again such an SVM, with each support vector mirrored.

    It stands in for training on every patch both ways round, which would take four times the memory.
    """
    features, form = classifier.features, classifier.scorer
    assert isinstance(features, EqualisedGray)
    assert isinstance(form, Quadratic)
    mirror = features.as_picture(np.arange(features.size))[:, ::-1][features.mask].astype(int)
    matrix = (form.matrix + form.matrix[np.ix_(mirror, mirror)]) / 2
    upper = np.triu(matrix) + np.tril(matrix, -1).T
    return replace(classifier, scorer=Quadratic(upper, (form.weights + form.weights[mirror]) / 2, form.bias))


@cached
def train(lab: Lab) -> Recipe:
    rounds = list(bootstrap_rounds(lab, blurred_faces(lab), C=C, rounds=lab.size(6, 2), added=16_288))
    return Recipe(tuple(classifier for classifier, _ in rounds), rounds[-1][1])


@cached
def shortlists(lab: Lab) -> list[Ints]:
    """Scan every window with the finished classifier. Keep, for each image, the best and all that pass."""
    classifier, kept = train(lab).finished, []
    for example in with_progress(read_cmu(lab, drawn=True), "scanning"):
        pyramid = pyramid_of(example)
        count = count_strips(pyramid.layout, 1)
        windows = np.sort(np.concatenate([windows_in_strip(pyramid.layout, 1, i, count) for i in range(count)]))
        scores = score_patches(classifier, pyramid, windows)
        kept.append(windows[scores >= min(THRESHOLD, float(np.quantile(scores, 1 - SHORTLISTED_FRACTION)))])
    return kept


def detect(lab: Lab, classifier: PatchClassifier, merge: MaximumMerge = MERGE) -> list[Detections]:
    """The detections among the shortlisted windows. For the finished classifier, they are those of a full scan."""
    return [
        as_detections(merge.merge(WindowStage(classifier).passing(pyramid_of(example), windows, THRESHOLD)))
        for example, windows in zip(read_cmu(lab, drawn=True), shortlists(lab), strict=True)
    ]
