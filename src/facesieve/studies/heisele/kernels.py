"""Chapter 4: the kernel, and C."""

import numpy as np

from facesieve.evaluation.report import Section
from facesieve.studies.claims import Estimate, claim
from facesieve.studies.curves import roc_items
from facesieve.studies.heisele.setting import GRAY, ON_PATCHES, patch_curve, train_on_cbcl
from facesieve.studies.lab import Lab
from facesieve.training.learners import SVM


def run(lab: Lab) -> Section:
    by_kernel = {
        "linear": SVM("linear"),
        "degree 2": SVM("quadratic"),
        "degree 3": SVM("cubic"),
        "Gaussian, 5": SVM("gaussian", width=5),
        "Gaussian, 10": SVM("gaussian", width=10),
        "Gaussian, 25": SVM("gaussian", width=25),
    }
    by_c = {f"C = {c:g}": SVM(C=c) for c in (0.0001, 0.001, 0.01, 0.1, 1, 10, 100)}
    svms = by_kernel | by_c
    curves = {name: patch_curve(lab, train_on_cbcl(lab, GRAY, svm)) for name, svm in svms.items()}
    vectors = {name: len(svm.support_) for name, svm in svms.items()}
    change = max(np.abs(curves[f"C = {c}"].faces - curves["C = 1"].faces).max() for c in (10, 100))
    gain = curves["Gaussian, 5"].gain_over(curves["degree 2"])
    ratio = Estimate.exact(vectors["Gaussian, 5"] / vectors["degree 2"])
    return Section(
        "Kernels and C",
        f"{ON_PATCHES} A Gaussian kernel is named by its sigma squared. The paper has 458 support vectors "
        "for degree 2, and 738 for the Gaussian at 5. The row for 25 reads that 5 as sigma. C has no effect once the "
        "margin is hard, so the claim about C = 1 says little unless C still matters just below it.",
        [
            *(
                item
                for title, names in (("Figure 8", by_kernel), ("Figure 9", by_c))
                for item in roc_items(title, {n: curves[n] for n in names}, support_vectors=[vectors[n] for n in names])
            ),
            claim("The Gaussian kernel is slightly better", "Points gained over degree 2", gain, 0, 10),
            claim("It needs about 1.5 times the support vectors", "Ratio", ratio, 1.2, 1.9),
            claim(
                "Detection improves from C = 0.1 to 1", "Points gained", curves["C = 1"].gain_over(curves["C = 0.1"]), 0
            ),
            claim(
                "Nothing changes from C = 1 on", "Largest change of a face's score", Estimate.exact(change), below=0.01
            ),
        ],
    )
