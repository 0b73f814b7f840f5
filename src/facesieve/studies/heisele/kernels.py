"""Chapter 4: the kernel, and C."""

import numpy as np

from facesieve.evaluation.report import Section
from facesieve.features.projection import Projection
from facesieve.studies.claims import Estimate, claim
from facesieve.studies.curves import roc_items
from facesieve.studies.heisele.setting import GRAY, ON_PATCHES, SMALLER, patch_curve, train_on_cbcl
from facesieve.studies.lab import Lab
from facesieve.training.learners import SVM


def run(lab: Lab) -> Section:
    by_kernel = {
        "linear": SVM("linear"),
        "degree 2": SVM("quadratic"),
        "degree 3": SVM("cubic"),
        "Gaussian, 5": SVM("gaussian", width=5),
        "Gaussian, 10": SVM("gaussian", width=10),
    }
    by_c = {f"C = {c:g}": SVM(C=c) for c in (0.0001, 0.001, 0.01, 0.1, 1, 10, 100)}
    on_smaller = {"smaller, Gaussian, 5": SVM("gaussian", width=5)}
    on_smaller |= {f"smaller, C = {c:g}": SVM(C=c) for c in (0.1, 1, 10)}
    smaller = Projection(GRAY, SMALLER * np.eye(GRAY.size, dtype=np.float32), np.zeros(GRAY.size, np.float32))
    svms = by_kernel | by_c | on_smaller
    curves = {
        name: patch_curve(lab, train_on_cbcl(lab, smaller if name in on_smaller else GRAY, svm))
        for name, svm in svms.items()
    }
    vectors = {name: len(svm.support_) for name, svm in svms.items()}
    figures = {"Figure 8": by_kernel, "Figure 9": by_c, "Smaller features": on_smaller}
    smaller_ratio = Estimate.exact(vectors["smaller, Gaussian, 5"] / vectors["smaller, C = 1"])
    smaller_gain = curves["smaller, C = 1"].gain_over(curves["smaller, C = 0.1"])
    change = max(np.abs(curves[f"C = {c}"].faces - curves["C = 1"].faces).max() for c in (10, 100))
    gain = curves["Gaussian, 5"].gain_over(curves["degree 2"])
    ratio = Estimate.exact(vectors["Gaussian, 5"] / vectors["degree 2"])
    return Section(
        "Kernels and C",
        f"{ON_PATCHES} A Gaussian kernel is named by its sigma squared. The paper has 458 support vectors "
        "for degree 2, and 738 for the Gaussian at 5. C has no effect once the margin is hard, and here it already is "
        "at C = 0.1. Both the Gaussian's width and C depend on the scale of the features. The last table divides them "
        "by the square root of 5, which was picked to fit the paper's support vectors; C is then a separate check.",
        [
            *(
                item
                for title, names in figures.items()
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
            claim("Cause: with smaller features, the support vectors agree", "Ratio", smaller_ratio, 1.2, 1.9),
            claim("Cause: with smaller features, C = 1 beats 0.1", "Points gained", smaller_gain, above=0),
        ],
    )
