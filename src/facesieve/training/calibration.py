"""Turning a detector's scores into probabilities (Platt 1999)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from facesieve.arrays import Array, Mask
from facesieve.datasets.example import Example
from facesieve.detector import Detector
from facesieve.errors import DataError
from facesieve.evaluation.matching import match

_GENTLE = 0.05  # A slope at which no score saturates a float32 confidence.


def calibrate(detector: Detector, examples: Sequence[Example]) -> Detector:
    """The detector with its confidence fitted to how often it is right on `examples`, unseen in training."""
    probe = replace(detector, confidence_slope=_GENTLE, confidence_offset=0.0)
    matches = match(examples, [probe.detect(example.image, threshold=0) for example in examples])
    if not matches.hits.any():
        raise DataError("the detector finds none of the held-back objects, so it cannot be calibrated")
    slope, offset = fit_confidence(logit(matches.confidence) / _GENTLE, matches.hits)
    return replace(detector, confidence_slope=slope, confidence_offset=offset)


def fit_confidence(scores: Array, hits: Mask) -> tuple[float, float]:
    """The slope and offset of the log odds. Platt's soft targets keep separable scores from diverging."""
    right, wrong = hits.sum(), (~hits).sum()
    targets = np.where(hits, (right + 1) / (right + 2), 1 / (wrong + 2))
    model = LogisticRegression(C=1e4).fit(
        np.tile(scores, 2)[:, None], np.repeat([1, 0], len(scores)), np.concatenate([targets, 1 - targets])
    )
    return round(max(float(model.coef_[0, 0]), _GENTLE), 4), round(float(model.intercept_[0]), 4)
