"""Chapter 7.3: growing components from seed points."""

import numpy as np

from facesieve.datasets.faces import read_set
from facesieve.datasets.heads import Studio, read_heads
from facesieve.evaluation.pictures import outline
from facesieve.evaluation.report import Gallery, Plot, Section, Table
from facesieve.scan.pyramid import Window
from facesieve.studies.claims import Estimate, claim
from facesieve.studies.lab import Lab
from facesieve.training.growth import grow, part_bound
from facesieve.training.patches import random_background

_STUDIO = Studio(65, 85, box_height=75, azimuth=(-45, 45), roll=(0, 0), varied=False)

# The keypoints that a seed lies between, and the size that the paper's component reached.
_SEEDS = {"eye": ((0,), "24x8"), "nose": ((2,), "6x4"), "mouth": ((3, 4), "30x12")}
_LARGEST = 32, 32


def run(lab: Lab) -> Section:
    count = lab.size(4500, 700)
    faces = read_heads(lab.data / "heads/heads.npz").render(count, _STUDIO)
    pixels, keypoints = np.array([face.image for face in faces]), np.concatenate([f.keypoints for f in faces])
    window = Window(_STUDIO.width, _STUDIO.height, _STUDIO.width, _STUDIO.height)
    background = random_background(read_set(lab.data, "train/scenery"), window, count, np.random.default_rng(0))
    seeds = {name: keypoints[:, between].mean(1) for name, (between, _) in _SEEDS.items()}
    bounds = {name: part_bound(pixels, at, background) for name, at in seeds.items()}
    stepped = {name: grow(rho, _LARGEST, start=1, max_leap=0) for name, rho in bounds.items()}
    grown = {name: grow(rho, _LARGEST, start=1) for name, rho in bounds.items()}
    radii = np.array([1, 2, 3, 4, 6, 8, 11])
    squares = {name: (2 * radii + 1, [rho((r, r, r, r)) for r in radii.tolist()]) for name, rho in bounds.items()}
    frontal = int(np.argmin([abs(face.attributes["azimuth"]) for face in faces]))
    middle = np.array([_STUDIO.width, _STUDIO.height]) / 2
    boxes = {name: (*(seeds[name][frontal] - middle + g.offset), *g.size) for name, g in grown.items()}
    areas = {name: np.prod(g.size) for name, g in grown.items()}
    nose_fraction = Estimate.exact(areas["nose"] / min(areas["eye"], areas["mouth"]))
    return Section(
        "Growing components",
        "3x3 seeds grow on 4,500 rendered 65x85 faces, turned up to 45 degrees either way in depth, against as many "
        "random non-faces. The SVMs have degree 2 and C = 30, on equalised pixels. The paper's rule stops when no "
        "side can move by a pixel. The plot shows that this can be a local minimum of the bound, so growth here also "
        "tries leaps of all four sides, up to a size of 32x32. The verdict is on the result with leaps.",
        [
            Gallery("Figure 22", [("grown components", outline(pixels[frontal], boxes))]),
            Plot("The bound of a square part", "side in pixels", "rho", squares, y_scale="log"),
            Table(
                "Figure 22: sizes in pixels",
                ("Component", "By steps alone", "With leaps", "The paper"),
                [
                    (n, "{}x{}".format(*stepped[n].size), "{}x{}".format(*g.size), _SEEDS[n][1])
                    for n, g in grown.items()
                ],
            ),
            claim(
                "The nose stays far smaller than the eye and the mouth",
                "Its share of the smaller's area",
                nose_fraction,
                below=0.5,
            ),
        ],
    )
