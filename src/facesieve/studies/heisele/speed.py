"""Chapter 3: how much time do fewer features save?"""

import time
import timeit
from collections.abc import Callable

import numpy as np

from facesieve.arrays import Array
from facesieve.classifiers.svm import KernelSum
from facesieve.evaluation.report import Section, Table
from facesieve.kernels.matrix import Multiplier
from facesieve.studies.claims import Estimate, claim
from facesieve.studies.heisele.setting import GRAY, cbcl
from facesieve.studies.lab import Lab
from facesieve.training.learners import SVM
from facesieve.training.reduction import pca, select_terms
from facesieve.training.window_learner import labelled


def run(lab: Lab) -> Section:
    patches, is_face = labelled(*cbcl(lab))
    projection = pca(GRAY, patches, 20)
    gray, reduced = GRAY.transform(patches), projection.transform(patches)
    full, small = SVM().fit(gray, is_face), SVM().fit(reduced, is_face)
    by_vectors = KernelSum("quadratic", gray[full.support_], full.dual_coef_.astype(np.float32), bias=0)
    equalising = _microseconds(GRAY.transform, patches)
    projecting = _microseconds(Multiplier(projection.matrix, projection.offsets), gray)
    terms = select_terms(small, reduced, 100)
    used = len(np.setdiff1d(terms.pairs, [terms.size]))
    # Each has its multiplications, the time to project, and the time to classify.
    systems = {
        "283 gray values, by support vectors": (
            by_vectors.vectors.size,
            0,
            _microseconds(by_vectors.decision_function, gray),
        ),
        "283 gray values": (40_469, 0, _microseconds(full.scorer_.decision_function, gray)),
        "20 PCA": (projection.matrix.size + 230, projecting, _microseconds(small.scorer_.decision_function, reduced)),
        "100 terms": (projection.matrix.size + 100, projecting, _microseconds(terms.decision_function, reduced)),
        "No terms at all": (projection.matrix.size, projecting, 0),
    }
    totals = {name: equalising + sum(times) for name, (_, *times) in systems.items()}
    rows = [
        (name, f"{products:,}", *(f"{each:.3f}" for each in (equalising, *times, totals[name])))
        for name, (products, *times) in systems.items()
    ]
    alone = Estimate.exact(systems["283 gray values"][2] / systems["20 PCA"][2])
    overall = Estimate.exact(totals["283 gray values"] / totals["100 terms"])
    ceiling = Estimate.exact(totals["20 PCA"] / totals["No terms at all"])
    return Section(
        "Speed",
        "The paper's factors count the terms of the classifier alone: 40,469 against 230 or 100. But each window must "
        "first be equalised and projected, and the projection by itself takes 5,660 multiplications. That limits the "
        "gain to 7 even if equalising were free. No work can be shared between windows, because each has a histogram "
        f"of its own. Nor can selecting terms shorten the projection: the 100 terms use {used} of the 20 features. "
        "The last row is the limit of any selection. The SVM alone gains less than its count of terms, because a large "
        "matrix product runs at several times the multiplications a second of a small one. "
        "Times are CPU microseconds a window.",
        [
            Table("Cost", ("Features", "Multiplications", "Equalising", "Projecting", "Classifying", "Total"), rows),
            claim("With 20 PCA features the SVM alone is about 196 times as fast", "Measured", alone, 98, 392),
            claim("100 terms speed detection up by two orders of magnitude", "Measured", overall, above=50),
            claim("Cause: no selection could gain a tenth on 20 PCA features", "Factor", ceiling, below=1.1),
        ],
    )


def _microseconds(function: Callable[[Array], Array], inputs: Array) -> float:
    return (
        1e6
        * min(timeit.repeat(lambda: function(inputs), timer=time.process_time, number=3, repeat=9))
        / 3
        / len(inputs)
    )
