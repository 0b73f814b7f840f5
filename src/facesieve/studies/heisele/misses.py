"""Where chapter 6's recipe falls short of the paper: which faces it misses, and how much is chance."""

from collections.abc import Sequence

import numpy as np

from facesieve.arrays import Array, Mask
from facesieve.datasets.example import Example
from facesieve.datasets.faces import is_drawn
from facesieve.evaluation.matching import Matches, match
from facesieve.evaluation.report import Section, Table
from facesieve.geometry import sizes
from facesieve.studies.claims import Estimate, claim
from facesieve.studies.cmu import read_cmu
from facesieve.studies.heisele import recipe
from facesieve.studies.heisele.setting import MAX_SIZE, MIN_SIZE
from facesieve.studies.lab import Lab

_PAPER = {9: 85.6, 75: 89.9}  # Percent found, by false positives.
_MAX_TILT = 10  # Degrees.
_MAX_TURN = 0.2  # The nose's distance from the face's midline, as a fraction of that between the eyes.


def run(lab: Lab) -> Section:
    pairs = zip(read_cmu(lab, drawn=True), recipe.detect(lab, recipe.train(lab).finished), strict=True)
    examples = read_cmu(lab)
    matches = match(examples, [found for example, found in pairs if not is_drawn(example)])
    rows = [
        (name, int(group.sum()), *(f"{100 * matches.found(count)[group].mean():.1f}" for count in _PAPER))
        for name, group in _groups(examples).items()
        if group.any()
    ]
    return Section(
        "What the recipe misses",
        "The paper leaves out twelve images of drawn and non-frontal faces, but does not name them. Here only drawings "
        "are left out. The table groups the faces by their published landmarks. A face is tilted if its eyes are over "
        f"{_MAX_TILT} degrees off level, and turned if its nose is off the midline by {_MAX_TURN} of the distance "
        "between them. The intervals resample the images, so they show how much a figure depends on which are chosen.",
        [
            Table("Faces found, %", ("Faces", "Number", "At 9 false positives", "At 75"), rows),
            *(
                claim(f"It finds {rate}% at {count}", "Percent found", _recall(examples, matches, count), above=rate)
                for count, rate in _PAPER.items()
            ),
        ],
    )


def _groups(examples: Sequence[Example]) -> dict[str, Mask]:
    """Each face is in the first group that it fits."""
    with_faces = [example for example in examples if not example.ignored.all()]
    heights = np.concatenate([sizes(e.boxes[~e.ignored])[:, 1] for e in with_faces])
    # As complex numbers, a division measures the nose along the line of the eyes.
    left, right, nose, *mouth = (np.concatenate([e.keypoints[~e.ignored] for e in with_faces]) @ (1, 1j)).T
    out_of_range = (heights < MIN_SIZE) | (heights > MAX_SIZE)
    tilted = np.abs(np.angle(right - left, deg=True)) > _MAX_TILT
    turned = np.abs(((nose - np.mean([left, right, *mouth], axis=0)) / (right - left)).real) > _MAX_TURN
    return {
        "Outside the 14 scales": out_of_range,
        "Tilted": tilted & ~out_of_range,
        "Turned": turned & ~tilted & ~out_of_range,
        "Upright and frontal": ~(turned | tilted | out_of_range),
    }


def _recall(examples: Sequence[Example], matches: Matches, false_positives: int) -> Estimate:
    faces = np.array([(~example.ignored).sum() for example in examples])

    def percent_found(images: Array) -> float:
        copies = np.bincount(images, minlength=len(examples))[matches.images]  # Of each detection.
        allowed = np.cumsum(copies * ~matches.hits) <= false_positives
        return float(100 * copies[matches.hits & allowed].sum() / faces[images].sum())

    return Estimate.resampled(percent_found, np.arange(len(examples)))
