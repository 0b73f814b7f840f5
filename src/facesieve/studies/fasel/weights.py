"""Figures 1 and 2: what ridge regression and SNoW learn."""

import numpy as np
from scipy.signal import find_peaks

from facesieve.evaluation.pictures import classifier_items, tuning_curves
from facesieve.evaluation.report import Section
from facesieve.features.masks import oval_mask
from facesieve.studies.claims import Estimate, claim
from facesieve.studies.fasel.patches import WINDOW
from facesieve.studies.fasel.trials import Training, trained
from facesieve.studies.lab import Lab


def run(lab: Lab) -> Section:
    ridge, snow = (trained(lab, number, Training(levels=256)).classifier for number in (2, 7))
    curves = tuning_curves(snow.scorer)
    assert curves is not None
    curves = curves[oval_mask(WINDOW.width, WINDOW.height).ravel()]
    important = curves[np.argsort(-np.abs(curves).sum(1))[: len(curves) // 4]].clip(min=0)
    peaks = [find_peaks(np.pad(c, 1), prominence=c.max() / 4)[0] for c in important]
    single = Estimate.mean_of(100.0 * np.array([len(found) == 1 for found in peaks]))
    # A curve that only rises or only falls has one peak too, and ridge regression could have learned it.
    bands = Estimate.mean_of(100.0 * (important[:, [0, -1]].max(1) < important.max(1) / 2))
    return Section(
        "What they learn",
        "Figures 1 and 2: conditions 2 and 7, with 256 gray levels. SNoW's curves are its face unit's weights less its "
        "non-face unit's, "
        "smoothed over about ten levels. The important pixels are the quarter with the largest weights. A peak is a "
        "range of intensities that speaks for a face, and stands out by a quarter of its curve's height. A curve is "
        "band-pass if it falls to under half its height at both ends.",
        [
            *classifier_items(ridge, "Ridge"),
            *classifier_items(snow, "SNoW"),
            claim("The important tuning curves have one peak", "Percent that do", single, above=75),
            claim("Most of them are band-pass", "Percent that are", bands, above=50),
        ],
    )
