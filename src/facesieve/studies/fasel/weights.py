"""Figures 1 and 2: what ridge regression and SNoW learn."""

import numpy as np
from scipy.signal import find_peaks

from facesieve.evaluation.pictures import classifier_items, tuning_curves
from facesieve.evaluation.report import Section
from facesieve.studies.claims import Estimate, claim
from facesieve.studies.fasel.trials import trial
from facesieve.studies.lab import Lab


def run(lab: Lab) -> Section:
    ridge, snow = (trial(lab, number, 0).stage.classifier for number in (2, 7))
    curves = tuning_curves(snow.scorer)
    assert curves is not None
    important = curves[np.argsort(-np.abs(curves).sum(1))[: len(curves) // 4]]
    peaks = [find_peaks(np.pad(c, 1, constant_values=c.min()), prominence=np.ptp(c) / 4)[0] for c in important]
    single = Estimate.mean_of(100.0 * np.array([len(found) == 1 for found in peaks]))
    return Section(
        "What they learn",
        "Conditions 2 and 7. SNoW's curves are its face unit's weights less its non-face unit's, smoothed over about "
        "ten intensities. The important pixels are the quarter with the largest weights, and a peak must stand out "
        "by a quarter of its curve's range.",
        [
            *classifier_items(ridge, "Figure 1, ridge"),
            *classifier_items(snow, "Figures 1 and 2, SNoW"),
            claim("The important tuning curves have one peak", "Percent that do", single, least=75),
        ],
    )
