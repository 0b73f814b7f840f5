"""Ridge regression as a classifier, on the inputs or on band-pass functions of them."""

import numpy as np
from sklearn.linear_model import ridge_regression

from facesieve.arrays import Array, Floats, Mask
from facesieve.classifiers.scorer import Linear, Scorer
from facesieve.classifiers.tables import Tables
from facesieve.training.learners.base import Classifier


class Ridge(Classifier):
    """Least squares on targets of -1 and 1, with the penalty `alpha * |w|^2` (Hoerl and Kennard 1970).

    With `adapt_from=n`, `alpha` is the penalty for n samples and grows in proportion to their number, so
    that it keeps its effect as bootstrapping adds more. Fasel and Movellan propose this.
    """

    def __init__(self, alpha: float = 1.0, adapt_from: int | None = None) -> None:
        self.alpha, self.adapt_from = alpha, adapt_from

    def learn(self, features: Floats, is_object: Mask, weights: Array) -> Linear:
        alpha = self.alpha * (weights.sum() / self.adapt_from if self.adapt_from else 1)
        sample_weights, roots = (weights / weights.sum()).astype(np.float32), np.sqrt(weights).astype(np.float32)
        targets = np.where(is_object, np.float32(1), np.float32(-1))
        middle, level = sample_weights @ features, sample_weights @ targets
        centred = features - middle
        centred *= roots[:, None]
        slopes = ridge_regression(centred, (targets - level) * roots, alpha, solver="cholesky", check_input=False)
        return Linear(slopes.astype(np.float32), float(level - slopes @ middle))


class BandPass(Classifier):
    """Band-pass tuning functions, as Fasel and Movellan propose. Inputs must lie in 0..1.

    Each input passes through a Gaussian that is centred on its mean over the objects, and is `spread` times its
    standard deviation wide. Ridge regression then weighs the results.
    """

    def __init__(self, spread: float = 2.0, alpha: float = 1.0) -> None:
        self.spread, self.alpha = spread, alpha

    def learn(self, features: Floats, is_object: Mask, weights: Array) -> Scorer:
        objects, sample_weights = features[is_object], weights[is_object]
        middles = np.average(objects, 0, sample_weights).astype(np.float32)
        deviations = np.sqrt(np.average((objects - middles) ** 2, 0, sample_weights)).astype(np.float32)

        def tuning(values: Array) -> Array:
            return np.exp(-0.5 * ((values - middles) / (self.spread * deviations + 0.01)) ** 2)

        linear = Ridge(self.alpha).learn(tuning(features.clip(0, 1)), is_object, weights)
        curves = tuning((np.arange(256)[:, None] + 0.5) / 256) * linear.weights
        return Tables(curves.T.astype(np.float32), linear.bias)
