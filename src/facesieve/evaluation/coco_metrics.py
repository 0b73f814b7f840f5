"""Average precision for each class, and its mean (mAP), exactly as COCO's benchmark defines them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from facesieve.arrays import Array, Ints, Mask
from facesieve.datasets.example import Example
from facesieve.detections import Detections
from facesieve.evaluation.matching import FALSE, NO_CLASS, ClassNumbers, assign_as_coco, overlaps

MIN_IOUS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)
_MAX_DETECTIONS = 100  # Of each class in each image.


@dataclass(frozen=True)
class ClassPrecisions:
    """Average precisions from 0 to 1, by class. A class without objects has none, and is left out of the means."""

    ap50: dict[str, float]  # A hit needs an IoU of 0.5 or more.
    ap50_95: dict[str, float]  # The mean over IoUs of 0.5, 0.55 and so on to 0.95.

    @property
    def map50(self) -> float:
        return sum(self.ap50.values()) / max(len(self.ap50), 1)

    @property
    def map50_95(self) -> float:
        return sum(self.ap50_95.values()) / max(len(self.ap50_95), 1)


def average_precisions(
    examples: Sequence[Example], detections: Sequence[Detections], *, by_name: bool = False
) -> ClassPrecisions:
    """Score each example's detections, which should be made with a threshold of 0.

    Objects without a name are of the class "". See `match` for `by_name`.
    """
    classes = ClassNumbers.of(examples, detections, by_name=by_name)
    confidences, numbers, hits, counted, objects = [], [], [], [], []
    for image in _in_order_of_id(examples):
        example, found = examples[image], detections[image]
        order = _best_of_each_class(found.confidence, classes.of_detections[image])
        table = (overlaps(found.xyxy, example) * classes.agreement(image))[order]
        boxes = assign_as_coco(table, example.ignored, MIN_IOUS)
        confidences.append(found.confidence[order])
        numbers.append(classes.of_detections[image][order])
        hits.append(boxes != FALSE)
        counted.append(~np.isin(boxes, np.flatnonzero(example.ignored)))
        objects += classes.of_boxes[image][~example.ignored].tolist()
    if not objects:
        return ClassPrecisions({}, {})

    ranking = np.argsort(-np.concatenate(confidences), kind="stable")
    ranked_numbers, is_hit, is_counted = (np.hstack(parts)[..., ranking] for parts in (numbers, hits, counted))
    by_class = {
        name: [
            _sampled_precision(hit[kept & (ranked_numbers == number)], count)
            for hit, kept in zip(is_hit, is_counted, strict=True)
        ]
        for number, name in enumerate(classes.names)
        if (count := objects.count(number))
    }
    return ClassPrecisions(
        {name: values[0] for name, values in by_class.items()},
        {name: float(np.mean(values)) for name, values in by_class.items()},
    )


def _in_order_of_id(examples: Sequence[Example]) -> list[int]:
    """The order in which pycocotools takes the images, which settles ties between equal confidences."""
    ids = [(isinstance(e.image_id, str), e.image_id or 0) for e in examples]
    return sorted(range(len(examples)), key=ids.__getitem__)


def _best_of_each_class(confidence: Array, numbers: Ints) -> Ints:
    """The indices of the detections that count in one image, best first."""
    order = np.argsort(-confidence, kind="stable")
    is_kept = numbers[order] != NO_CLASS
    if len(order) > _MAX_DETECTIONS:
        for number in np.unique(numbers):
            is_kept[np.flatnonzero(numbers[order] == number)[_MAX_DETECTIONS:]] = False
    return order[is_kept]


def _sampled_precision(hits: Mask, object_count: int) -> float:
    """The mean, over 101 recalls, of the best precision at that recall or more. `hits` are in order of confidence."""
    found = np.cumsum(hits)
    precision = np.append(found / np.arange(1, len(hits) + 1), 0)  # The 0 is for recalls that are never reached.
    best_from_here = np.maximum.accumulate(precision[::-1])[::-1]
    return float(best_from_here[np.searchsorted(found / object_count, _RECALLS)].mean())
