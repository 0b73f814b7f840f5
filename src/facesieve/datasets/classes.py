"""Choosing one class from those that a data set labels."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from facesieve.datasets.example import Example
from facesieve.errors import OptionError


def normalised_label(label: str) -> str:
    """The same for "Sign", "sign" and "sign.". Single letters keep their case, which may be the very point."""
    label = unicodedata.normalize("NFKC", label).strip()
    return label.casefold().rstrip(".") if len(label) > 1 else label


def choose_label(examples: Sequence[Example], label: str | None, likely: str | None) -> tuple[str, bool]:
    """The class, and whether it is the only one. In data without classes, `label` names the objects."""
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
    """Boxes of other classes become background. One without a class is the only class, or else ignored."""
    labels = np.array([normalised_label(box.label) for box in example.box_info], str)
    marked = replace(example, ignored=example.ignored | ((labels == "") & (not is_only)), label=label)
    return marked.only((labels == "") | (labels == normalised_label(label)))
