"""Chapter 3.1: PCA and Iterative Linear Classification."""

from dataclasses import replace

import numpy as np

from facesieve.arrays import Array
from facesieve.evaluation.report import Section, Table
from facesieve.studies.claims import Estimate, claim
from facesieve.studies.curves import roc_items
from facesieve.studies.heisele.setting import GRAY, ON_PATCHES, cbcl, patch_curve, train_on_cbcl
from facesieve.studies.lab import Lab
from facesieve.training.learners import SVM
from facesieve.training.reduction import ilc, pca
from facesieve.training.window_learner import labelled


def run(lab: Lab) -> Section:
    patches, is_face = labelled(*cbcl(lab))
    classifiers = {"283 gray values": train_on_cbcl(lab, GRAY, SVM())}
    iterated = ilc(GRAY, patches, is_face, 10)
    for name, projection, counts in (
        ("PCA", pca(GRAY, patches, 30), (3, 5, 10, 20, 30)),
        ("ILC", iterated, (3, 5, 10)),
    ):
        for count in counts:
            leading = replace(projection, matrix=projection.matrix[:, :count], offsets=projection.offsets[:count])
            classifiers[f"{count} {name}"] = train_on_cbcl(lab, leading, SVM())
    curves = {name: patch_curve(lab, classifier) for name, classifier in classifiers.items()}
    by_c = {"1": iterated.transform(patches), "0.01": ilc(GRAY, patches, is_face, 10, C=0.01).transform(patches)}
    correlations = [(c, *(f"{_correlation(x):.2f}" for x in (f, f[is_face], f[~is_face]))) for c, f in by_c.items()]
    correlation = _correlation(by_c["1"])

    def gain(better: str, worse: str) -> tuple[str, Estimate]:
        return "Points of detection rate gained", curves[better].gain_over(curves[worse])

    return Section(
        "Linear combinations of features",
        f"Degree-2 SVMs. {ON_PATCHES} The paper gives neither the C of ILC's linear SVM nor the patches over which it "
        "measures the correlation. The verdict is for C = 1 and all training patches, and the last table varies both.",
        [
            *roc_items("Figure 4", {name: curve for name, curve in curves.items() if "ILC" not in name}),
            *roc_items("Figure 5", {name: curve for name, curve in curves.items() if "PCA" not in name}),
            Table("Mean correlation of ten ILC features", ("C", "All patches", "Faces", "Non-faces"), correlations),
            claim("3 ILC features beat 3 PCA features", *gain("3 ILC", "3 PCA"), above=0),
            claim("ILC features correlate at about 0.7", "Mean of ten", Estimate.exact(correlation), 0.55, 0.85),
            claim("10 ILC features are no better than 3", *gain("10 ILC", "3 ILC"), below=2),
            claim("20 PCA features equal all 283", *gain("20 PCA", "283 gray values"), above=-2),
        ],
    )


def _correlation(features: Array) -> float:
    """The mean magnitude over all pairs of columns."""
    return float(np.abs(np.corrcoef(features.T))[np.triu_indices(features.shape[1], 1)].mean())
