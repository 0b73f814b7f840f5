"""Training a template: a linear SVM for the score, and ridge regression for the box and the keypoints."""

import warnings
from dataclasses import dataclass, field

import numpy as np
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from facesieve.arrays import Array
from facesieve.classifiers.outputs import SCORE
from facesieve.classifiers.template import Template
from facesieve.features.base import Features
from facesieve.geometry import with_aspect
from facesieve.scan.merging import MergeRule
from facesieve.scan.pyramid import Pyramid
from facesieve.scan.stage import Candidates, Stage, run_stages
from facesieve.training.patches import Patches, PatchFormat
from facesieve.training.window_learner import labelled

_MAX_BACKGROUND = 6000  # LIBLINEAR takes 24 bytes for each feature of each patch.


@dataclass
class TemplateLearner:
    """Trains a `Template` on the candidates that `earlier_stages` give at `thresholds`.

    It keeps its patches from one round to the next.
    """

    earlier_stages: tuple[Stage, ...]
    thresholds: tuple[float, ...]
    patch_format: PatchFormat
    features: Features
    merge_first: MergeRule
    max_candidates: int = 3000  # The most to score in one image.
    C: float = 0.001
    alpha: float = 0.02  # The ridge penalty, for each patch.
    template: Template | None = field(default=None, init=False)

    def hard_negatives(self, pyramid: Pyramid, rng: np.random.Generator) -> Candidates:
        candidates = run_stages(self.earlier_stages, self.thresholds, pyramid)
        boxes = self.merge_first.merge(candidates).boxes
        boxes = boxes[rng.permutation(len(boxes))[: self.max_candidates if self.template else self.max_candidates // 4]]
        if self.template is None:
            return Candidates.of(boxes, 0)
        # Correcting a box makes background look more like the object, so learn from that too.
        corrected = self.template.run(pyramid, Candidates.of(boxes, 0), -1.0)
        boxes = np.concatenate([boxes, with_aspect(corrected.boxes, pyramid.layout.window.aspect)])
        scores = self.template.outputs(pyramid, Candidates.of(boxes, 0))[:, SCORE]
        return Candidates.of(boxes, 8 * scores)[scores > -1.1]

    def fit(self, objects: Patches, background: Patches, progress: tuple[int, int], rng: np.random.Generator) -> str:
        if self.template is None:
            self._objects, self._background = (
                self.features.transform(objects.pixels),
                self.features.transform(background.pixels),
            )
            self._corrections = self._fit_corrections(objects)
        else:
            self._background = np.concatenate([self._background, self.features.transform(background.pixels)])
            hardest = np.argsort(-self._background @ self.template.matrix[:, SCORE], kind="stable")
            self._background = self._background[np.sort(hardest[:_MAX_BACKGROUND])]
        features, is_object = labelled(self._objects, self._background)
        middle = features.mean(0)
        features -= middle
        with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
            svm = LinearSVC(C=self.C, dual=True, tol=0.05, max_iter=200, random_state=0).fit(features, is_object)
        matrix = np.column_stack([svm.coef_[0], self._corrections[:-1]]).astype(np.float32)
        offsets = np.r_[svm.intercept_ - svm.coef_[0] @ middle, self._corrections[-1]].astype(np.float32)
        keypoints = (len(offsets) - 5) // 2
        self.template = Template(
            self.features, matrix, offsets, self.patch_format.box_height, keypoints, self.merge_first
        )
        return f"{len(self._objects):,} objects, {len(self._background):,} negatives"

    def _fit_corrections(self, objects: Patches) -> Array:
        """Regress the box and keypoint corrections, as (features + 1, outputs). The last row has the offsets."""
        targets = objects.targets(self.patch_format)[:, 1:]
        complete = ~np.isnan(targets).any(1)
        if complete.mean() < 0.5:
            targets, complete = targets[:, :4], np.ones(len(targets), bool)
        ridge = linear_model.Ridge(self.alpha * complete.sum(), solver="cholesky")
        ridge.fit(self._objects[complete], targets[complete].astype(np.float32))
        return np.vstack([ridge.coef_.T, ridge.intercept_])
