"""Chapter 5.2: bootstrapping the non-faces."""

import numpy as np

from facesieve.evaluation.report import Section
from facesieve.studies.claims import Estimate, claim
from facesieve.studies.curves import roc_items
from facesieve.studies.heisele.non_faces import bootstrap_rounds
from facesieve.studies.heisele.setting import ON_CMU, cbcl, cmu_curves
from facesieve.studies.lab import Lab


def run(lab: Lab) -> Section:
    (first, _), *_, (last, non_faces) = bootstrap_rounds(lab, cbcl(lab)[0], C=1, rounds=3, added=7065)
    curves = cmu_curves(lab, {"random": first, "bootstrapped": last})
    before, after = curves.values()
    cut = Estimate.resampled(
        lambda faces: before.rate_at(0.8, faces[:, 0]) / after.rate_at(0.8, faces[:, 1]),
        np.column_stack([before.faces, after.faces]),
    )
    rates = [f"{curve.rate_at(0.8, curve.faces):.1e}" for curve in curves.values()]
    return Section(
        "Bootstrapping",
        "A degree-2 SVM on CBCL's faces and 19,932 random non-faces, and after three rounds that add the worst of a "
        f"sample of windows, which makes {len(non_faces):,} (the paper: 26,997). "
        f"At 80% found, the paper's rate falls from 6e-06 to 2e-06. {ON_CMU}",
        [
            *roc_items("Figure 12", curves, rate_at_80_percent_found=rates),
            claim("Bootstrapping cuts false positives threefold, or more", "Factor at 80% found", cut, above=3),
        ],
    )
