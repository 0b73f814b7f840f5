"""Chapter 3.2: selecting features in the kernel's own space."""

import numpy as np

from facesieve.classifiers.scorer import PatchClassifier
from facesieve.evaluation.report import Plot, Section
from facesieve.studies.claims import Estimate, claim
from facesieve.studies.curves import roc_items
from facesieve.studies.heisele.setting import GRAY, ON_PATCHES, cbcl, patch_curve
from facesieve.studies.lab import Lab
from facesieve.training.learners import SVM
from facesieve.training.reduction import Ranking, pca, select_terms
from facesieve.training.window_learner import labelled

_RANKINGS: tuple[Ranking, ...] = "plain", "weighted", "magnitude"


def run(lab: Lab) -> Section:
    patches, is_face = labelled(*cbcl(lab))
    projection = pca(GRAY, patches, 20)
    features = projection.transform(patches)
    svm = SVM().fit(features, is_face)
    vectors, counts = features[svm.support_], np.arange(5, 231, 5)
    exact = svm.decision_function(vectors)
    errors = {
        ranking: np.abs(
            [select_terms(svm, features, n, ranking).decision_function(vectors) - exact for n in counts.tolist()]
        )
        for ranking in _RANKINGS
    }
    curves = {"all 230": patch_curve(lab, PatchClassifier(projection, svm.scorer_))}
    for ranking in _RANKINGS:
        for count in (50, 100, 150):
            reduced = PatchClassifier(projection, select_terms(svm, features, count, ranking))
            curves[f"{count}, {ranking}"] = patch_curve(lab, reduced)
    closer = Estimate.mean_of((errors["plain"] - errors["weighted"]).mean(0))
    by_magnitude = Estimate.mean_of((errors["plain"] - errors["magnitude"]).mean(0))
    gains = [curves[f"{n}, weighted"].per_face() - curves[f"{n}, plain"].per_face() for n in (50, 100, 150)]
    gain = "Points of detection rate gained"
    return Section(
        "Selecting features",
        "20 PCA features make 230 in a degree-2 kernel's space, where 283 make 40,469. Some are kept without "
        "retraining, ranked by |w| (plain) or by w times the sum of y x over the support vectors (weighted). The two "
        "classes largely cancel in that sum, so a third ranking, which is not the paper's, sums |x| instead "
        f"(magnitude). {ON_PATCHES}",
        [
            Plot(
                "Figure 6",
                "features",
                "mean error on support vectors",
                {r: (counts, e.mean(1)) for r, e in errors.items()},
            ),
            *roc_items("Figure 7", curves),
            claim("The weighted ranking nears the full SVM sooner", "Mean error saved", closer, above=0),
            claim("Ours: the ranking by magnitude does", "Mean error saved", by_magnitude, above=0),
            claim("The weighted ranking detects better", gain, Estimate.mean_of(np.mean(gains, axis=0)), above=0),
            claim("100 features suffice", gain, curves["100, weighted"].gain_over(curves["all 230"]), above=-2),
        ],
    )
