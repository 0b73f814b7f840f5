"""Chapter 3.1: PCA and Iterative Linear Classification."""

from dataclasses import replace

import numpy as np

from facesieve.evaluation.report import Section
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
    correlation = np.abs(np.corrcoef(iterated.transform(patches).T))[np.triu_indices(10, 1)].mean()

    def gain(better: str, worse: str) -> tuple[str, Estimate]:
        return "Points of detection rate gained", curves[better].gain_over(curves[worse])

    return Section(
        "Linear combinations of features",
        f"Degree-2 SVMs. {ON_PATCHES}",
        [
            *roc_items("Figure 4", {name: curve for name, curve in curves.items() if "ILC" not in name}),
            *roc_items("Figure 5", {name: curve for name, curve in curves.items() if "PCA" not in name}),
            claim("3 ILC features beat 3 PCA features", *gain("3 ILC", "3 PCA"), above=0),
            claim("ILC features correlate at about 0.7", "Mean of ten", Estimate.exact(correlation), 0.55, 0.85),
            claim("10 ILC features are no better than 3", *gain("10 ILC", "3 ILC"), below=2),
            claim("20 PCA features equal all 283", *gain("20 PCA", "283 gray values"), above=-2),
        ],
    )
