"""Chapter 7.3: growing components from seed points."""

import numpy as np

from facesieve.datasets.faces import read_set
from facesieve.datasets.heads import Studio, read_heads
from facesieve.evaluation.pictures import outline
from facesieve.evaluation.report import Gallery, Plot, Section, Table
from facesieve.scan.pyramid import Window
from facesieve.studies.claims import Estimate, claim
from facesieve.studies.lab import Lab
from facesieve.training.growth import grow_component
from facesieve.training.patches import random_background

_STUDIO = Studio(65, 85, box_height=75, azimuth=(-45, 45), roll=(0, 0), varied=False)

# The keypoints that a seed lies between, and the size that the paper's component reached.
_SEEDS = {"eye": ((0,), "24x8"), "nose": ((2,), "6x4"), "mouth": ((3, 4), "30x12")}


def run(lab: Lab) -> Section:
    count = lab.size(4500, 700)
    faces = read_heads(lab.data / "heads/heads.npz").render(count, _STUDIO)
    pixels, keypoints = np.array([face.image for face in faces]), np.concatenate([f.keypoints for f in faces])
    window = Window(_STUDIO.width, _STUDIO.height, _STUDIO.width, _STUDIO.height)
    background = random_background(read_set(lab.data, "train/scenery"), window, count, np.random.default_rng(0))
    seeds = {name: keypoints[:, between].mean(1) for name, (between, _) in _SEEDS.items()}
    grown = {name: grow_component(pixels, at, background, (40, 40)) for name, at in seeds.items()}
    frontal = int(np.argmin([abs(face.attributes["azimuth"]) for face in faces]))
    middle = np.array([_STUDIO.width, _STUDIO.height]) / 2
    boxes = {name: (*(seeds[name][frontal] - middle + g.offset), *g.size) for name, g in grown.items()}
    areas = {name: np.prod(g.size) for name, g in grown.items()}
    nose_fraction = Estimate.exact(areas["nose"] / min(areas["eye"], areas["mouth"]))
    return Section(
        "Growing components",
        "3x3 seeds grow on 4,500 rendered 65x85 faces, turned up to 45 degrees either way in depth, against as many "
        "random non-faces. The SVMs have degree 2 and C = 30, on equalised pixels.",
        [
            Gallery("Figure 22", [("grown components", outline(pixels[frontal], boxes))]),
            Plot(
                "The bound",
                "steps kept",
                "rho",
                {n: (np.arange(len(g.bounds)), np.array(g.bounds)) for n, g in grown.items()},
                y_scale="log",
            ),
            Table(
                "Figure 22: sizes in pixels",
                ("Component", "Here", "The paper"),
                [(n, "{}x{}".format(*g.size), _SEEDS[n][1]) for n, g in grown.items()],
            ),
            claim(
                "The nose stays far smaller than the eye and the mouth",
                "Its share of the smaller's area",
                nose_fraction,
                below=0.5,
            ),
        ],
    )
