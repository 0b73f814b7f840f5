"""Chapter 5.1: training on rendered faces."""

from dataclasses import replace

import numpy as np

from facesieve.arrays import Bytes
from facesieve.datasets.heads import VARIATIONS, Studio, read_heads
from facesieve.evaluation.report import Gallery, Section
from facesieve.studies.claims import claim
from facesieve.studies.curves import roc_items
from facesieve.studies.heisele.setting import GRAY, SHAPE, WINDOW, cbcl, patch_curve
from facesieve.studies.lab import Lab
from facesieve.training.alignment import align
from facesieve.training.data.sampling import objects_of
from facesieve.training.learners import SVM
from facesieve.training.patches import Jitter, cut_windows
from facesieve.training.window_learner import fit_patches


def run(lab: Lab) -> Section:
    real, others = cbcl(lab)
    studios = {"rendered": Studio(varied=False), "rendered, varied": Studio()}
    studios |= {f"rendered, with {variation}": Studio(varied=(variation,)) for variation in VARIATIONS}
    faces = {"real": real} | {name: _render(lab, studio) for name, studio in studios.items()}
    curves = {name: patch_curve(lab, fit_patches(GRAY, SVM(), patches, others)) for name, patches in faces.items()}
    gain, plain = "Points of detection rate gained", curves["rendered"]
    return Section(
        "Synthetic faces",
        "5,000 faces are rendered at 50x50 from morphs between seven heads, in the paper's ranges of pose and "
        "light. The varied ones add what its authors found missing: expressions, skin tones and beards. "
        "Three rows add those one at a time. Non-faces and testing use the CBCL patches.",
        [
            Gallery(
                "Figure 10", [(name, p) for name, patches in faces.items() for p in patches[:: len(patches) // 7][:7]]
            ),
            *roc_items("Figure 11", curves),
            claim("Real faces train a better classifier", gain, curves["real"].gain_over(plain), above=0),
            claim("More varied heads help", gain, curves["rendered, varied"].gain_over(plain), above=0),
            *(
                claim(f"Cause: the {name} do harm", gain, curves[f"rendered, with {name}"].gain_over(plain), below=0)
                for name in VARIATIONS
            ),
        ],
    )


def _render(lab: Lab, studio: Studio) -> Bytes:
    examples = read_heads(lab.data / "heads/heads.npz").render(lab.size(5000, 1000), studio)
    upright = replace(align(objects_of(examples), SHAPE), rolls=np.zeros(len(examples)))
    return cut_windows(examples, upright, WINDOW, Jitter(), np.random.default_rng(0))
