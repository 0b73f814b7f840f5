"""The component classifiers that chapter 7 compares, and their curves on the CMU images."""

from dataclasses import replace

from facesieve.arrays import Array, Ints
from facesieve.classifiers.components import Components, find_parts, top_inputs
from facesieve.classifiers.window_stage import score_patches
from facesieve.datasets.faces import MIRROR
from facesieve.scan.pyramid import Pyramid
from facesieve.studies.cmu import read_cmu
from facesieve.studies.curves import Curve, Measure, scan_curves
from facesieve.studies.heisele.setting import GRAY, WINDOW, pyramid_of, read_training_set
from facesieve.studies.lab import Lab, cached
from facesieve.training.bootstrap import Augmentation, Schedule, bootstrap
from facesieve.training.component_learner import ComponentLearner, PartPlan, face_parts, grid_parts
from facesieve.training.learners import SVM
from facesieve.training.patches import Jitter

WHOLE, FOUR, FIVE, ROTATED, GRID = ("whole face", "four parts", "five parts", "five parts, trained rotated", "16 cells")
POSITIONS, SWAPPED = "five parts and their positions", "four linear parts, degree-2 top"


def train(lab: Lab, name: str, learner: ComponentLearner, *, rotated: bool = False) -> ComponentLearner:
    faces, others = lab.size((2429, 12_000), (1000, 2500))
    jitter = Jitter(shift=0.01, roll=10 if rotated else 2, mirror=MIRROR)
    portraits = read_training_set(lab, faces, max_error=0.09 if rotated else 0.04)
    schedule = Schedule(rounds=1, objects=faces, background=others, object_augmentation=Augmentation(jitter))
    return bootstrap(name, learner, schedule, portraits)


def train_grid(lab: Lab) -> ComponentLearner:
    return train(lab, "grid", ComponentLearner(WINDOW, grid_parts(WINDOW)))


@cached
def variants(lab: Lab) -> dict[str, Components]:
    plans = *face_parts(), PartPlan("whole", GRAY, classifier=SVM())
    five = train(lab, "five", ComponentLearner(WINDOW, plans))
    learners = {
        FIVE: five,
        SWAPPED: train(lab, "swapped", ComponentLearner(WINDOW, plans[:4], SVM("linear"), SVM(C=0.1))),
        ROTATED: train(lab, "rotated", replace(five), rotated=True),
        GRID: train_grid(lab),
    }
    stages = {name: learner.stage for name, learner in learners.items() if learner.stage}
    parts = stages[FIVE].components
    return {FOUR: five.with_top(parts[:4], positions=False), POSITIONS: five.with_top(parts, positions=True)} | stages


def measure_of(stages: dict[str, Components]) -> Measure:
    """Score windows with all the stages. Those that are built on the five parts reuse one search for them."""
    parts = stages[FIVE].components

    def measure(pyramid: Pyramid, windows: Ints) -> dict[str, Array]:
        responses, offsets, _ = find_parts(parts, 1, pyramid, windows)
        scores = {WHOLE: score_patches(parts[-1].classifier, pyramid, windows)}
        for name, stage in stages.items():
            if stage.components[0] is parts[0]:
                inputs = top_inputs(responses[:, : len(stage.components)], offsets if stage.positions else None)
                scores[name] = stage.top.decision_function(inputs)
            else:
                scores[name] = stage.score(pyramid, windows)[0]
        return scores

    return measure


@cached
def variant_curves(lab: Lab) -> dict[str, Curve]:
    return scan_curves(read_cmu(lab), pyramid_of, measure_of(variants(lab)), step=1, strips=8)
