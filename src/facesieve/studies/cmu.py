"""The CMU+MIT test set, as the studies use it."""

from collections.abc import Sequence
from typing import Any

from facesieve.datasets.example import Example
from facesieve.datasets.faces import is_drawn, read_set
from facesieve.detections import Detections
from facesieve.detector import Detector
from facesieve.progress import with_progress
from facesieve.scan.stage import Candidates
from facesieve.studies.lab import Lab


def read_cmu(lab: Lab, *, drawn: bool = False, quick_step: int = 4) -> list[Example]:
    """The test images, including those of drawn faces only with `drawn`. A quick run uses one in `quick_step`."""
    examples = read_set(lab.data, "test/cmu")[:: lab.size(1, quick_step)]
    return [example for example in examples if drawn or not is_drawn(example)]


def detect_all(detector: Detector, examples: Sequence[Example], **options: Any) -> list[Detections]:
    return [detector.detect(example.image, threshold=0, **options) for example in with_progress(examples, "detecting")]


def as_detections(merged: Candidates) -> Detections:
    """For matching, which needs only the order of the scores. They stand in for confidences."""
    return Detections(merged.boxes, merged.scores)
