"""A lookup table (a tuning curve) for each input. SNoW and the band-pass classifier learn these."""

from dataclasses import dataclass

import numpy as np

from facesieve.arrays import Array, Floats
from facesieve.classifiers.scorer import Scorer
from facesieve.kernels.compiler import kernel


def to_levels(features: Array, levels: int) -> Array:
    """The bin of each feature, as a byte. The bins divide 0..1 evenly, and other values go to the nearest bin."""
    return np.clip(features * np.float32(levels), 0, levels - 1).astype(np.uint8)


@dataclass(frozen=True, eq=False)
class Tables(Scorer, kind="tables"):
    """The sum of `weights[i, bin of x[i]]`, plus `bias`."""

    weights: Floats  # (inputs, levels)
    bias: float = 0.0

    def check(self) -> None:
        self.require_array("weights", np.float32, (None, None), 1e9)
        self.require(self.weights.shape[1] <= 256, "there can be at most 256 levels")
        self.require_number("bias", -1e9, 1e9)

    @property
    def inputs(self) -> int:
        return len(self.weights)

    def _score(self, features: Floats) -> Array:
        scores = np.full(len(features), self.bias, np.float32)
        with np.errstate(invalid="ignore"):
            _look_up(to_levels(features, self.weights.shape[1]), self.weights, scores)
        return scores


@kernel
def _look_up(levels: Array, weights: Floats, scores: Floats) -> None:
    last = np.uint8(weights.shape[1] - 1)  # A NaN may have been cast to any byte, so indices are clamped.
    for i in range(len(weights)):
        table = weights[i]
        for n in range(len(scores)):
            scores[n] += table[min(levels[n, i], last)]
