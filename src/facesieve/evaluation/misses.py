"""Why each missed object was missed.

The detections explain most misses: a box of another class, a box that fits badly, a low confidence. For the rest, a
model's first stage is run again on its own, to see whether it ever proposed the object.
"""

import enum
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from facesieve.arrays import Array, Mask
from facesieve.datasets.example import Example
from facesieve.detections import Detections
from facesieve.detector import Detector
from facesieve.evaluation.matching import MIN_IOU, ClassNumbers, Matches
from facesieve.geometry import ious
from facesieve.options import SearchOptions
from facesieve.progress import with_progress
from facesieve.scan.merging import MergeRule
from facesieve.scan.pyramid import LARGEST_OBJECT
from facesieve.scan.stage import Candidates

HIT_IOU = 0.5
BAD_BOX_IOU = 0.1  # A confident detection that overlaps an object this much was probably meant for it.


class Cause(enum.StrEnum):
    """In the order of the search."""

    OUTSIDE_SIZES = "outside the sizes searched"
    NEVER_A_CANDIDATE = "never a candidate"
    REJECTED_LATER = "rejected later"
    NOT_FOUND = "not found"  # For results from a file, in place of the three above.
    UNDER_THRESHOLD = "under the threshold"
    BADLY_BOXED = "badly boxed"
    WRONG_CLASS = "wrong class"


@dataclass(frozen=True)
class Miss:
    """An object without a detection of its class, at the threshold or over, with an IoU of 0.5 or more."""

    cause: Cause
    image: int  # The index of its example.
    box: Array
    label: str
    detection: int | None = None  # The index, among that image's detections, of the one that explains it.


@dataclass(frozen=True)
class Search:
    """A model, and the options that it was run with."""

    detector: Detector
    options: SearchOptions

    def heights(self, example: Example, box: Array) -> tuple[float, float]:
        """The least and the greatest height that are searched in this image, for objects of this box's shape."""
        width, height = np.maximum(box[2:] - box[:2], 1)
        shape = min(self.detector.shapes, key=lambda shape: abs(math.log(shape.window.aspect * height / width)))
        fitting = LARGEST_OBJECT * min(example.height, example.width / shape.window.aspect)  # 0 if the size is unknown.
        limits = self.options.get("max_size") or math.inf, fitting or math.inf
        return self.options.get("min_size") or shape.min_size, min(limits)

    def covers(self, example: Example, box: Array) -> bool:
        least, greatest = self.heights(example, box)
        extent = box[2:] - box[:2]
        sides = extent if self.options.get("rotation") == "any" else extent[1:]
        return bool(((least <= sides) & (sides <= greatest)).any())


def find_misses(
    examples: Sequence[Example],
    detections: Sequence[Detections],
    matches: Matches,
    threshold: float,
    search: Search | None = None,
) -> list[Miss]:
    """Every miss, with its cause. `matches` are at an IoU of `HIT_IOU`, and `detections` go below the threshold."""
    classes = ClassNumbers.of(examples, detections, by_name=True)
    own_detections = np.full(matches.object_count, -1)
    own_detections[matches.objects[matches.hits]] = matches.indices[matches.hits]
    first_stage = search and _first_stage_alone(search.detector)
    misses, first = [], 0
    for image, example in enumerate(with_progress(examples, "explaining misses")):
        objects, found = np.flatnonzero(~example.ignored), detections[image]
        own = own_detections[first : first + len(objects)]
        first += len(objects)
        is_searched = np.array([search is None or search.covers(example, box) for box in example.boxes[objects]], bool)
        evidence = _Evidence(
            ious(found.xyxy.astype(float), example.boxes[objects]),
            classes.agreement(image)[:, objects],
            found.confidence >= np.float32(threshold),
        )
        in_image = [
            Miss(cause, image, example.boxes[objects[index]], str(example.labels[objects[index]]), detection)
            for index, cause, detection in evidence.causes(own, is_searched)
        ]
        if search and first_stage and any(miss.cause is Cause.NOT_FOUND for miss in in_image):
            candidates = first_stage.detect(example.image, **search.options | {"threshold": 0})
            in_image = [_traced(miss, candidates) for miss in in_image]
        misses += in_image
    return misses


@dataclass(frozen=True)
class _Evidence:
    """How the detections and the objects of one image lie to each other."""

    overlaps: Array  # (detections, objects)
    is_same_class: Mask  # (detections, objects)
    is_confident: Mask  # (detections,)

    def causes(self, own: Array, is_searched: Mask) -> Iterator[tuple[int, Cause, int | None]]:
        """Each missed object, its cause, and the detection that shows it. `own` is each object's hit, or -1."""
        is_spare = np.ones(len(self.is_confident), bool)
        is_spare[own[own >= 0]] = False
        for index, (overlaps, is_same) in enumerate(zip(self.overlaps.T, self.is_same_class.T, strict=True)):
            if own[index] >= 0 and self.is_confident[own[index]]:
                continue
            is_confused = is_spare & ~is_same & (overlaps >= HIT_IOU)
            is_near = is_spare & is_same & (overlaps >= np.where(self.is_confident, BAD_BOX_IOU, MIN_IOU))
            # What the user sees comes first: a confident mistake says more than a faint hit.
            explanations = [(Cause.WRONG_CLASS, is_confused & self.is_confident)]
            if is_searched[index]:
                explanations += [
                    (Cause.BADLY_BOXED, is_near & self.is_confident),
                    (Cause.UNDER_THRESHOLD, np.arange(len(is_spare)) == own[index]),
                    (Cause.WRONG_CLASS, is_confused),
                    (Cause.BADLY_BOXED, is_near),
                ]
            for cause, shows_it in explanations:
                if shows_it.any():
                    detection = int(np.where(shows_it, overlaps, -1).argmax())
                    is_spare[detection] = cause is Cause.BADLY_BOXED  # One box may span several objects.
                    yield index, cause, detection
                    break
            else:
                yield index, Cause.NOT_FOUND if is_searched[index] else Cause.OUTSIDE_SIZES, None


def _traced(miss: Miss, candidates: Detections) -> Miss:
    if miss.cause is not Cause.NOT_FOUND:
        return miss
    was_proposed = (ious(candidates.xyxy, miss.box[None]) >= MIN_IOU).any()
    return replace(miss, cause=Cause.REJECTED_LATER if was_proposed else Cause.NEVER_A_CANDIDATE)


class _KeepAll(MergeRule):
    def check(self) -> None:
        pass

    def merge(self, candidates: Candidates) -> Candidates:
        return candidates


def _first_stage_alone(detector: Detector) -> Detector:
    """A detector that returns every candidate of the first stage, of every shape."""
    return replace(
        detector,
        stages=detector.stages[:1],
        stage_thresholds=detector.stage_thresholds[:, :1],
        merge=_KeepAll(),
        other_shapes=tuple(map(_first_stage_alone, detector.other_shapes)),
    )
