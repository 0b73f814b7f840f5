"""Which choices matter to chapter 6's result."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from facesieve.arrays import Bytes
from facesieve.classifiers.scorer import PatchClassifier
from facesieve.datasets.faces import is_drawn
from facesieve.evaluation.matching import Matches, match
from facesieve.evaluation.report import Plot, Section, Table
from facesieve.features.gray import EqualisedGray
from facesieve.features.masks import full_mask
from facesieve.studies.claims import Estimate
from facesieve.studies.cmu import read_cmu
from facesieve.studies.heisele import recipe
from facesieve.studies.heisele.faces import blurred_faces, chapter_six_faces
from facesieve.studies.heisele.setting import GRAY, cbcl
from facesieve.studies.lab import Lab, cached
from facesieve.training.learners import SVM
from facesieve.training.patches import Jitter
from facesieve.training.window_learner import fit_patches

_RECIPE, _ONE_WINDOW = "The recipe", "No need for three windows"


def _refit(lab: Lab, faces: Bytes, svm: SVM, features: EqualisedGray = GRAY) -> PatchClassifier:
    return recipe.symmetric(fit_patches(features, svm, faces, recipe.train(lab).non_faces))


_VARIANTS: dict[str, Callable[[Lab], PatchClassifier]] = {
    _RECIPE: lambda lab: recipe.train(lab).finished,
    "No mirror image": lambda lab: recipe.train(lab).classifiers[-1],
    "No blur": lambda lab: _refit(lab, chapter_six_faces(lab), SVM(C=recipe.C)),
    "Exactly aligned portraits": lambda lab: _refit(lab, blurred_faces(lab, Jitter()), SVM(C=recipe.C)),
    "Only CBCL's 2,429 faces": lambda lab: _refit(lab, cbcl(lab)[0], SVM(C=recipe.C)),
    "No bootstrapping": lambda lab: recipe.symmetric(recipe.train(lab).classifiers[0]),
    "Two rounds fewer": lambda lab: recipe.symmetric(recipe.train(lab).classifiers[-3]),
    _ONE_WINDOW: lambda lab: recipe.train(lab).finished,
    "The features of face-svm": lambda lab: _refit(
        lab, blurred_faces(lab), SVM(C=0.01, origin=0.4), EqualisedGray(full_mask(19, 19), plane=False)
    ),
}


@cached
def _matches(lab: Lab, variant: str) -> Matches:
    merge = replace(recipe.MERGE, min_count=1) if variant == _ONE_WINDOW else recipe.MERGE
    pairs = zip(read_cmu(lab, drawn=True), recipe.detect(lab, _VARIANTS[variant](lab), merge), strict=True)
    return match(read_cmu(lab, drawn=False), [found for example, found in pairs if not is_drawn(example)])


def run(lab: Lab) -> Section:
    matches, counts = {variant: _matches(lab, variant) for variant in _VARIANTS}, list(range(1, 151))
    # For each face, the percentage of the thresholds from 9 to 75 false positives at which it is found.
    found = {name: 100 * np.mean([m.found(count) for count in range(9, 76)], axis=0) for name, m in matches.items()}
    rows = [
        (
            name,
            f"{100 * m.recall(9):.1f}",
            f"{100 * m.recall(75):.1f}",
            str(Estimate.mean_of(found[name] - found[_RECIPE])),
        )
        for name, m in matches.items()
    ]
    series = {name: (counts, [100 * m.recall(count) for count in counts]) for name, m in matches.items()}
    return Section(
        "What matters in chapter 6",
        "Each row changes one thing. Those that change the faces or the features keep the recipe's non-faces, and "
        "are not bootstrapped against their own mistakes. That overstates their loss. C = 1 has no row, because "
        "a hard margin on these non-faces takes too long to solve. "
        f"All score only the {recipe.SHORTLISTED_FRACTION:.0%} of each image's windows "
        "that the recipe ranks highest, which spares them some false positives. `face-svm` equalises the whole window, "
        "subtracts no plane, and centres the features.",
        [
            Plot("Ablation", "false positives", "faces found, %", series, x_scale="log"),
            Table("Faces found, %", ("Variant", "At 9 false positives", "At 75", "Mean change between"), rows),
        ],
    )
