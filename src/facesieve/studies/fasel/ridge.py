"""What could give the paper's ridge regression 32% false alarms at 96% hits, when its SNoW has 0.15% at 98.5%?"""

from collections.abc import Callable

import numpy as np
from sklearn.base import clone

from facesieve.arrays import Array, Bytes, Floats
from facesieve.evaluation.report import Section, Table
from facesieve.studies.fasel.patches import FEATURES, TEST, TRAINING, WINDOW, non_faces
from facesieve.studies.fasel.table import PAPER
from facesieve.studies.fasel.trials import Training, training_set, unseen_faces
from facesieve.studies.lab import Lab
from facesieve.training.conditions import JITTER, LEARNERS, Sizes
from facesieve.training.learners import Ridge
from facesieve.training.patches import cut_windows
from facesieve.training.window_learner import labelled


def run(lab: Lab) -> Section:
    source, rng = training_set(lab, Training()), np.random.default_rng(0)
    faces = cut_windows(source.examples, source.objects.draw(Sizes().objects, rng), WINDOW, JITTER, rng)

    def row(
        name: str, *, penalty: float = 10, hardest: float = 1, transform: Callable[[Bytes], Floats] = FEATURES.transform
    ) -> tuple[str, ...]:
        patches, is_face = labelled(faces, non_faces(lab, TRAINING, hardest))
        tests = transform(unseen_faces(lab, Training())[0]), transform(non_faces(lab, TEST, hardest))
        ridge, snow = (c.fit(transform(patches), is_face) for c in (Ridge(penalty), clone(LEARNERS["SNoW"])))
        hits, others = map(ridge.decision_function, tests)
        at_96 = f"{100 * (others >= np.quantile(hits, 0.04)).mean():.2f}"
        return name, _rates(hits, others), at_96, _rates(*map(snow.decision_function, tests))

    rows = [
        ("The paper", "{:.1f} / {:.2f}".format(*PAPER[2][1:]), PAPER[2][2], "{:.1f} / {:.2f}".format(*PAPER[7][1:])),
        row("As in Table 1"),
        row("A penalty of 0.1", penalty=0.1),
        row("A penalty of 10,000,000", penalty=1e7),
        row("Trained and tested on the hardest 10% of non-faces", hardest=0.1),
        row("Trained and tested on the hardest 1%", hardest=0.01),
        row("The hardest 10%, and a penalty of 100,000", hardest=0.1, penalty=1e5),
        row("The hardest 10%, and a penalty of 10,000,000", hardest=0.1, penalty=1e7),
        row("Pixels without normalisation", transform=_plain_pixels),
        row("The same, with a penalty of 10,000,000", penalty=1e7, transform=_plain_pixels),
    ]
    return Section(
        "The paper's ridge regression",
        "Most of the paper's gains are over its ridge regression, which has 32% false alarms where its SNoW has 0.15%. "
        "Each row tries one cause for that. The middle column moves ridge's threshold to the paper's hit rate, so it "
        "does not depend on the bias term or on how the classes are coded.",
        [Table("Percent", ("Setting", "Ridge: hits / false alarms", "At 96% hits", "SNoW: hits / false alarms"), rows)],
    )


def _plain_pixels(patches: Bytes) -> Floats:
    return (patches * FEATURES.mask / 256).reshape(len(patches), -1).astype(np.float32)


def _rates(face_scores: Array, other_scores: Array) -> str:
    return f"{100 * (face_scores > 0).mean():.1f} / {100 * (other_scores > 0).mean():.2f}"
