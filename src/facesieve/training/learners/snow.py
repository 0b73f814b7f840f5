"""SNoW: a sparse network of Winnow units (Roth, Yang and Ahuja 2000)."""

from typing import NamedTuple

import numpy as np

from facesieve.arrays import Array, Floats, Ints, Mask
from facesieve.classifiers.scorer import Scorer
from facesieve.classifiers.tables import Tables, to_levels
from facesieve.errors import OptionError
from facesieve.kernels.compiler import kernel
from facesieve.training.data.sampling import draw_by_weight
from facesieve.training.learners.base import Classifier


class WinnowRule(NamedTuple):
    """When and by how much Winnow changes its weights; see `SNoW`."""

    promotion: float
    demotion: float
    margin: float


class SNoW(Classifier):
    """One Winnow unit for each class. Inputs must lie in 0..1.

    Each input is quantised to one of `levels`, and a unit has a weight for each input and level, which starts at 1. A
    unit's activation is the mean of the weights that a sample selects. For a sample of the unit's own class, those
    weights are multiplied by `promotion` if the activation is under 1 + `margin`. For a sample of the other class, they
    are multiplied by `demotion` if it is over 1 - `margin`.

    The score is the object unit's activation minus the other's. Samples are shown in proportion to their weights. With
    `average`, the model is the mean of the models after each epoch in the second half of training.
    """

    def __init__(
        self,
        levels: int = 256,
        promotion: float = 1.1,
        demotion: float = 0.91,
        margin: float = 0.3,
        epochs: int = 3,
        average: bool = False,
        random_state: int | None = 0,
    ) -> None:
        self.levels, self.promotion, self.demotion, self.margin = levels, promotion, demotion, margin
        self.epochs, self.average, self.random_state = epochs, average, random_state

    def learn(self, features: Floats, is_object: Mask, weights: Array) -> Scorer:
        if not 2 <= self.levels <= 256 or self.epochs < 1:
            raise OptionError(f"levels must be 2 to 256 and epochs 1 or more, not {self.levels} and {self.epochs}")
        rng, active = np.random.default_rng(self.random_state), to_levels(features, self.levels)
        units = np.ones((features.shape[1], self.levels, 2), np.float32)
        rule = WinnowRule(float(self.promotion), float(self.demotion), float(self.margin))
        tables = []
        for _ in range(self.epochs):
            order = rng.permutation(draw_by_weight(weights, len(weights), rng.random()))
            winnow(np.ascontiguousarray(active), is_object, order, rule, units)
            tables.append((units[..., 1] - units[..., 0]) / np.float32(len(units)))
        return Tables(np.mean(tables[self.epochs // 2 if self.average else -1 :], axis=0))


@kernel
def winnow(active: Array, is_object: Mask, order: Ints, rule: WinnowRule, units: Floats) -> None:
    """Update `units`, (inputs, levels, 2), with the samples in `order`. Unit 1 is the object's."""
    inputs = len(units)
    for n in order:
        levels = active[n]
        against = in_favour = np.float32(0)
        for i in range(inputs):
            against += units[i, levels[i], 0]
            in_favour += units[i, levels[i], 1]
        for unit, activation in enumerate((against / inputs, in_favour / inputs)):
            is_own = is_object[n] == unit
            if activation <= 1 + rule.margin if is_own else activation >= 1 - rule.margin:
                rate = np.float32(rule.promotion if is_own else rule.demotion)
                for i in range(inputs):
                    units[i, levels[i], unit] *= rate
