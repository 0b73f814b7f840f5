"""Support vector machines, solved by LIBSVM."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC

from facesieve.arrays import Array, Floats, Mask
from facesieve.classifiers.scorer import Linear, Scorer
from facesieve.classifiers.svm import KERNELS, Kernel, KernelSum, Quadratic, apply_kernel
from facesieve.errors import OptionError
from facesieve.training.learners.base import Classifier

_SLACK = 0.01  # A sample outside the working set is a violator if it is further inside the margin than this.
_NEAR = 1.15  # Samples with a margin under this stay in the working set.
_TOLERATED_VIOLATORS = 0.02  # Training stops when there are this few violators for each support vector.


class SVM(Classifier):
    """An SVM with the kernel x.y, (1 + x.y)^2, (1 + x.y)^3 or exp(-|x - y|^2 / width).

    It trains by chunking (Osuna 1998): solve a working set, add the samples that violate the margin, and repeat until
    almost none do. That takes far less time and memory than solving the whole set at once. `chunk` is the most samples
    that one step adds; it is fastest at a few times the number of support vectors. If `max_iter` steps are not enough,
    it stops with a `ConvergenceWarning`.

    `origin` is subtracted from every feature. For features in 0..1, an origin near their mean gives more weight to a
    polynomial kernel's higher terms, and makes the problem better conditioned. With `warm_start`, the first working set
    is the samples near the margin of the previous fit.

    Attributes:
        support_: The indices of the support vectors.
        dual_coef_: Their multipliers, signed by class.
        n_iter_: The number of steps that it took.
    """

    def __init__(
        self,
        kernel: Kernel = "quadratic",
        C: float = 1.0,
        width: float = 5.0,
        origin: float = 0.0,
        warm_start: bool = False,
        chunk: int = 3000,
        max_iter: int = 200,
    ) -> None:
        self.kernel, self.C, self.width, self.origin, self.warm_start = kernel, C, width, origin, warm_start
        self.chunk, self.max_iter = chunk, max_iter

    def learn(self, features: Floats, is_object: Mask, weights: Array) -> Scorer:
        if self.kernel not in KERNELS:
            raise OptionError(f"kernel must be one of {', '.join(KERNELS)}, not {self.kernel!r}")
        if self.chunk < 1 or self.max_iter < 1:
            raise OptionError(f"chunk and max_iter must be 1 or more, not {self.chunk} and {self.max_iter}")
        signs, usable = np.where(is_object, 1, -1), weights > 0
        sides = [np.flatnonzero(usable & (signs == sign)) for sign in (-1, 1)]
        working = np.concatenate([side[:: len(side) // self.chunk + 1] for side in sides])
        if self.warm_start and hasattr(self, "scorer_"):
            near = np.flatnonzero(usable & (signs * self.scorer_.decision_function(features) < _NEAR))
            working = np.unique(np.concatenate([near, *(side[:100] for side in sides)]))
        for step in range(self.max_iter):
            self.n_iter_ = step + 1
            x = features[working].astype(float) - self.origin
            solver = SVC(C=self.C, kernel="precomputed", cache_size=1000)
            solver.fit(apply_kernel(self.kernel, x @ x.T, x, x, self.width), signs[working], weights[working])
            self.support_, self.dual_coef_ = working[solver.support_], solver.dual_coef_[0]
            scorer = self._freeze(x[solver.support_], float(solver.intercept_[0]))
            margins = signs * scorer.decision_function(features)
            violators = np.setdiff1d(np.flatnonzero(usable & (margins < 1 - _SLACK)), working)
            if len(violators) <= _TOLERATED_VIOLATORS * len(self.support_):
                return scorer
            worst = violators[np.argsort(margins[violators], kind="stable")[: self.chunk]]
            working = np.unique(np.concatenate([self.support_, working[margins[working] < _NEAR], worst]))
        warnings.warn(
            f"the SVM has not converged after {self.max_iter} steps: {len(violators):,} samples that it left out "
            "still violate its margin. Raise max_iter or chunk, or lower C.",
            ConvergenceWarning,
            stacklevel=2,
        )
        return scorer

    def _freeze(self, vectors: Array, bias: float) -> Scorer:
        weights, origin = self.dual_coef_, np.full(vectors.shape[1], self.origin)
        linear = weights @ vectors
        if self.kernel == "linear":
            return Linear(linear.astype(np.float32), float(bias - linear @ origin))
        if self.kernel == "quadratic" and vectors.shape[1] < max(2 * len(vectors), 400):
            # (1 + x.v)^2 = 1 + 2 x.v + (x.v)^2, and the weights sum to zero.
            square = (vectors.T * weights) @ vectors
            upper = (np.triu(square) + np.triu(square, 1)).astype(np.float32)
            bias += float(origin @ square @ origin - 2 * linear @ origin)
            return Quadratic(upper, (2 * linear - 2 * square @ origin).astype(np.float32), bias)
        return KernelSum(
            self.kernel, vectors.astype(np.float32), weights.astype(np.float32), bias, self.width, self.origin
        )
