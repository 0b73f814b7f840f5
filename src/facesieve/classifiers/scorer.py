"""The interface of a trained classifier, and its pairing with features."""

from dataclasses import dataclass

import numpy as np

from facesieve.arrays import Array, Bytes, Floats
from facesieve.errors import OptionError
from facesieve.features.base import Features
from facesieve.model.parts import Part

CHUNK = 512
"""Windows scored at a time, so that their features stay in the cache."""


class Scorer(Part):
    """A trained classifier of feature vectors. It needs no scikit-learn to run."""

    @property
    def inputs(self) -> int:
        raise NotImplementedError

    def decision_function(self, features: Array) -> Floats:
        """A score for each row of (n, inputs) features; above 0 means the object."""
        if features.ndim != 2 or features.shape[1] != self.inputs:
            raise OptionError(f"expected features of shape (n, {self.inputs}), not {features.shape}")
        scores = np.empty(len(features), np.float32)
        for start in range(0, len(features), CHUNK):
            scores[start : start + CHUNK] = self._score(
                np.require(features[start : start + CHUNK], np.float32, ["C", "W"])
            )
        return scores

    def _score(self, features: Floats) -> Array:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Linear(Scorer, kind="linear"):
    weights: Floats
    bias: float

    def check(self) -> None:
        self.require_array("weights", np.float32, (None,), 1e9)
        self.require_number("bias", -1e9, 1e9)

    @property
    def inputs(self) -> int:
        return len(self.weights)

    def _score(self, features: Floats) -> Array:
        return np.einsum("nd,d->n", features, self.weights) + self.bias


@dataclass(frozen=True, eq=False)
class PatchClassifier(Part, kind="patch-classifier"):
    """A classifier of image patches: features, and a scorer of those features."""

    features: Features
    scorer: Scorer

    def check(self) -> None:
        self.require_part("features", Features)
        self.require_part("scorer", Scorer)
        self.require(self.features.size == self.scorer.inputs, "the scorer does not fit the features")

    def decision_function(self, patches: Bytes) -> Floats:
        """A score for each of (n, height, width) uint8 patches."""
        pieces = (patches[start : start + CHUNK] for start in range(0, max(len(patches), 1), CHUNK))
        return np.concatenate([self.scorer.decision_function(self.features.transform(p)) for p in pieces])


@dataclass(frozen=True, eq=False)
class Outputs(Features, kind="outputs"):
    """Features that are the scores of other classifiers, for a classifier that combines them."""

    classifiers: tuple[PatchClassifier, ...]

    def check(self) -> None:
        self.require_parts("classifiers", PatchClassifier)
        self.require(len({c.features.shape for c in self.classifiers}) == 1, "the windows differ in shape")

    @property
    def shape(self) -> tuple[int, int]:
        return self.classifiers[0].features.shape

    @property
    def size(self) -> int:
        return len(self.classifiers)

    def _transform(self, patches: Bytes) -> Array:
        return np.column_stack([classifier.decision_function(patches) for classifier in self.classifiers])
