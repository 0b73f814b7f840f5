"""Stages that score windows on the pixel grid: all of them, or those near the candidates so far."""

from dataclasses import dataclass

import numpy as np

from facesieve.arrays import Floats, Ints
from facesieve.classifiers.scorer import CHUNK, PatchClassifier
from facesieve.scan.pyramid import Pyramid, Window
from facesieve.scan.stage import Candidates, Stage
from facesieve.scan.windows import boxes_of, count_strips, gather, windows_in_strip, windows_near

_WINDOWS_PER_TASK = 2000


class GridStage(Stage):
    """A stage that scores windows where they lie in the pyramid, without cropping or rotating them."""

    step: int  # As the first stage: pixels from one window to the next.
    search_radius: int  # As a later stage: the pixels to search around each candidate.

    def check(self) -> None:
        self.require_number("step", 1, 16, whole=True)
        self.require_number("search_radius", 0, 4, whole=True)

    def score(self, pyramid: Pyramid, addresses: Ints) -> tuple[Floats, Floats]:
        """The score of each window, and its (n, k, 2) keypoints. The addresses must be sorted."""
        raise NotImplementedError

    def passing(self, pyramid: Pyramid, addresses: Ints, threshold: float) -> Candidates:
        """The windows that score `threshold` or more, as candidates."""
        scores, keypoints = self.score(pyramid, addresses)
        passed = np.flatnonzero(scores >= threshold)
        return Candidates.of(boxes_of(pyramid.layout, addresses[passed]), scores[passed], keypoints[passed])

    def run(self, pyramid: Pyramid, candidates: Candidates | None, threshold: float) -> Candidates:
        layout, divide = pyramid.layout, pyramid.workers.divide
        if candidates is None:
            count = count_strips(layout, self.step)

            def scan(start: int, stop: int) -> Candidates:
                strips = (windows_in_strip(layout, self.step, index, count) for index in range(start, stop))
                return Candidates.join([self.passing(pyramid, windows, threshold) for windows in strips])

            return Candidates.join(divide(scan, count))
        near = windows_near(layout, candidates.boxes, self.search_radius)

        def verify(start: int, stop: int) -> Candidates:
            return self.passing(pyramid, near[start:stop], threshold)

        return Candidates.join(divide(verify, len(near), _WINDOWS_PER_TASK))


@dataclass(frozen=True, eq=False)
class WindowStage(GridStage, kind="window-stage"):
    """One classifier on the whole window."""

    classifier: PatchClassifier
    step: int = 1
    search_radius: int = 0

    def check(self) -> None:
        super().check()
        self.require_part("classifier", PatchClassifier)

    def check_place(self, window: Window, *, first: bool) -> None:
        self.require(self.classifier.features.shape == (window.height, window.width), "it does not fit the window")

    def describe(self) -> str:
        features = self.classifier.features
        return f"{self.classifier.scorer.kind} classifier on {features.size} {features.kind} features"

    def score(self, pyramid: Pyramid, addresses: Ints) -> tuple[Floats, Floats]:
        return score_patches(self.classifier, pyramid, addresses), np.empty((len(addresses), 0, 2), np.float32)


def score_patches(classifier: PatchClassifier, pyramid: Pyramid, addresses: Ints) -> Floats:
    scores = np.empty(len(addresses), np.float32)
    for start in range(0, len(addresses), CHUNK):
        patches = gather(pyramid, addresses[start : start + CHUNK], classifier.features.shape)
        scores[start : start + CHUNK] = classifier.decision_function(patches)
    return scores
