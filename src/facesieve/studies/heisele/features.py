"""Chapter 2: gray values, gradients or Haar wavelets?"""

import numpy as np

from facesieve.arrays import Array, Bytes, Ints
from facesieve.classifiers.scorer import Outputs
from facesieve.classifiers.window_stage import score_patches
from facesieve.evaluation.report import Gallery, Section
from facesieve.features.edges import Gradients, HaarWavelets
from facesieve.scan.pyramid import Pyramid
from facesieve.studies.claims import claim
from facesieve.studies.cmu import read_cmu
from facesieve.studies.curves import roc_items, scan_curves
from facesieve.studies.heisele.faces import chapter_six_faces
from facesieve.studies.heisele.non_faces import random_non_faces
from facesieve.studies.heisele.setting import GRAY, ON_CMU, cbcl, pyramid_of
from facesieve.studies.lab import Lab
from facesieve.training.learners import SVM
from facesieve.training.window_learner import fit_patches

_FEATURES = {"gradients": Gradients(), "Haar": HaarWavelets(signed=True), "Haar magnitudes": HaarWavelets()}


def run(lab: Lab) -> Section:
    patches = cbcl(lab)[0], random_non_faces(lab)
    single = {"gray": fit_patches(GRAY, SVM(), *patches)}
    for name, features in _FEATURES.items():
        single[name] = fit_patches(features, SVM(chunk=1000), *patches)
    single["Haar, centred"] = fit_patches(_FEATURES["Haar"], SVM(chunk=1000, origin=0.5), *patches)
    # On their own training patches the members make no mistakes, so a top classifier could not tell which to trust.
    unseen = chapter_six_faces(lab)[len(patches[0]) :: 3], random_non_faces(lab, seed=1)
    tops = {n: fit_patches(Outputs((single["gray"], single[n])), SVM("linear"), *unseen).scorer for n in _FEATURES}

    def measure(pyramid: Pyramid, windows: Ints) -> dict[str, Array]:
        scores = {name: score_patches(classifier, pyramid, windows) for name, classifier in single.items()}
        both = {n: top.decision_function(np.column_stack([scores["gray"], scores[n]])) for n, top in tops.items()}
        return scores | {f"gray + {name}": combined for name, combined in both.items()}

    curves = scan_curves(read_cmu(lab), pyramid_of, measure, step=9, span=(3e-5, 3e-4))
    gray, gain = curves["gray"], "Points of detection rate gained"
    return Section(
        "Image features",
        "Degree-2 SVMs on CBCL's 2,429 faces and 19,932 random non-faces. The paper convolves the window with the "
        "Haar masks and rescales the result, so the verdicts are on signed responses. It could also mean "
        "their magnitudes, which have a row too. Signed responses lie close to 0.5, which makes the kernel almost "
        "linear; the centred row subtracts that. The linear SVM that combines two classifiers is trained on portraits "
        f"and non-faces that neither has seen. {ON_CMU}",
        [
            _examples(patches[0][:1]),
            *roc_items("Figure 3", curves),
            claim("Gray beats Haar wavelets by about 10 points", gain, gray.gain_over(curves["Haar"]), 5, 20),
            claim("The same, if the wavelets are centred", gain, gray.gain_over(curves["Haar, centred"]), 5, 20),
            claim("Gray beats gradients by about 20 points", gain, gray.gain_over(curves["gradients"]), 10, 40),
            *(
                claim(f"Adding {n} to gray adds nothing", gain, curves[f"gray + {n}"].gain_over(gray), -2, 2)
                for n in ("gradients", "Haar")
            ),
        ],
    )


def _examples(face: Bytes) -> Gallery:
    wavelets = HaarWavelets().transform(face)[0]
    pictures = {
        "original": face[0],
        "equalised": GRAY.as_picture(GRAY.transform(face)[0]),
        "gradients": Gradients().transform(face).reshape(17, 17),
        "2x2 wavelet": wavelets[: 3 * 18**2].reshape(3, 18, 18)[1],
        "4x4 wavelet": wavelets[3 * 18**2 :].reshape(3, 16, 16)[1],
    }
    return Gallery("Figure 2", list(pictures.items()))
