"""The usual figures for a detector on a data set. Each is a fraction from 0 to 1, or a count."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from facesieve.arrays import Array
from facesieve.datasets.example import Example
from facesieve.detections import Detections
from facesieve.detector import Detector
from facesieve.evaluation.matching import Matches, match
from facesieve.geometry import sizes

FALSE_POSITIVES = (0, 9, 16, 75)
"""The counts that the classic papers report recall at."""


@dataclass(frozen=True)
class Summary:
    images: int
    objects: int
    recall: float
    false_positives: int
    recall_at: dict[int, float]  # By the number of false positives.
    ap35: float  # Average precision, where a hit needs an IoU of 0.35 or more.
    ap50: float  # The same at an IoU of 0.5. Both pool all classes; `average_precisions` gives mAP.
    recall_by_group: dict[str, float]  # By the examples' `group`.
    median_landmark_error: float | None


def evaluate(detector: Detector, examples: Sequence[Example], threshold: float | None = 0, **options: Any) -> Summary:
    """Run the detector and summarise. A threshold of 0 gives whole curves, and `None` uses the model's own."""
    return summarise(examples, [detector.detect(e.image, threshold=threshold, **options) for e in examples])


def summarise(examples: Sequence[Example], detections: Sequence[Detections], *, by_name: bool = False) -> Summary:
    matches = match(examples, detections, by_name=by_name)
    groups = np.array([e.group for e in examples for _ in e.boxes[~e.ignored]])
    found, errors = matches.found(), landmark_errors(examples, detections, matches)
    return Summary(
        images=len(examples),
        objects=matches.object_count,
        recall=matches.recall(),
        false_positives=int((~matches.hits).sum()),
        recall_at={count: matches.recall(count) for count in FALSE_POSITIVES},
        ap35=matches.average_precision(),
        ap50=match(examples, detections, 0.5, by_name=by_name).average_precision(),
        recall_by_group={g: float(found[groups == g].mean()) for g in np.unique(groups).tolist() if g},
        median_landmark_error=float(np.median(errors)) if len(errors) else None,
    )


def landmark_errors(examples: Sequence[Example], detections: Sequence[Detections], matches: Matches) -> Array:
    """For each hit with labelled keypoints, their mean error as a fraction of the box's sqrt(width * height)."""
    truths = [
        (points, np.sqrt(extent.prod()))
        for e in examples
        for points, extent in zip(e.keypoints[~e.ignored], sizes(e.boxes[~e.ignored]), strict=True)
    ]
    errors = []
    for hit in np.flatnonzero(matches.hits):
        (points, size), landmarks = truths[matches.objects[hit]], detections[matches.images[hit]].landmarks
        if landmarks is not None and landmarks.shape[1:] == points.shape and not np.isnan(points).all():
            errors.append(np.nanmean(np.linalg.norm(landmarks[matches.indices[hit]] - points, axis=1)) / size)
    return np.array(errors)
