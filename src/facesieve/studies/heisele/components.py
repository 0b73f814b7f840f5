"""Chapter 7.2: components against the whole face, on frontal faces."""

from facesieve.evaluation.report import Section
from facesieve.studies.claims import claim
from facesieve.studies.curves import roc_items
from facesieve.studies.heisele.setting import ON_CMU
from facesieve.studies.heisele.variants import FIVE, FOUR, POSITIONS, SWAPPED, WHOLE, variant_curves
from facesieve.studies.lab import Lab


def run(lab: Lab) -> Section:
    curves, gain = variant_curves(lab), "Points of detection rate gained"
    return Section(
        "Components",
        "All classifiers train on 2,429 frontal portraits, because CBCL has no landmarks, and on 12,000 random "
        "non-faces; a quarter of each is kept for the top classifier. Parts are searched for within two standard "
        f"deviations of their mean place, at the scales 0.83, 1 and 1.21. The whole face has the paper's "
        "SVM; a part, which does not separate the classes, has C = 0.05 and features centred at 0.4. "
        f"{ON_CMU}",
        [
            *roc_items("Figure 17", curves),
            claim("The whole face beats four parts", gain, curves[WHOLE].gain_over(curves[FOUR]), above=0),
            claim("Five parts do about as well as the whole face", gain, curves[FIVE].gain_over(curves[WHOLE]), -5, 5),
            claim("Footnote 7: the kernels are worse swapped", gain, curves[FOUR].gain_over(curves[SWAPPED]), above=0),
            claim("Next step: the parts' positions help", gain, curves[POSITIONS].gain_over(curves[FIVE]), above=0),
        ],
    )
