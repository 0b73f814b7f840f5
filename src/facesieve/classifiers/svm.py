"""Trained support vector machines, in the form that is fastest to run. A linear one is a `Linear`."""

import functools
from dataclasses import dataclass
from typing import Literal

import numpy as np

from facesieve.arrays import Array, Floats
from facesieve.classifiers.scorer import Scorer
from facesieve.kernels.compiler import kernel
from facesieve.kernels.matrix import Multiplier

Kernel = Literal["linear", "quadratic", "cubic", "gaussian"]
KERNELS = "linear", "quadratic", "cubic", "gaussian"


def apply_kernel(name: Kernel, products: Array, x: Array, y: Array, width: float) -> Array:
    """Compute x.y, (1 + x.y)^2, (1 + x.y)^3 or exp(-|x - y|^2 / width) for each pair of rows of `x` and `y`.

    `products` is `x @ y.T`, and may be overwritten.
    """
    if name == "linear":
        return products
    if name == "gaussian":
        return np.exp((2 * products - np.add.outer((x * x).sum(1), (y * y).sum(1))) / width)
    products += 1
    return np.multiply(products, products if name == "quadratic" else products * products, out=products)


@dataclass(frozen=True, eq=False)
class KernelSum(Scorer, kind="kernel-sum"):
    """The sum of `weights * K(x, vectors)`, plus `bias`, with x measured from `origin`."""

    kernel: Kernel
    vectors: Floats  # (m, inputs)
    weights: Floats  # (m,)
    bias: float
    width: float = 5.0  # Sigma squared, for the Gaussian kernel.
    origin: float = 0.0

    def check(self) -> None:
        self.require(self.kernel in KERNELS, f"the kernel must be one of {KERNELS}")
        self.require_array("vectors", np.float32, (None, None), 1e6)
        self.require_array("weights", np.float32, (len(self.vectors),), 1e9)
        self.require_number("bias", -1e9, 1e9)
        self.require_number("width", 1e-6, 1e9)
        self.require_number("origin", -1e6, 1e6)

    @property
    def inputs(self) -> int:
        return self.vectors.shape[1]

    @functools.cached_property
    def _multiply(self) -> Multiplier:
        return Multiplier(self.vectors.T, np.zeros(len(self.vectors)))

    def _score(self, features: Floats) -> Array:
        features = features - np.float32(self.origin)
        values = apply_kernel(self.kernel, self._multiply(features), features, self.vectors, self.width)
        return np.einsum("nm,m->n", values, self.weights, dtype=float) + self.bias


@dataclass(frozen=True, eq=False)
class Quadratic(Scorer, kind="quadratic"):
    """A degree-2 SVM as `x @ matrix @ x + x @ weights + bias`, whose cost does not grow with its support vectors."""

    matrix: Floats  # (inputs, inputs), upper triangular for speed
    weights: Floats
    bias: float

    def check(self) -> None:
        self.require_array("weights", np.float32, (None,), 1e9)
        self.require_array("matrix", np.float32, (self.inputs, self.inputs), 1e9)
        self.require_number("bias", -1e9, 1e9)

    @property
    def inputs(self) -> int:
        return len(self.weights)

    @functools.cached_property
    def _multiply(self) -> Multiplier:
        return Multiplier(self.matrix, self.weights)

    def _score(self, features: Floats) -> Array:
        return np.einsum("nd,nd->n", self._multiply(features), features) + self.bias


@dataclass(frozen=True, eq=False)
class Terms(Scorer, kind="terms"):
    """Some terms of a quadratic form: the sum of `weights * x[i] * x[j]`, where `x[size]` is 1."""

    size: int
    pairs: Array  # (terms, 2) uint16
    weights: Floats
    bias: float

    def check(self) -> None:
        self.require_number("size", 1, 65_535, whole=True)
        self.require_array("pairs", np.uint16, (None, 2), self.size)
        self.require_array("weights", np.float32, (len(self.pairs),), 1e9)
        self.require_number("bias", -1e9, 1e9)

    @property
    def inputs(self) -> int:
        return self.size

    def _score(self, features: Floats) -> Array:
        columns = np.ones((self.size + 1, len(features)), np.float32)
        columns[:-1] = features.T
        scores = np.full(len(features), self.bias, np.float32)
        _add_terms(columns, self.pairs, self.weights, scores)
        return scores


@kernel
def _add_terms(columns: Floats, pairs: Array, weights: Floats, scores: Floats) -> None:
    for term in range(len(pairs)):
        first, second, weight = columns[pairs[term, 0]], columns[pairs[term, 1]], weights[term]
        for n in range(len(scores)):
            scores[n] += weight * first[n] * second[n]
