"""The template: a linear later stage, for objects with too few examples to train a network."""

import functools
from dataclasses import dataclass

import numpy as np

from facesieve.arrays import Floats
from facesieve.classifiers.outputs import KEYPOINTS
from facesieve.classifiers.verifier import Refiner
from facesieve.features.base import Features
from facesieve.features.crops import crop_candidates
from facesieve.geometry import with_aspect
from facesieve.kernels.matrix import Multiplier
from facesieve.kernels.simd import LANES
from facesieve.scan.merging import MergeRule
from facesieve.scan.pyramid import Pyramid
from facesieve.scan.stage import Candidates

_CHUNK = 64


@dataclass(frozen=True, eq=False)
class Template(Refiner, kind="template"):
    """Its outputs are `features(crop) @ matrix + offsets`. They mean the same as a `Verifier`'s outputs."""

    features: Features
    matrix: Floats  # (features.size, 5 + 2 * keypoints)
    offsets: Floats
    box_height: float
    keypoints: int = 0
    merge_first: MergeRule | None = None
    previous_score_weight: float = 0.0
    max_change: float = 4.0

    def check(self) -> None:
        super().check()
        self.require_part("features", Features)
        self.require_array("matrix", np.float32, (self.features.size, KEYPOINTS + 2 * self.keypoints), 1e6)
        self.require_array("offsets", np.float32, self.matrix.shape[1:], 1e6)

    def describe(self) -> str:
        return f"linear template on {self.features.size:,} {self.features.kind} features"

    @functools.cached_property
    def _multiply(self) -> Multiplier:
        return Multiplier(self.matrix, self.offsets)

    def run(self, pyramid: Pyramid, candidates: Candidates | None, threshold: float) -> Candidates:
        assert candidates is not None
        boxes = with_aspect(candidates.boxes, pyramid.layout.window.aspect)
        reshaped = Candidates.of(boxes, candidates.scores, rolls=candidates.rolls, classes=candidates.classes)
        return super().run(pyramid, reshaped, threshold)

    def outputs(self, pyramid: Pyramid, candidates: Candidates) -> Floats:
        height, width = self.features.shape
        outputs = np.empty((len(candidates), len(self.offsets)), np.float32)

        def verify(start: int, stop: int) -> None:
            crops = np.empty(_CHUNK * height * width + LANES, np.uint8)
            for first in range(start, stop, _CHUNK):
                chunk = candidates.table[first : min(first + _CHUNK, stop)]
                crop_candidates(pyramid.levels, chunk, width, height, float(self.box_height), crops)
                patches = crops[: len(chunk) * height * width].reshape(-1, height, width)
                outputs[first : first + len(chunk)] = self._multiply(self.features.transform(patches))

        pyramid.workers.divide(verify, len(candidates), _CHUNK)
        return outputs
