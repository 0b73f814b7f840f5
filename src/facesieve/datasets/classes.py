"""Choosing one class from those that a data set labels."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from facesieve.datasets.example import Example
from facesieve.errors import OptionError


def normalised_label(label: str) -> str:
    """Normalise a class name, so that "Sign", "sign" and "sign." are equal.

    A single letter keeps its case, since "a" and "A" may be different classes.
    """
    label = unicodedata.normalize("NFKC", label).strip()
    return label.casefold().rstrip(".") if len(label) > 1 else label


def choose_label(examples: Sequence[Example], label: str | None, likely: str | None) -> tuple[str, bool]:
    """Choose the class, and return it with whether it is the only one.

    `likely` is chosen if there is no `label` and it is a class. In data without classes, `label` names the objects.
    """
    labels = [box.label for example in examples for box in example.box_info if box.label]
    counts, names = Counter(map(normalised_label, labels)), {normalised_label(name): name for name in reversed(labels)}
    if label is None and likely and normalised_label(likely) in counts:
        label = likely
    if not counts:
        return label or "", True
    if len(counts) == 1 if label is None else normalised_label(label) in counts:
        return label or labels[0], len(counts) == 1
    classes = ", ".join(f"{names[key]} ({count})" for key, count in counts.most_common())
    problem = "there are several classes" if label is None else f"there is no class {label!r}"
    raise OptionError(f"{problem}; pick one as the label: {classes}")


def with_label(example: Example, label: str, is_only: bool) -> Example:
    """Keep the boxes of one class, so that the others become background.

    A box without a class counts as that class if it is the only one, and otherwise becomes an ignored region.
    """
    labels = np.array([normalised_label(box.label) for box in example.box_info], str)
    marked = replace(example, ignored=example.ignored | ((labels == "") & (not is_only)), label=label)
    return marked.only((labels == "") | (labels == normalised_label(label)))
