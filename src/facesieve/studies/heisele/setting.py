"""The paper's window, scales and training sets, for all of its experiments."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from facesieve.arrays import Bytes
from facesieve.classifiers.scorer import PatchClassifier
from facesieve.classifiers.window_stage import score_patches
from facesieve.datasets.example import Example
from facesieve.datasets.faces import read_cbcl, read_portraits, read_set
from facesieve.features.base import Features
from facesieve.features.gray import EqualisedGray
from facesieve.features.masks import face_mask
from facesieve.scan.pyramid import Pyramid, Window
from facesieve.studies.cmu import read_cmu
from facesieve.studies.curves import Curve, scan_curves
from facesieve.studies.lab import Lab
from facesieve.training.alignment import align
from facesieve.training.bootstrap import TrainingSet
from facesieve.training.data.sampling import Samples, objects_of
from facesieve.training.learners import SVM
from facesieve.training.recipes.frontal import SCALE_STEP
from facesieve.training.window_learner import fit_patches

# Read off the mean CBCL face: its landmarks, and the size that a WIDER FACE box would have around them.
WINDOW = Window(19, 19, box_width=23, box_height=30, scale_step=SCALE_STEP)
SHAPE = np.array([[-4.75, -5], [4.75, -5], [0, 1.2], [-3.9, 6.1], [3.9, 6.1]]) / WINDOW.box_height

# The sizes that give the 14 scales from 1.2 down to 0.1.
MIN_SIZE = WINDOW.first_scale(1.0) / 1.2
MAX_SIZE = MIN_SIZE * SCALE_STEP**13.5

FRONTAL = 0.04
"""The largest error of a frontal face's aligned landmarks, in box heights."""

GRAY = EqualisedGray(face_mask())

SMALLER = 5**-0.5
"""A scale of the features at which two of the paper's results make sense; see `kernels`."""

ON_PATCHES = "Training and testing use the CBCL patches."
ON_CMU = (
    "Curves are for single windows on the CMU images without drawings, at the paper's 14 scales. A face scores "
    "as its best window within two pixels and one scale; the background is a sample of the other windows."
)


def pyramid_of(example: Example) -> Pyramid:
    return Pyramid(example.gray(), WINDOW, MIN_SIZE, MAX_SIZE)


def cbcl(lab: Lab) -> tuple[Bytes, Bytes]:
    faces, others = read_cbcl(lab.data, "train")
    return faces[:: lab.size(1, 2)], others[:: lab.size(1, 2)]


def train_on_cbcl(lab: Lab, features: Features, svm: SVM) -> PatchClassifier:
    return fit_patches(features, svm, *cbcl(lab))


def patch_curve(lab: Lab, classifier: PatchClassifier) -> Curve:
    faces, others = map(classifier.decision_function, read_cbcl(lab.data, "test"))
    return Curve.of(faces, others, (0.02, 0.2))


def cmu_curves(lab: Lab, classifiers: Mapping[str, PatchClassifier]) -> dict[str, Curve]:
    return scan_curves(
        read_cmu(lab),
        pyramid_of,
        lambda pyramid, windows: {name: score_patches(c, pyramid, windows) for name, c in classifiers.items()},
        step=lab.size(3, 4),
    )


def read_training_set(lab: Lab, faces: int = 0) -> TrainingSet:
    """Background to mine, and `faces` frontal portraits, aligned as CBCL's faces are."""
    examples = [*read_set(lab.data, "train/scenery"), *read_set(lab.data, "train/scenes")][:: lab.size(1, 6)]
    background = TrainingSet(examples, objects_of(examples), WINDOW, MIN_SIZE, checkpoints=lab.cache)
    if not faces:
        return background
    examples = examples + read_portraits(lab.data)
    return replace(background, examples=examples, objects=aligned_portraits(examples, faces))


def aligned_portraits(examples: Sequence[Example], count: int, errors: tuple[float, float] = (0, FRONTAL)) -> Samples:
    """Up to `count` faces whose landmarks fit `SHAPE` with an error in this range. It grows as a face turns aside."""
    objects = objects_of(examples)
    too_good, aligned = (align(objects, SHAPE, error) for error in errors)
    aligned = aligned[~np.isin(aligned.images, too_good.images)]  # A portrait has one face.
    return aligned[np.sort(np.random.default_rng(0).permutation(len(aligned))[:count])]
