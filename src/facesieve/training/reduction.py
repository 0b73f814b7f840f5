"""Reducing the number of features (Heisele et al., chapter 3)."""

from typing import Literal

import numpy as np
from sklearn.decomposition import PCA

from facesieve.arrays import Array, Bytes, Floats, Mask
from facesieve.classifiers.svm import Quadratic, Terms
from facesieve.errors import OptionError
from facesieve.features.base import Features
from facesieve.features.projection import Projection
from facesieve.training.learners.svm import SVM

Ranking = Literal["plain", "weighted", "magnitude"]


def pca(source: Features, patches: Bytes, count: int) -> Projection:
    """The first `count` principal components of the patches' features."""
    fitted = PCA(count, svd_solver="covariance_eigh").fit(source.transform(patches).astype(float))
    return _projection(source, fitted.components_, fitted.mean_)


def ilc(source: Features, patches: Bytes, is_object: Mask, count: int, C: float = 1.0) -> Projection:
    """Iterative Linear Classification: find `count` directions, each the normal of a linear SVM.

    Each direction is projected out of the features before the next SVM is trained.
    """
    features = source.transform(patches).astype(float)
    mean = features.mean(0)
    features -= mean
    directions = []
    for _ in range(count):
        svm = SVM("linear", C).fit(features, is_object)
        normal = svm.dual_coef_ @ features[svm.support_]
        directions.append(normal / np.linalg.norm(normal))
        features -= np.outer(features @ directions[-1], directions[-1])
    return _projection(source, np.array(directions), mean)


def _projection(source: Features, directions: Array, mean: Array) -> Projection:
    return Projection(source, directions.T.astype(np.float32), (-directions @ mean).astype(np.float32))


def select_terms(svm: SVM, features: Floats, count: int, ranking: Ranking = "weighted") -> Terms:
    """Keep `count` of the N(N + 3) / 2 features in a degree-2 kernel's space, without retraining.

    `features` are those that the SVM was fitted on. The plain ranking is by |w_n|, and the weighted one by
    |w_n * sum(y_i * x_in)| over the support vectors, with x_i in the kernel's space. Those two are the paper's.
    The ranking by magnitude is by |w_n| * sum(|x_in|), in which the two classes do not cancel.
    """
    form = svm.scorer_
    if not isinstance(form, Quadratic):
        raise OptionError("only an SVM that runs as a quadratic form has terms to select")
    first, second = (index[:-1] for index in np.triu_indices(form.inputs + 1))
    coefficients = np.column_stack([form.matrix, form.weights])[first, second]
    if ranking == "plain":
        # In the kernel's space, the product of two different inputs has a factor of the square root of 2.
        importance = coefficients / np.where(first == second, 1, np.sqrt(2))
    else:
        vectors = np.column_stack([features[svm.support_], np.ones(len(svm.support_))])
        signed = (vectors.T * np.sign(svm.dual_coef_)) @ vectors
        sums = signed if ranking == "weighted" else np.abs(vectors.T) @ np.abs(vectors)
        importance = coefficients * sums[first, second]
    kept = np.argsort(-np.abs(importance), kind="stable")[:count]
    return Terms(form.inputs, np.column_stack([first, second])[kept].astype(np.uint16), coefficients[kept], form.bias)
