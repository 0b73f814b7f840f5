"""From the arguments of `train` to examples, objects and class names."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from facesieve.datasets.classes import choose_classes, class_names, normalised_label, with_classes
from facesieve.datasets.example import BoxInfo, Example
from facesieve.datasets.fitting import fit_to_image
from facesieve.datasets.reading import read_background, read_dataset
from facesieve.errors import DataError
from facesieve.images import ImageLike
from facesieve.kernels.workers import available_cores
from facesieve.training.data.sampling import Samples, objects_of, read_pixels

log = logging.getLogger("facesieve.training")

_MAX_DECODING_THREADS = 8  # Each holds a whole image.


def read_examples(data: Any, boxes: Sequence[Any] | None, classes: Sequence[Any] | None, label: Any) -> list[Example]:
    """The labelled images, with the boxes of the classes that `label` names, or else of all."""
    wanted = [str(name) for name in _as_list(label)]
    if boxes is not None:
        for name, values in (("boxes", boxes), ("classes", classes)):
            if values is not None and len(values) != len(data):
                raise DataError(f"expected {name} for each of {len(data)} images, not for {len(values)}")
        names = [None] * len(data) if classes is None else classes
        return _chosen([_in_memory(*parts) for parts in zip(data, boxes, names, strict=True)], wanted)
    items = _as_list(data)
    if classes is not None:
        raise DataError("classes name the boxes, so give those too; to pick classes from annotations, use label")
    if items and all(isinstance(item, Example) for item in items):
        return _chosen([fit_to_image(example) for example in items], wanted)
    if not all(isinstance(item, str | os.PathLike) for item in items):
        raise DataError("expected paths of annotations, or images together with their boxes")
    return read_dataset(items, wanted)


def read_negatives(negatives: Any) -> list[Example]:
    groups = [
        read_background(n) if isinstance(n, str | os.PathLike) else [_in_memory(n, ())] for n in _as_list(negatives)
    ]
    return [replace(example, ignored=np.ones_like(example.ignored)) for group in groups for example in group]


def usable_labels(examples: Sequence[Example]) -> tuple[str, ...]:
    """The names of the classes that have objects."""
    names, classes = _object_names(examples), class_names(examples)
    if not names:
        raise DataError("there are no usable boxes to learn from")
    if len(classes) < 2:
        return classes or ("object",)
    labels = tuple(sorted(set(names), key=classes.index))
    for name in classes:
        if name not in labels:
            log.warning("the class %r has no usable boxes, so the model will not have it", name)
    return labels


def classified_objects(examples: Sequence[Example], labels: Sequence[str]) -> Samples:
    """The objects, with their classes as indices into `labels`."""
    classes = [labels.index(name) if len(labels) > 1 else 0 for name in _object_names(examples)]
    return replace(objects_of(examples), classes=np.array(classes, np.int64))


def decoding_threads() -> int:
    return min(available_cores(), _MAX_DECODING_THREADS)


def _object_names(examples: Sequence[Example]) -> list[str]:
    return [name for example in examples for name in example.labels[~example.ignored].tolist()]


def _chosen(examples: Sequence[Example], wanted: Sequence[str]) -> list[Example]:
    """What `read_dataset` does with the classes, for examples that are already in memory."""
    classes, is_only_class = choose_classes(examples, wanted or sorted(class_names(examples), key=normalised_label), ())
    return [with_classes(_with_box_info(example), classes, is_only_class) for example in examples]


def _with_box_info(example: Example) -> Example:
    return example if example.box_info else replace(example, box_info=(BoxInfo(),) * len(example.boxes))


def _as_list(items: Any) -> list[Any]:
    return [items] if isinstance(items, str | os.PathLike) else [] if items is None else list(items)


def _in_memory(image: ImageLike, boxes: Any, classes: Any = None) -> Example:
    if np.size(boxes) and np.shape(boxes)[-1] != 4:
        raise DataError(f"expected boxes of shape (n, 4), as x0, y0, x1, y1, not {np.shape(boxes)}")
    return fit_to_image(Example.of(read_pixels(image), boxes, classes))
