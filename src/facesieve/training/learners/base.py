"""The base class of the classifiers."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from facesieve.arrays import Array, Floats, Mask
from facesieve.classifiers.scorer import Scorer
from facesieve.errors import DataError


class Classifier(ClassifierMixin, BaseEstimator):
    """A binary classifier. The label that sorts last is the object."""

    scorer_: Scorer

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = validate_data(self, X, y, dtype=np.float32, order="C")
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        if len(self.classes_) != 2:
            raise DataError(f"Only binary classification is supported, but y has {len(self.classes_)} classes")
        weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, float)
        if weights.shape != y.shape or not (weights >= 0).all() or not weights.any():
            raise DataError(f"sample_weight must be {len(y)} weights, none negative and not all zero")
        self.scorer_ = self.learn(X, y == self.classes_[1], weights)
        return self

    def learn(self, features: Floats, is_object: Mask, weights: Array) -> Scorer:
        """Train without the input checks of `fit`, for inner loops. An ordinary sample has a weight of 1."""
        raise NotImplementedError

    def decision_function(self, X: Any) -> Floats:
        check_is_fitted(self)
        return self.scorer_.decision_function(validate_data(self, X, dtype=np.float32, reset=False))

    def predict(self, X: Any) -> Array:
        is_object = self.decision_function(X) > 0
        return self.classes_[is_object.astype(int)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
