"""Chapter 7.3: growing components from seed points."""

from dataclasses import dataclass, replace

import numpy as np

from facesieve.arrays import Array, Bytes
from facesieve.datasets.faces import read_set
from facesieve.datasets.heads import Studio, read_heads
from facesieve.evaluation.pictures import outline
from facesieve.evaluation.report import Gallery, Plot, Section, Table
from facesieve.scan.pyramid import Window
from facesieve.studies.claims import Estimate, claim
from facesieve.studies.lab import Lab
from facesieve.training.growth import Extent, Grown, cut_part, fit_part, grow, part_bound
from facesieve.training.patches import random_background

_TURNED = Studio(65, 85, box_height=75, azimuth=(-45, 45), roll=(0, 0), varied=False)
_FRONTAL = replace(_TURNED, azimuth=(-5, 5))

_SEEDS = {"eye": (0,), "nose": (2,), "mouth": (3, 4)}  # The keypoints that each lies between.
_PAPER: dict[str, Extent] = {"eye": (12, 4, 11, 3), "nose": (3, 2, 2, 1), "mouth": (15, 6, 14, 5)}
_START: Extent = 1, 1, 1, 1
_LARGEST = 32, 32
_HEADS = 200  # With the paper's seven, the grown eye fits those heads and errs more than its seed on others.


@dataclass(frozen=True)
class _Sample:
    faces: Bytes
    seeds: dict[str, Array]  # For each part, its position in each face.
    background: Bytes


def _draw(lab: Lab, studio: Studio, seed: int) -> _Sample:
    count, window = lab.size(4500, 700), Window(studio.width, studio.height, studio.width, studio.height)
    faces = read_heads(lab.data / "heads/heads.npz", _HEADS, seed).render(count, studio, seed)
    keypoints = np.concatenate([face.keypoints for face in faces])
    scenery = read_set(lab.data, "train/scenery")[seed::2]
    return _Sample(
        np.array([face.image for face in faces]),
        {name: keypoints[:, between].mean(1) for name, between in _SEEDS.items()},
        random_background(scenery, window, count, np.random.default_rng(seed)),
    )


def _mistakes(training: _Sample, test: _Sample, name: str, extent: Extent) -> Array:
    """100 for each test patch that a part of this extent gets wrong, and 0 for the others."""
    classifier = fit_part(training.faces, training.seeds[name], training.background, extent)[0]
    faces, others = (cut_part(patches, test.seeds[name], extent) for patches in (test.faces, test.background))
    return 100.0 * np.concatenate([classifier.decision_function(faces) <= 0, classifier.decision_function(others) > 0])


def run(lab: Lab) -> Section:
    training, test, frontal = _draw(lab, _TURNED, 0), _draw(lab, _TURNED, 1), _draw(lab, _FRONTAL, 0)
    bounds = {name: part_bound(training.faces, at, training.background) for name, at in training.seeds.items()}
    frontal_bounds = {name: part_bound(frontal.faces, at, frontal.background) for name, at in frontal.seeds.items()}
    stepped = {name: grow(rho, _LARGEST, start=1, max_leap=0) for name, rho in bounds.items()}
    grown = {name: grow(rho, _LARGEST, start=1) for name, rho in bounds.items()}
    unturned = {name: grow(rho, _LARGEST, start=1, max_leap=0) for name, rho in frontal_bounds.items()}
    rows, gains = [], {}
    for name in _SEEDS:
        extents = _START, stepped[name].extent, grown[name].extent, _PAPER[name]
        mistakes = [_mistakes(training, test, name, extent) for extent in extents]
        cells = (f"{_size(extent)}: {wrong.mean():.2f}" for extent, wrong in zip(extents, mistakes, strict=True))
        rows.append((name, *cells, _size(unturned[name].extent)))
        gains[name] = Estimate.mean_of(mistakes[0] - mistakes[2])
    radii = np.array([1, 2, 3, 4, 6, 8, 11])
    squares = {name: (2 * radii + 1, [rho((r, r, r, r)) for r in radii.tolist()]) for name, rho in bounds.items()}
    areas = {name: np.prod(part.size) for name, part in grown.items()}
    nose_fraction = Estimate.exact(areas["nose"] / min(areas["eye"], areas["mouth"]))
    columns = "Component", "The seed", "By steps alone", "With leaps", "The paper's size", "By steps, on frontal faces"
    return Section(
        "Growing components",
        f"3x3 seeds grow on 4,500 rendered 65x85 faces of {_HEADS} heads, turned up to 45 degrees either way in depth, "
        "against as many random non-faces. "
        "The SVMs have degree 2 and C = 30, on equalised pixels. The paper's rule stops when no "
        "side can move by a pixel. The plot shows that this can be a local minimum of the bound, so growth here also "
        "tries leaps of all four sides, up to a size of 32x32. The verdicts are on the result with leaps. Errors are "
        "on other heads and other scenery. The paper puts its small nose down to the rotation, so the last column "
        "grows the parts without it.",
        [
            _picture(frontal, grown),
            Plot("The bound of a square part", "side in pixels", "rho", squares, y_scale="log"),
            Table("Figure 22: size in pixels, and percent error", columns, rows),
            *(claim(f"Growth improves the {n}", "Points of error saved", gain, above=0) for n, gain in gains.items()),
            claim(
                "The nose stays far smaller than the eye and the mouth",
                "Its share of the smaller's area",
                nose_fraction,
                below=0.5,
            ),
        ],
    )


def _size(extent: Extent) -> str:
    return "{}x{}".format(*Grown(extent, ()).size)


def _picture(sample: _Sample, grown: dict[str, Grown]) -> Gallery:
    middle = np.array(sample.faces[0].shape[::-1]) / 2
    boxes = {name: (*(sample.seeds[name][0] - middle + part.offset), *part.size) for name, part in grown.items()}
    return Gallery("Figure 22", [("grown components", outline(sample.faces[0], boxes))])
