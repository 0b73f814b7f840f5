"""Choosing classes from those that a data set labels."""

import functools
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from facesieve.datasets.example import Example
from facesieve.errors import OptionError


@functools.lru_cache(maxsize=4096)
def normalised_label(label: str) -> str:
    """Normalise a class name, so that "Sign", "sign" and "sign." are equal.

    A single letter keeps its case, since "a" and "A" may be different classes.
    """
    label = unicodedata.normalize("NFKC", label).strip()
    return (label.casefold().rstrip(".") or label) if len(label) > 1 else label


def spellings(labels: Iterable[str]) -> dict[str, str]:
    """The first spelling of each class among the labels, keyed by its normalised name."""
    first: dict[str, str] = {}
    for label in filter(None, labels):
        first.setdefault(normalised_label(label), label)
    return first


def class_names(examples: Iterable[Example]) -> tuple[str, ...]:
    """The classes of a data set, in order. It is empty if the objects have no names."""
    return tuple(spellings(name for classes in dict.fromkeys(e.classes for e in examples) for name in classes).values())


def choose_classes(
    examples: Sequence[Example], wanted: Sequence[str], likely: Sequence[str]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Choose the classes, and return them and the data's other classes.

    They are the `wanted` ones; or else those of `likely` that the data has; or else all, sorted by name. In data
    without classes, one `wanted` label names the objects.
    """
    labels = [box.label for example in examples for box in example.box_info if box.label]
    present, chosen = spellings(labels), spellings(wanted)
    if unknown := [name for key, name in chosen.items() if key not in present]:
        if present:
            raise OptionError(f"there is no class {unknown[0]!r}; the classes are {listed_classes(examples)}")
        if len(chosen) > 1:
            raise OptionError("the boxes have no classes, so give at most one label, which names them")
    chosen = chosen or {key: name for key, name in spellings(likely).items() if key in present}
    chosen = chosen or dict(sorted(present.items()))
    return tuple(chosen.values()), tuple(name for key, name in sorted(present.items()) if key not in chosen)


def classes_for(labels: Sequence[str], examples: Sequence[Example]) -> dict[str, str]:
    """The examples' class for each of a detector's labels that they have.

    Names must agree, except that a detector of one class may be measured on any one class, and that objects without a
    name, whose class is "", are found by every label.
    """
    classes = spellings(class_names(examples))
    if not classes:
        return dict.fromkeys(labels, "")
    if named := {label: classes[key] for label in labels if (key := normalised_label(label)) in classes}:
        return named
    listed = listed_classes(examples) or ", ".join(classes.values())
    if len(labels) > 1:
        raise OptionError(f"none of the detector's classes ({', '.join(labels)}) is among those to measure: {listed}")
    if len(classes) > 1:
        raise OptionError(f"there are several classes, and none is {labels[0]!r}; pick one as the label: {listed}")
    return {labels[0]: next(iter(classes.values()))}


def listed_classes(examples: Sequence[Example]) -> str:
    """The classes and their numbers of boxes, for a message."""
    labels = [box.label for example in examples for box in example.box_info if box.label]
    names, counts = spellings(labels), Counter(map(normalised_label, labels))
    return ", ".join(f"{names[key]} ({count})" for key, count in counts.most_common())


def with_classes(example: Example, classes: tuple[str, ...], others: tuple[str, ...]) -> Example:
    """Keep the boxes of these classes, under these spellings, so that the others become background.

    A box without a class counts as the class if the data has only that one, and otherwise becomes an ignored region.
    """
    is_only_class = len(classes) + len(others) < 2
    names = spellings(classes) | {"": classes[0] if classes and is_only_class else ""}
    example = example.only(np.array([normalised_label(box.label) in names for box in example.box_info], bool))
    box_info = tuple(replace(box, label=names[normalised_label(box.label)]) for box in example.box_info)
    is_unknown = np.array([not box.label and not is_only_class for box in box_info], bool)
    return replace(
        example, ignored=example.ignored | is_unknown, box_info=box_info, classes=classes, other_classes=others
    )
