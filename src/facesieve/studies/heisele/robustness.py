"""The two shipped detectors on turned faces, at the same number of false positives."""

from dataclasses import replace

import numpy as np
from PIL import Image

from facesieve.datasets.example import Example
from facesieve.datasets.heads import Studio, read_heads
from facesieve.evaluation.matching import match
from facesieve.evaluation.report import Section, Table
from facesieve.geometry import centres, from_centres, sizes
from facesieve.loading import load
from facesieve.studies.claims import Estimate, claim
from facesieve.studies.cmu import detect_all, read_cmu
from facesieve.studies.lab import Lab

_MODELS = "face-svm", "face-components"


def run(lab: Lab) -> Section:
    cmu, heads = read_cmu(lab), read_heads(lab.data / "heads/heads.npz")
    studios = [Studio(96, 96, 48, azimuth=(angle, angle), roll=(0, 0)) for angle in (-30, 30)]
    sets = {
        "upright": cmu,
        "at 15 degrees in the plane": [_rotated(e, 15 * (-1) ** index) for index, e in enumerate(cmu)],
        "at 30 degrees in depth": [
            e for seed, s in enumerate(studios) for e in heads.render(lab.size(400, 60), s, seed)
        ],
    }
    found = {}
    for model in _MODELS:
        matches = {name: match(examples, detect_all(load(model), examples)) for name, examples in sets.items()}
        threshold = np.append(matches["upright"].confidence[~matches["upright"].hits], np.zeros(10))[lab.size(9, 2)]
        for name, m in matches.items():
            found[model, name] = 100.0 * np.isin(np.arange(m.object_count), m.objects[m.confidence > threshold])
    gains = {name: Estimate.mean_of(found[_MODELS[1], name] - found[_MODELS[0], name]) for name in list(sets)[1:]}
    return Section(
        "The shipped detectors on turned faces",
        "Each model runs at the threshold that gives 9 false positives on the upright CMU images. Faces turned in "
        "the plane are those images, rotated; faces turned in depth are 800 rendered ones.",
        [
            Table(
                "Faces found, %", ("Model", *sets), [(m, *(f"{found[m, s].mean():.1f}" for s in sets)) for m in _MODELS]
            ),
            *(
                claim(f"face-components finds more faces {name}", "Points gained", gain, 0)
                for name, gain in gains.items()
            ),
        ],
    )


def _rotated(example: Example, degrees: float) -> Example:
    picture = Image.fromarray(example.gray())
    turned = picture.rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor=128)
    moved = (centres(example.boxes) - np.divide(picture.size, 2)) @ (1, 1j) * np.exp(-1j * np.radians(degrees))
    middles = np.column_stack([moved.real, moved.imag]) + np.divide(turned.size, 2)
    return replace(example, image=np.asarray(turned), boxes=from_centres(middles, sizes(example.boxes)))
