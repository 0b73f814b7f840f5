"""Figures 1 and 2: what ridge regression and SNoW learn."""

import numpy as np
from scipy.signal import find_peaks

from facesieve.evaluation.pictures import classifier_items, tuning_curves
from facesieve.evaluation.report import Section
from facesieve.features.masks import oval_mask
from facesieve.studies.claims import Estimate, claim
from facesieve.studies.fasel.trials import WINDOW, trial
from facesieve.studies.lab import Lab


def run(lab: Lab) -> Section:
    ridge, snow = (trial(lab, number, 0).stage.classifier for number in (2, 7))
    curves = tuning_curves(snow.scorer)
    assert curves is not None
    curves = curves[oval_mask(WINDOW.width, WINDOW.height).ravel()]
    important = curves[np.argsort(-np.abs(curves).sum(1))[: len(curves) // 4]].clip(min=0)
    peaks = [find_peaks(np.pad(c, 1), prominence=c.max() / 4)[0] for c in important]
    single = Estimate.mean_of(100.0 * np.array([len(found) == 1 for found in peaks]))
    return Section(
        "What they learn",
        "Conditions 2 and 7. SNoW's curves are its face unit's weights less its non-face unit's, smoothed over about "
        "ten intensities. The important pixels are the quarter with the largest weights. A peak is a range of "
        "intensities that speaks for a face, and stands out by a quarter of its curve's height.",
        [
            *classifier_items(ridge, "Figure 1, ridge"),
            *classifier_items(snow, "Figures 1 and 2, SNoW"),
            claim("The important tuning curves have one peak", "Percent that do", single, above=75),
        ],
    )
