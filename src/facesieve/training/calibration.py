"""Turning a detector's scores into probabilities (Platt 1999), and choosing its threshold."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import logit

from facesieve.arrays import Array, Mask
from facesieve.datasets.example import Example
from facesieve.detections import Detections
from facesieve.detector import Detector
from facesieve.evaluation.matching import MIN_IOU, match

_PROBE_SLOPE = 0.02  # Log odds are scaled by this while they are measured, so that no float32 confidence rounds to 1.
_PRIOR_STRENGTH = 2.0, 0.25  # The penalties on the squares of the gain's logarithm and of the shift.
_SHAPE_PRIOR_STRENGTH = 8.0, 2.0  # A shape departs from the calibration of them all only on good evidence.
_THRESHOLDS = np.arange(5, 96) / 100
_F1_SMOOTHING = 0.05  # The deviation of a Gaussian over thresholds, so that one lucky detection does not decide.


def calibrate(detector: Detector, examples: Sequence[Example], min_iou: float = MIN_IOU) -> Detector:
    """Fit each shape's confidence to how often it is right on `examples`, which must not be training images.

    The current slopes and offsets are the prior. They matter most when the examples are few or all easy.
    """
    judged = [example for example in examples if example.exhaustive or not example.ignored.all()]
    outcomes = []
    for shape in detector.shapes:
        probe = replace(_corrected(shape, _PROBE_SLOPE, 0, digits=12), other_shapes=())
        confidence, hits = judge(judged, [probe.detect(example.image, threshold=0) for example in judged], min_iou)
        outcomes.append((logit(confidence) / _PROBE_SLOPE, hits))
    all_log_odds, all_hits = map(np.concatenate, zip(*outcomes, strict=True))
    gain, shift = fit_confidence(all_log_odds, all_hits)
    shapes = [_corrected(shape, gain, shift) for shape in detector.shapes]
    if detector.other_shapes:
        for index, (log_odds, hits) in enumerate(outcomes):
            own = fit_confidence(gain * log_odds + shift, hits, _SHAPE_PRIOR_STRENGTH)
            shapes[index] = _corrected(shapes[index], *own)
    return replace(shapes[0], other_shapes=tuple(shapes[1:]))


def with_calibration_of(calibrated: Detector, detector: Detector) -> Detector:
    """Give `detector` the calibrations and the threshold of another with the same shapes."""
    shapes = [
        replace(shape, confidence_slope=source.confidence_slope, confidence_offset=source.confidence_offset)
        for shape, source in zip(detector.shapes, calibrated.shapes, strict=True)
    ]
    return replace(shapes[0], other_shapes=tuple(shapes[1:]), threshold=calibrated.threshold)


def judge(examples: Sequence[Example], detections: Sequence[Detections], min_iou: float) -> tuple[Array, Mask]:
    """The confidence of each detection that is known to be right or wrong, and whether it is right."""
    matches = match(examples, detections, min_iou)
    # In a partly labelled image, a detection without a box may well be right.
    known = matches.hits | np.array([example.exhaustive for example in examples], bool)[matches.images]
    return matches.confidence[known], matches.hits[known]


def fit_confidence(
    log_odds: Array, hits: Mask, prior_strength: tuple[float, float] = _PRIOR_STRENGTH
) -> tuple[float, float]:
    """The gain and shift that best correct the log odds. The prior is a gain of 1 and a shift of 0."""

    def cost(parameters: Array) -> float:
        corrected = np.exp(parameters[0]) * log_odds + parameters[1]
        return np.logaddexp(0, np.where(hits, -corrected, corrected)).sum() + parameters**2 @ prior_strength

    log_gain, shift = minimize(cost, np.zeros(2), method="Nelder-Mead").x
    return float(np.exp(log_gain)), float(shift)


def best_threshold(confidence: Array, hits: Mask, object_count: int) -> float:
    """The threshold with the best F1, the harmonic mean of precision and recall.

    Of those that are as good, it is the nearest to their middle, in log odds. On easy images that leaves the widest
    margin between the right detections and the false ones.
    """
    is_kept = confidence >= _THRESHOLDS[:, None]
    f1 = 2 * (is_kept & hits).sum(1) / (is_kept.sum(1) + object_count)
    weights = np.exp(-0.5 * ((_THRESHOLDS[:, None] - _THRESHOLDS) / _F1_SMOOTHING) ** 2)
    smoothed = weights @ f1 / weights.sum(1)
    best = _THRESHOLDS[smoothed >= smoothed.max() - 0.25 / object_count]
    middle = logit(best[[0, -1]]).mean()
    return float(best[np.abs(logit(best) - middle).argmin()])


def _corrected(detector: Detector, gain: float, shift: float, digits: int = 4) -> Detector:
    slope, offset = gain * detector.confidence_slope, gain * detector.confidence_offset + shift
    return replace(detector, confidence_slope=round(slope, digits), confidence_offset=round(offset, digits))
