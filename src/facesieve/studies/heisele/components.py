"""Chapter 7.2: components against the whole face, on frontal faces."""

from facesieve.evaluation.report import Section
from facesieve.studies.claims import Estimate, claim
from facesieve.studies.curves import roc_items
from facesieve.studies.heisele.setting import ON_CMU
from facesieve.studies.heisele.variants import (
    FIVE,
    FIXED,
    FOUR,
    GRID,
    LOOSE,
    POSITIONS,
    SOFT,
    SOFT_AND_LOOSE,
    SOFT_C,
    SWAPPED,
    WHOLE,
    variant_curves,
)
from facesieve.studies.lab import Lab


def run(lab: Lab) -> Section:
    curves = variant_curves(lab)

    def gain(better: str, worse: str) -> tuple[str, Estimate]:
        return "Points of detection rate gained", curves[better].gain_over(curves[worse])

    return Section(
        "Components",
        "All classifiers train on 2,429 frontal portraits, because CBCL has no landmarks, and on 12,000 random "
        "non-faces; a quarter of each is kept for the top classifier. Parts are searched for within two standard "
        "deviations of their mean place, at the scales 0.83, 1 and 1.21. The whole face has the paper's "
        "SVM; a part, which does not separate the classes, has C = 0.05 and features centred at 0.4. "
        f"The second table asks why parts win. It gives the whole face a soft margin (C = {SOFT_C}) or chapter 6's "
        f"loosely cropped faces, and takes the search away from the parts. {ON_CMU}",
        [
            *roc_items("Figure 17", {name: curves[name] for name in (WHOLE, FOUR, FIVE, POSITIONS, SWAPPED, GRID)}),
            *roc_items("Why parts win", {n: curves[n] for n in (WHOLE, SOFT, LOOSE, SOFT_AND_LOOSE, FOUR, FIXED)}),
            claim("The whole face beats four parts", *gain(WHOLE, FOUR), above=0),
            claim("Five parts do about as well as the whole face", *gain(FIVE, WHOLE), -5, 5),
            claim("Footnote 7: the kernels are worse swapped", *gain(FOUR, SWAPPED), above=0),
            claim("Next step: the parts' positions help", *gain(POSITIONS, FIVE), above=0),
            claim("Cause: the whole face gains from a soft margin", *gain(SOFT, WHOLE), above=0),
            claim("Cause: the whole face gains from a loose crop", *gain(LOOSE, WHOLE), above=0),
            claim("Cause: the parts gain from their search", *gain(FOUR, FIXED), above=0),
        ],
    )
