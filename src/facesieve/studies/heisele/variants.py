"""The classifiers that chapter 7 compares, and their curves on the CMU images."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from facesieve.arrays import Array, Floats, Ints, Mask
from facesieve.classifiers.components import Components, find_parts, top_inputs
from facesieve.classifiers.scorer import Linear, PatchClassifier
from facesieve.classifiers.window_stage import score_patches
from facesieve.datasets.faces import MIRROR
from facesieve.scan.pyramid import Pyramid
from facesieve.studies.cmu import read_cmu
from facesieve.studies.curves import Curve, Measure, scan_curves
from facesieve.studies.heisele.faces import LOOSE_CROP
from facesieve.studies.heisele.setting import FRONTAL, GRAY, WINDOW, aligned_portraits, pyramid_of, read_training_set
from facesieve.studies.lab import Lab, cached
from facesieve.training.bootstrap import Augmentation, Schedule, bootstrap
from facesieve.training.component_learner import ComponentLearner, PartPlan, face_parts, grid_parts
from facesieve.training.data.sampling import Samples
from facesieve.training.learners import SVM, Classifier
from facesieve.training.patches import Jitter

WHOLE, FOUR, FIVE, GRID = "whole face", "four parts", "five parts", "16 cells"
SOFT, LOOSE, SOFT_AND_LOOSE = (f"whole face, {change}" for change in ("soft margin", "loose crop", "both"))
POSITIONS, SWAPPED = "five parts and their positions", "four linear parts, degree-2 top"
FIXED, TILTED, TURNED = (f"four parts, {change}" for change in ("no search", "trained tilted", "trained turned"))

SOFT_C = 0.003
_TIGHT_CROP = Jitter(shift=0.01, roll=2)

Variants = dict[str, Components | PatchClassifier]


class _StandardisedSVM(Classifier):
    """A linear SVM that weighs every input alike. A plain one ignores the parts' offsets, which are tiny numbers."""

    def learn(self, features: Floats, is_object: Mask, weights: Array) -> Linear:
        deviations = features.std(0).clip(min=1e-6)
        linear = SVM("linear").learn(features / deviations, is_object, weights)
        assert isinstance(linear, Linear)
        return Linear(linear.weights / deviations, linear.bias)


def _train(
    lab: Lab, name: str, learner: ComponentLearner, crop: Jitter = _TIGHT_CROP, *, turned: bool = False
) -> ComponentLearner:
    """With `turned`, half of the faces look to one side."""
    faces, others = lab.size((2429, 12_000), (1000, 2500))
    portraits = read_training_set(lab, faces // 2 if turned else faces)
    if turned:
        sideways = aligned_portraits(portraits.examples, faces // 2, errors=(1.5 * FRONTAL, 3.5 * FRONTAL))
        mixed = np.random.default_rng(0).permutation(len(portraits.objects) + len(sideways))
        portraits = replace(portraits, objects=Samples.join([portraits.objects, sideways])[mixed])
    changes = Augmentation(replace(crop, mirror=MIRROR))
    schedule = Schedule(rounds=1, objects=faces, background=others, object_augmentation=changes)
    return bootstrap(name, learner, schedule, portraits)


def train_grid(lab: Lab) -> ComponentLearner:
    return _train(lab, "grid", ComponentLearner(WINDOW, grid_parts(WINDOW)))


@cached
def variants(lab: Lab) -> Variants:
    wholes = PartPlan("whole", GRAY, classifier=SVM()), PartPlan("soft", GRAY, classifier=SVM(C=SOFT_C))
    main = _train(lab, "main", ComponentLearner(WINDOW, (*face_parts(), *wholes)))
    loose = _train(lab, "loose", ComponentLearner(WINDOW, wholes), LOOSE_CROP)
    *four, whole, soft = _stage(main).components
    loose_whole, loose_soft = _stage(loose).components
    fixed = tuple(replace(part, radius_x=0, radius_y=0) for part in four)
    return {
        WHOLE: whole.classifier,
        FOUR: main.with_top(tuple(four), positions=False),
        FIVE: main.with_top((*four, whole), positions=False),
        SOFT: soft.classifier,
        LOOSE: loose_whole.classifier,
        SOFT_AND_LOOSE: loose_soft.classifier,
        FIXED: main.with_top(fixed, positions=False, level_radius=0),
        POSITIONS: main.with_top((*four, whole), positions=True, classifier=_StandardisedSVM()),
        SWAPPED: _stage(_train(lab, "swapped", ComponentLearner(WINDOW, face_parts(), SVM("linear"), SVM(C=0.1)))),
        TILTED: _stage(_train(lab, "tilted", ComponentLearner(WINDOW, face_parts()), replace(_TIGHT_CROP, roll=10))),
        TURNED: _stage(_train(lab, "turned", ComponentLearner(WINDOW, face_parts()), turned=True)),
        GRID: _stage(train_grid(lab)),
    }


def _stage(learner: ComponentLearner) -> Components:
    assert learner.stage
    return learner.stage


def measure_of(systems: Variants, names: Collection[str]) -> Measure:
    """Score windows with the named systems. Those that are built on the five parts reuse one search for them."""
    five = systems[FIVE]
    assert isinstance(five, Components)

    def measure(pyramid: Pyramid, windows: Ints) -> dict[str, Array]:
        responses, offsets, _ = find_parts(five.components, five.level_radius, pyramid, windows)
        scores: dict[str, Array] = {}
        for name in names:
            system = systems[name]
            if isinstance(system, PatchClassifier):
                scores[name] = score_patches(system, pyramid, windows)
            elif name in (FOUR, FIVE, POSITIONS):
                inputs = top_inputs(responses[:, : len(system.components)], offsets if system.positions else None)
                scores[name] = system.top.decision_function(inputs)
            else:
                scores[name] = system.score(pyramid, windows)[0]
        return scores

    return measure


@cached
def variant_curves(lab: Lab) -> dict[str, Curve]:
    systems = variants(lab)
    return scan_curves(read_cmu(lab), pyramid_of, measure_of(systems, systems), step=1, strips=8)
