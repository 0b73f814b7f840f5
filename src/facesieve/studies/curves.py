"""ROC curves of single windows, before any merging: the faces found against the fraction of background passed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from facesieve.arrays import Array, Ints
from facesieve.datasets.example import Example
from facesieve.evaluation.report import Plot, Table
from facesieve.geometry import centres, from_centres, sizes
from facesieve.progress import with_progress
from facesieve.scan.pyramid import Pyramid
from facesieve.scan.windows import boxes_of, windows_in_strip, windows_near
from facesieve.studies.claims import Estimate
from facesieve.training.data.sampling import is_background

Measure = Callable[[Pyramid, Ints], Mapping[str, Array]]
"""The scores that several classifiers give to the same windows."""


@dataclass(frozen=True)
class Curve:
    faces: Array  # Each face's score.
    rates: Array  # False-positive rates, in rising order.
    thresholds: Array  # The threshold that gives each rate.
    span: tuple[float, float]  # The rates that comparisons average over.

    @classmethod
    def of(cls, faces: Array, background: Array, span: tuple[float, float]) -> Self:
        ranks = np.unique(np.geomspace(1, len(background), 400).astype(int))
        return cls(faces, ranks / len(background), np.sort(background)[-ranks], span)

    def found(self, rates: Array) -> Array:
        """Whether each face is found at each false-positive rate, as (faces, rates) of 0 or 100."""
        return 100.0 * (self.faces[:, None] > np.interp(rates, self.rates, self.thresholds))

    def per_face(self) -> Array:
        return self.found(np.geomspace(*self.span, 20)).mean(1)

    def rate_at(self, detected: float, faces: Array) -> float:
        """The false-positive rate at the threshold that passes the fraction `detected` of the scores `faces`."""
        return float(np.interp(-np.quantile(faces, 1 - detected), -self.thresholds, self.rates))

    def gain_over(self, other: "Curve") -> Estimate:
        """The mean gain in detection rate over the span, in percentage points."""
        return Estimate.mean_of(self.per_face() - other.per_face())


def roc_items(title: str, curves: Mapping[str, Curve], **columns: Sequence[object]) -> list[Plot | Table]:
    """The plot, and a table of its readings with any further `columns`."""
    first = next(iter(curves.values()))
    rates = np.geomspace(max(first.span[0] / 10, first.rates[0]), min(10 * first.span[1], 1), 40)
    series = {name: (rates, curve.found(rates).mean(0)) for name, curve in curves.items()}
    rows = [
        (
            name,
            *(f"{rate:.1f}" for rate in (*curve.found(np.array(first.span)).mean(0), curve.per_face().mean())),
            *rest,
        )
        for (name, curve), *rest in zip(curves.items(), *columns.values(), strict=True)
    ]
    extra = (name.replace("_", " ").capitalize() for name in columns)
    heads = "Classifier", *(f"Found at FP rate {rate:g}, %" for rate in first.span), "Mean between", *extra
    return [Plot(title, "false positives per window", "faces found, %", series, "log"), Table(title, heads, rows)]


def face_scores(pyramid: Pyramid, example: Example, measure: Measure, radius: int) -> list[dict[str, float]]:
    """For each face, the best score within `radius` pixels and one level of its box."""
    factors = pyramid.layout.window.scale_step ** np.arange(-1, 2)[:, None]
    found = []
    for box in example.boxes[~example.ignored][:, None]:
        near = windows_near(pyramid.layout, from_centres(centres(box), sizes(box) * factors), radius)
        found.append({name: float(scores.max(initial=-1e6)) for name, scores in measure(pyramid, near).items()})
    return found


def scan_curves(
    examples: Sequence[Example],
    pyramid_of: Callable[[Example], Pyramid],
    measure: Measure,
    step: int,
    strips: int = 1,
    span: tuple[float, float] = (1e-5, 1e-4),
) -> dict[str, Curve]:
    """The curve of each classifier. The background is sampled every `step` pixels, in one of each image's `strips`."""
    rng, faces = np.random.default_rng(0), []
    background: list[Mapping[str, Array]] = []
    for example in with_progress(examples, "scanning"):
        pyramid = pyramid_of(example)
        faces += face_scores(pyramid, example, measure, radius=2)
        windows = windows_in_strip(pyramid.layout, step, int(rng.integers(strips)), strips)
        pieces = np.array_split(windows, len(windows) // 100_000 + 1)
        clear = [piece[is_background(boxes_of(pyramid.layout, piece), example)] for piece in pieces]
        background.append(measure(pyramid, np.concatenate(clear)))
    return {
        name: Curve.of(np.array([f[name] for f in faces]), np.concatenate([b[name] for b in background]), span)
        for name in background[0]
    }
