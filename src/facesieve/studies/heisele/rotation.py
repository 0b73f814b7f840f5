"""Chapter 7.2: components against the whole face, as the face turns."""

import numpy as np

from facesieve.arrays import Array
from facesieve.datasets.heads import Studio, read_heads
from facesieve.evaluation.report import Item, Plot, Section, Table
from facesieve.studies.claims import Estimate, claim
from facesieve.studies.curves import Curve, face_scores
from facesieve.studies.heisele.setting import pyramid_of
from facesieve.studies.heisele.variants import FIVE, FOUR, TILTED, TURNED, WHOLE, measure_of, variant_curves, variants
from facesieve.studies.lab import Lab, cached

_SYSTEMS = WHOLE, FOUR, FIVE, TILTED, TURNED
_ROLLS, _AZIMUTHS = (0, 10, 15, 17.5, 20, 25, 30), (0, 20, 25, 30, 35, 40, 45)
_HEADS = 400
_LEAST_WINDOWS = 50  # A rate that rests on fewer false positives is too noisy to judge by.


@cached
def _scores(lab: Lab, roll: float, azimuth: float) -> Array:
    """The scores, as (faces, systems). Every angle has the same faces, with half of them rotated each way."""
    heads, measure = read_heads(lab.data / "heads/heads.npz", _HEADS), measure_of(variants(lab), _SYSTEMS)
    faces = []
    for seed, sign in enumerate((-1, 1)):
        studio = Studio(64, 64, 40, azimuth=(sign * azimuth,) * 2, roll=(sign * roll,) * 2)
        for face in heads.render(lab.size(300, 30), studio, seed):
            faces += face_scores(pyramid_of(face), face, measure, radius=1)
    return np.array([[face[name] for name in _SYSTEMS] for face in faces])


def run(lab: Lab) -> Section:
    curves = variant_curves(lab)
    in_plane = np.stack([_scores(lab, roll, 0) for roll in _ROLLS], 1)
    in_depth = np.stack([_scores(lab, 0, azimuth) for azimuth in _AZIMUTHS], 1)
    return Section(
        "Rotated faces",
        f"600 faces at each angle are rendered from morphs between {_HEADS} heads. The tables have the false-positive "
        "rate on the CMU images at the threshold that finds 90% of them. The renders are clean, so at small angles "
        f"hardly a window passes. Claims use only the angles at which {_LEAST_WINDOWS} windows or more pass each of "
        "the paper's three systems. They compare the logarithms of the rates, so 1 is a factor of ten. Tilted "
        "training faces have a roll of about 10 degrees. Of the turned ones, half are portraits that look aside. "
        "The parts lead upright too, so their lead does not show that they degrade more slowly.",
        [
            *_items("Figure 18", "in the plane", _ROLLS, in_plane, curves, TILTED),
            *_items("Figure 19", "in depth", _AZIMUTHS, in_depth, curves, TURNED),
        ],
    )


def _items(
    title: str, turn: str, angles: tuple[float, ...], scores: Array, curves: dict[str, Curve], retrained: str
) -> list[Item]:
    """`scores` is (faces, angles, systems)."""

    def logs(faces: Array, name: str) -> Array:
        return np.log10([curves[name].rate_at(0.9, column) for column in faces[:, :, _SYSTEMS.index(name)].T])

    def lead_of_five(faces: Array) -> float:
        return min(logs(faces, other).mean() for other in (WHOLE, FOUR)) - logs(faces, FIVE).mean()

    def lead_of_four(faces: Array) -> float:
        return (logs(faces, WHOLE) - logs(faces, FOUR)).mean()

    def faster(faces: Array) -> float:
        gap = logs(faces, FIVE) - logs(faces, FOUR)
        return gap[-1] - gap[0]

    def helped(faces: Array) -> float:
        return (logs(faces, FOUR) - logs(faces, retrained)).mean()

    rates = {name: 10 ** logs(scores, name) for name in (WHOLE, FOUR, FIVE, retrained)}
    one_window = curves[WHOLE].rates[0]
    judged = np.min([rates[name] for name in (WHOLE, FOUR, FIVE)], axis=0) >= _LEAST_WINDOWS * one_window
    span = f"from {angles[judged.argmax()]:g} degrees"
    claims = (
        (f"Parts beat the whole face {turn}", f"Mean lead of four parts {span}", lead_of_four),
        (f"Five parts do best {turn}", f"Mean lead over the better of the other two {span}", lead_of_five),
        (f"Five parts degrade faster than four {turn}", f"Further rise {span} to the widest angle", faster),
        (f"Next step: training on rotated faces helps {turn}", f"Mean fall {span}", helped),
    )
    series = {name: (angles, rate) for name, rate in rates.items()}
    rows = [(name, *(f"{each:.1e}" for each in rate)) for name, rate in rates.items()]
    return [
        Plot(title, f"degrees {turn}", "false positives per window", series, y_scale="log"),
        Table(f"{title}: degrees {turn}", ("Classifier", *map(str, angles)), rows),
        *(
            claim(text, quantity, Estimate.resampled(statistic, scores[:, judged]), above=0)
            for text, quantity, statistic in claims
        ),
    ]
