"""How one detector does on each class of a data set, which classes it confuses, and why it misses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from facesieve.arrays import Ints
from facesieve.datasets.classes import classes_for, normalised_label, spellings
from facesieve.datasets.example import Example
from facesieve.detections import Detections
from facesieve.detector import Detector
from facesieve.errors import DataError
from facesieve.evaluation.advice import advise
from facesieve.evaluation.coco_metrics import average_precisions
from facesieve.evaluation.matching import ClassNumbers, Matches, match
from facesieve.evaluation.misses import HIT_IOU, Cause, Miss, Search, find_misses
from facesieve.options import SearchOptions, checked
from facesieve.progress import with_progress


@dataclass(frozen=True)
class Figures:
    """For one class, or for all. The counts are at the threshold, and a hit needs an IoU of 0.5."""

    objects: int
    found: int
    false_positives: int
    map50: float | None  # As pycocotools gives it, from 0 to 1. None for a class without objects.
    map50_95: float | None

    @property
    def precision(self) -> float:
        return self.found / max(self.found + self.false_positives, 1)

    @property
    def recall(self) -> float:
        return self.found / max(self.objects, 1)


@dataclass(frozen=True)
class Confusion:
    """How many objects of each class were given each label, at the threshold.

    The last row of `counts` has the detections on no object, and the last column the objects that got no label.
    """

    classes: tuple[str, ...]  # The rows.
    labels: tuple[str, ...]  # The columns: `classes`, and then any other label that one of their objects was given.
    counts: Ints


@dataclass(frozen=True)
class Diagnosis:
    detections: list[Detections]  # For each example, also under the threshold, with the data set's class names.
    threshold: float | None  # None if every detection counts.
    overall: Figures
    classes: dict[str, Figures]  # Objects without a name are of the class "".
    confusion: Confusion
    misses: list[Miss]
    advice: dict[Cause, str]  # What to do about each cause that occurs.


def diagnose(detector: Detector, examples: Sequence[Example], **options: Unpack[SearchOptions]) -> Diagnosis:
    """Run the detector on the examples, and measure it. `options` are those of `Detector.detect`.

    Raises:
        OptionError: The detector's classes are not the examples'.
    """
    threshold = checked(options, detector.min_size)["threshold"]
    classes = classes_for(detector.labels, examples)
    detections = []
    for example in with_progress(examples, "detecting"):
        found = detector.detect(example.image, **options | {"threshold": 0})
        assert found.labels is not None
        detections.append(replace(found, labels=np.array([classes.get(n, n) for n in found.labels.tolist()], str)))
    return diagnose_detections(
        examples, detections, detector.threshold if threshold is None else threshold, Search(detector, options)
    )


def diagnose_detections(
    examples: Sequence[Example],
    detections: Sequence[Detections],
    threshold: float | None = None,
    search: Search | None = None,
) -> Diagnosis:
    """Measure any detector's detections, whose labels are the examples' class names.

    Without the `search` that made them, some misses are only "not found".
    """
    if all(example.ignored.all() for example in examples):
        raise DataError("there are no boxes to measure against")
    least = -np.inf if threshold is None else threshold
    matches = match(examples, detections, HIT_IOU, by_name=True)
    misses = find_misses(examples, detections, matches, least, search)
    precisions = average_precisions(examples, detections, by_name=True)
    numbers = ClassNumbers.of(examples, detections, by_name=True)

    def count(classes: Any) -> list[int]:
        return np.bincount(np.array(classes, np.int64), minlength=len(numbers.names)).tolist()

    is_counted = matches.confidence >= np.float32(least)
    detected = np.array([numbers.of_detections[i][j] for i, j in zip(matches.images, matches.indices, strict=True)])
    objects = count(np.concatenate([own[~e.ignored] for own, e in zip(numbers.of_boxes, examples, strict=True)]))
    found, false = (count(detected[is_counted & kind]) for kind in (matches.hits, ~matches.hits))
    classes = {
        name: Figures(objects[n], found[n], false[n], precisions.ap50.get(name), precisions.ap50_95.get(name))
        for n, name in enumerate(numbers.names)
    }
    return Diagnosis(
        detections=list(detections),
        threshold=threshold,
        overall=Figures(sum(objects), sum(found), sum(false), precisions.map50, precisions.map50_95),
        classes=classes,
        confusion=_confusion(classes, misses, detections, matches, least),
        misses=misses,
        advice=advise(misses, examples, detections, matches, least, search),
    )


def _confusion(
    classes: dict[str, Figures],
    misses: Sequence[Miss],
    detections: Sequence[Detections],
    matches: Matches,
    threshold: float,
) -> Confusion:
    rows = {normalised_label(name): row for row, name in enumerate(classes)}
    false_positives = set(zip(matches.images[~matches.hits], matches.indices[~matches.hits], strict=True))
    confused = []
    for miss in misses:
        if miss.cause is Cause.WRONG_CLASS:
            found = detections[miss.image][miss.detection]
            if found.labels is not None and found.confidence[0] >= np.float32(threshold):
                confused.append((miss, str(found.labels[0])))
    labels = spellings([*classes, *(label for _, label in confused)]) or {"": ""}
    columns = {key: column for column, key in enumerate(labels)}

    counts = np.zeros((len(rows) + 1, len(columns) + 1), np.int64)
    for row, figures in enumerate(classes.values()):
        counts[row, row], counts[row, -1] = figures.found, figures.objects - figures.found
        counts[-1, row] = figures.false_positives
    for miss, label in confused:
        row, column = rows[normalised_label(miss.label)], columns[normalised_label(label)]
        counts[row, column] += 1
        counts[row, -1] -= 1
        counts[-1, column] -= (miss.image, miss.detection) in false_positives
    return Confusion(tuple(classes), tuple(labels.values()), counts)
