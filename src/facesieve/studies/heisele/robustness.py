"""The two shipped detectors on turned faces, at the same number of false positives."""

import numpy as np

from facesieve.datasets.heads import Studio, read_heads
from facesieve.evaluation.matching import match
from facesieve.evaluation.report import Section, Table
from facesieve.loading import load
from facesieve.studies.claims import Estimate, claim
from facesieve.studies.cmu import detect_all, read_cmu
from facesieve.studies.lab import Lab

_MODELS = "face-svm", "face-components"


def run(lab: Lab) -> Section:
    cmu, heads = read_cmu(lab), read_heads(lab.data / "heads/heads.npz", count=200)
    sets = {"upright": cmu}
    for angle in (15, 25):
        sets[f"at {angle} degrees in the plane"] = [e.rotated(angle * (-1) ** index) for index, e in enumerate(cmu)]
    for angle in (40, 50):
        studios = [Studio(96, 96, 48, azimuth=(turn, turn), roll=(0, 0)) for turn in (-angle, angle)]
        rendered = [heads.render(lab.size(400, 60), studio, seed) for seed, studio in enumerate(studios)]
        sets[f"at {angle} degrees in depth"] = rendered[0] + rendered[1]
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
        "the plane are those images, rotated; faces turned in depth are 800 rendered ones, from 200 heads. Those are "
        "clean, so both models find nearly all of them up to 30 degrees. face-components was also trained on faces "
        "that turn further, so this compares the two products and not only their methods.",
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
