"""Turning a detector's scores into probabilities (Platt 1999)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import logit

from facesieve.arrays import Array, Mask
from facesieve.datasets.example import Example
from facesieve.detector import Detector
from facesieve.evaluation.matching import match

_PROBE_SLOPE = 0.02  # Log odds are scaled by this while they are measured, so that no float32 confidence rounds to 1.


def calibrate(detector: Detector, examples: Sequence[Example]) -> Detector:
    """Fit the detector's confidence to how often it is right on `examples`, which must not be training images.

    The detector's current slope and offset are the prior. They matter most when the examples are few or all easy.
    """
    slope, offset = detector.confidence_slope, detector.confidence_offset
    probe = replace(detector, confidence_slope=_PROBE_SLOPE * slope, confidence_offset=_PROBE_SLOPE * offset)
    judged = [example for example in examples if example.exhaustive or not example.ignored.all()]
    matches = match(judged, [probe.detect(example.image, threshold=0) for example in judged])
    # In a partly labelled image, a detection without a box may well be right.
    known = matches.hits | np.array([example.exhaustive for example in judged], bool)[matches.images]
    gain, shift = fit_confidence(logit(matches.confidence[known]) / _PROBE_SLOPE, matches.hits[known])
    return replace(detector, confidence_slope=round(gain * slope, 4), confidence_offset=round(gain * offset + shift, 4))


def fit_confidence(log_odds: Array, hits: Mask) -> tuple[float, float]:
    """The gain and shift that best correct the log odds. The prior is a gain of 1 and a shift of 0."""

    def cost(parameters: Array) -> float:
        corrected = np.exp(parameters[0]) * log_odds + parameters[1]
        return np.logaddexp(0, np.where(hits, -corrected, corrected)).sum() + parameters**2 @ (2, 0.25)

    log_gain, shift = minimize(cost, np.zeros(2), method="Nelder-Mead").x
    return float(np.exp(log_gain)), float(shift)
