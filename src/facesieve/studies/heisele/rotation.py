"""Chapter 7.2: components against the whole face, as the face turns."""

import numpy as np

from facesieve.arrays import Array
from facesieve.datasets.heads import Studio, read_heads
from facesieve.evaluation.report import Item, Plot, Section, Table
from facesieve.studies.claims import Estimate, claim
from facesieve.studies.curves import Curve, face_scores
from facesieve.studies.heisele.setting import pyramid_of
from facesieve.studies.heisele.variants import FIVE, FOUR, ROTATED, WHOLE, measure_of, variant_curves, variants
from facesieve.studies.lab import Lab

_SYSTEMS = WHOLE, FOUR, FIVE, ROTATED


def run(lab: Lab) -> Section:
    curves, heads = variant_curves(lab), read_heads(lab.data / "heads/heads.npz")
    measure = measure_of({name: stage for name, stage in variants(lab).items() if name in _SYSTEMS})

    def scores(roll: float, azimuth: float) -> Array:
        """The scores, as (faces, systems). Every angle has the same faces, with half of them rotated each way."""
        faces = []
        for seed, sign in enumerate((-1, 1)):
            studio = Studio(64, 64, 40, azimuth=(sign * azimuth,) * 2, roll=(sign * roll,) * 2)
            for face in heads.render(lab.size(200, 30), studio, seed):
                faces += face_scores(pyramid_of(face), face, measure, radius=1)
        return np.array([[face[name] for name in _SYSTEMS] for face in faces])

    rolls, azimuths = (0, 5, 10, 15, 20), (0, 10, 20, 30, 40)
    return Section(
        "Rotated faces",
        "400 rendered faces at each angle, and the false-positive rate on the CMU images at the threshold that finds "
        "90% of them. Claims compare the logarithms of these rates, so 1 is a factor of ten.",
        [
            *_items("Figure 18", "in the plane", rolls, np.stack([scores(a, 0) for a in rolls], 1), curves),
            *_items("Figure 19", "in depth", azimuths, np.stack([scores(0, a) for a in azimuths], 1), curves),
        ],
    )


def _items(title: str, turn: str, angles: tuple[int, ...], scores: Array, curves: dict[str, Curve]) -> list[Item]:
    """`scores` is (faces, angles, systems)."""

    def logs(faces: Array, name: str) -> Array:
        return np.log10([curves[name].rate_at(0.9, column) for column in faces[:, :, _SYSTEMS.index(name)].T])

    def lead(faces: Array) -> float:
        return min(logs(faces, other).mean() for other in (WHOLE, FOUR)) - logs(faces, FIVE).mean()

    def faster(faces: Array) -> float:
        gap = logs(faces, FIVE) - logs(faces, FOUR)
        return gap[-1] - gap[0]

    def helped(faces: Array) -> float:
        return (logs(faces, FIVE) - logs(faces, ROTATED))[-2:].mean()

    rates = {name: 10 ** logs(scores, name) for name in _SYSTEMS}
    claims = (
        (f"Five parts do best {turn}", "Mean lead over the better of the other two", lead),
        (f"Five parts degrade faster than four {turn}", "Further rise to the widest angle", faster),
        (f"Next step: training on rotated faces helps {turn}", "Fall at the two widest angles", helped),
    )
    return [
        Plot(
            title,
            f"degrees {turn}",
            "false positives per window",
            {n: (angles, r) for n, r in rates.items()},
            y_scale="log",
        ),
        Table(
            f"{title}: degrees {turn}",
            ("Classifier", *map(str, angles)),
            [(n, *(f"{x:.1e}" for x in r)) for n, r in rates.items()],
        ),
        *(
            claim(text, quantity, Estimate.resampled(statistic, scores), above=0)
            for text, quantity, statistic in claims
        ),
    ]
