"""Chapter 3.2: selecting features in the kernel's own space."""

from dataclasses import dataclass, replace

import numpy as np

from facesieve.arrays import Array
from facesieve.classifiers.scorer import Linear, PatchClassifier
from facesieve.evaluation.report import Plot, Section, Table
from facesieve.features.projection import Projection
from facesieve.studies.claims import Estimate, claim
from facesieve.studies.curves import Curve, roc_items
from facesieve.studies.heisele.setting import GRAY, ON_PATCHES, SMALLER, cbcl, patch_curve
from facesieve.studies.lab import Lab
from facesieve.training.learners import SVM
from facesieve.training.reduction import Ranking, pca, select_terms
from facesieve.training.window_learner import labelled

_RANKINGS: tuple[Ranking, ...] = "plain", "weighted", "magnitude"
_COUNTS, _TESTED_COUNTS = np.arange(5, 231, 5), (50, 100, 150)
_ALL = "all 230"


@dataclass(frozen=True)
class _Trial:
    errors: dict[Ranking, Array]  # (counts, support vectors): how far the kept terms are from the full SVM.
    curves: dict[str, Curve]

    def error_saved(self, ranking: Ranking) -> Estimate:
        return Estimate.mean_of((self.errors["plain"] - self.errors[ranking]).mean(0))

    def gain_from_weighting(self) -> Estimate:
        weighted, plain = ([self.curves[f"{n}, {r}"].per_face() for n in _TESTED_COUNTS] for r in ("weighted", "plain"))
        return Estimate.mean_of(np.subtract(weighted, plain).mean(0))

    def gain_of_100(self) -> Estimate:
        return self.curves["100, weighted"].gain_over(self.curves[_ALL])


def _select(lab: Lab, projection: Projection) -> _Trial:
    patches, is_face = labelled(*cbcl(lab))
    features = projection.transform(patches)
    svm = SVM().fit(features, is_face)
    vectors = features[svm.support_]
    exact = svm.decision_function(vectors)
    errors, curves = {}, {_ALL: patch_curve(lab, PatchClassifier(projection, svm.scorer_))}
    for ranking in _RANKINGS:
        kept = {count: select_terms(svm, features, count, ranking) for count in _COUNTS.tolist()}
        errors[ranking] = np.abs([terms.decision_function(vectors) - exact for terms in kept.values()])
        curves |= {f"{n}, {ranking}": patch_curve(lab, PatchClassifier(projection, kept[n])) for n in _TESTED_COUNTS}
    return _Trial(errors, curves)


def _refitted(lab: Lab, projection: Projection) -> Curve:
    """The 100 terms of the weighted ranking, with weights from a new linear SVM on them."""
    patches, is_face = labelled(*cbcl(lab))
    features = projection.transform(patches)
    terms = select_terms(SVM().fit(features, is_face), features, 100)
    products = np.column_stack([features, np.ones(len(features))])[:, terms.pairs].prod(2)
    linear = SVM("linear").fit(products, is_face).scorer_
    assert isinstance(linear, Linear)
    return patch_curve(lab, PatchClassifier(projection, replace(terms, weights=linear.weights, bias=linear.bias)))


def run(lab: Lab) -> Section:
    centred = pca(GRAY, labelled(*cbcl(lab))[0], 20)
    smaller = replace(centred, matrix=SMALLER * centred.matrix, offsets=SMALLER * centred.offsets)
    trials = {
        "centred, as above": _select(lab, centred),
        "not centred": _select(lab, replace(centred, offsets=0 * centred.offsets)),
        "smaller": _select(lab, smaller),
        "smaller, not centred": _select(lab, replace(smaller, offsets=0 * centred.offsets)),
    }
    main, gain = trials["centred, as above"], "Points of detection rate gained"
    refitted = _refitted(lab, centred).gain_over(main.curves[_ALL])
    series = {str(ranking): (_COUNTS, errors.mean(1)) for ranking, errors in main.errors.items()}
    rows = [
        (name, str(trial.error_saved("weighted")), str(trial.gain_from_weighting()), str(trial.gain_of_100()))
        for name, trial in trials.items()
    ]
    columns = "PCA features", "Error saved by weighting", "Points gained by weighting", "Points gained by 100 over all"
    return Section(
        "Selecting features",
        "20 PCA features make 230 in a degree-2 kernel's space, where 283 make 40,469. Some are kept without "
        "retraining, ranked by |w| (plain) or by w times the sum of y x over the support vectors (weighted). The two "
        "classes largely cancel in that sum, so a third ranking, which is not the paper's, sums |x| instead "
        "(magnitude). The paper does not say whether its PCA subtracts the mean. The last table varies that, and "
        f"tries the smaller features of the section on kernels. {ON_PATCHES}",
        [
            Plot("Figure 6", "features", "mean error on support vectors", series),
            *roc_items("Figure 7", main.curves),
            Table("Other readings", columns, rows),
            claim(
                "The weighted ranking nears the full SVM sooner", "Mean error saved", main.error_saved("weighted"), 0
            ),
            claim("Ours: the ranking by magnitude does", "Mean error saved", main.error_saved("magnitude"), 0),
            claim("The weighted ranking detects better", gain, main.gain_from_weighting(), above=0),
            claim("100 features suffice", gain, main.gain_of_100(), above=-2),
            claim("Cause: they do if their weights are fitted again", gain, refitted, above=-2),
        ],
    )
