"""Lowering the scores of detections that are smaller than any object in the training data."""

from dataclasses import dataclass

import numpy as np

from facesieve.geometry import sizes
from facesieve.model.parts import Part
from facesieve.scan.stage import Candidates


@dataclass(frozen=True, eq=False)
class SizePrior(Part, kind="size-prior"):
    """A box loses `penalty` from its score for each halving of its height below `usual_min_size`.

    A model searches far below the sizes that it was shown. There are many more places there to raise a false alarm.
    """

    usual_min_size: float  # In pixels of the full image.
    penalty: float

    def check(self) -> None:
        self.require_number("usual_min_size", 1e-3, 1e6)
        self.require_number("penalty", 0, 100)

    def apply(self, found: Candidates, zoom: float) -> Candidates:
        """The candidates, best first again. `zoom` is the full image's size over that of the searched one."""
        halvings = np.log2(np.maximum(self.usual_min_size / (zoom * sizes(found.boxes)[:, 1]), 1))
        scores = found.scores - self.penalty * halvings
        return found.with_scores(scores)[np.argsort(-scores, kind="stable")]
