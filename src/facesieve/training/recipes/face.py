"""The recipe of the shipped `face` model: a sieve, then a small verifier and a larger one."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from facesieve.arrays import Array
from facesieve.classifiers.sieve import Sieve
from facesieve.classifiers.verifier import Verifier
from facesieve.datasets.example import Example
from facesieve.datasets.faces import LANDMARKS, MIRROR, read_set, read_training
from facesieve.detector import Detector
from facesieve.geometry import sizes
from facesieve.scan.merging import OverlapMerge
from facesieve.scan.pyramid import Window
from facesieve.training.boosting import SieveLearner
from facesieve.training.bootstrap import Augmentation, Course, Schedule, bootstrap
from facesieve.training.calibration import calibrate
from facesieve.training.degradation import Degradation
from facesieve.training.network import VerifierLearner
from facesieve.training.patches import Frame, Jitter
from facesieve.training.sampling import objects_of

WINDOW = Window(28, 28, box_width=16, box_height=20.5)

# CUHK's portraits are many and easy; AFLW's have the hard poses with landmarks.
_SOURCE_WEIGHTS = {"cuhk": 0.35, "aflw": 1.5, "fairface": 0.8}


def build(data: Path, seed: int, checkpoints: Path | None) -> Detector:
    course = read_course(data, seed, checkpoints)
    validation = read_set(data, "val/wider")
    sieve = train_sieve(course)
    screen = train_screen(course, sieve)
    return calibrate(assemble(sieve, screen, train_judge(course, sieve, screen)), validation)


def assemble(sieve: Sieve, screen: Verifier, judge: Verifier) -> Detector:
    """The judge looks twice, the second time at the box that it corrected. Settings are from val/."""
    first_look = replace(judge, thinning=OverlapMerge(0.6), carry=0.3)
    second_look = replace(judge, thinning=OverlapMerge(0.4, blend_iou=0.5), carry=1.0)
    return Detector(
        WINDOW,
        (replace(sieve, relief=0.15), replace(screen, carry=0.2), first_look, second_look),
        OverlapMerge(0.35, 0.7, 0.5),
        np.array([[3, 0, -2, -12], [1.6, -1, -4, -12], [0.3, -1.8, -4, -12]], np.float32),
        confidence_slope=0.5,
        label="face",
        landmark_names=LANDMARKS,
        description="Faces with five landmarks: a sieve and two small networks",
    )


def read_course(data: Path, seed: int, checkpoints: Path | None) -> Course:
    examples = read_training(data)
    return Course(examples, objects_of(examples, _weigh), WINDOW, 19, seed, checkpoints)


def _weigh(example: Example) -> Array:
    widths, heights = sizes(example.boxes).T
    upright = widths < 1.3 * heights
    faint = np.array([tags.get("blur") == 2 or tags.get("occlusion") == 2 for tags in example.box_tags], bool)
    source = _SOURCE_WEIGHTS.get(example.tags.get("source", ""), 1.0)
    return source * upright * np.where(faint & (heights < 22), 0.4, 1)


def train_sieve(course: Course) -> Sieve:
    learner = SieveLearner(WINDOW, sizes=(8, 16, 32, 48, 72, 96, 128, 160, 192))
    changes = Augmentation(
        Jitter(shift=0.02, scale=0.05, stretch=0.03, roll=6, far_roll=0.06, border=0.04, mirror=MIRROR),
        Degradation(light=0.25, blur=0.05, occlusion=0.02, noise=0.08),
    )
    sieve = bootstrap("sieve", learner, Schedule(len(learner.sizes), 160_000, 200_000, changes), course).sieve
    assert sieve
    return sieve


def train_screen(course: Course, sieve: Sieve) -> Verifier:
    layers = (16, 4, 2), (32, 3, 2), (48, 3, 1), (64, 3, 1)
    learner = VerifierLearner((sieve,), (0.5,), Frame(24, 24, 17), layers, rate=0.012, decay=0.02)
    return _train_verifier(
        "screen", learner, 12, 0.07, Degradation(light=0.4, blur=0.15, occlusion=0.08, noise=0.15), course
    )


def train_judge(course: Course, sieve: Sieve, screen: Verifier) -> Verifier:
    layers = (32, 4, 2), (48, 3, 2), (64, 3, 1), (64, 3, 1), (96, 3, 1), (128, 3, 1)
    learner = VerifierLearner(
        (sieve, screen), (0.5, -2.0), Frame(40, 40, 27), layers, len(MIRROR), OverlapMerge(0.5), rate=0.008, decay=0.025
    )
    return _train_verifier(
        "judge", learner, 26, 0.055, Degradation(light=0.5, blur=0.3, occlusion=0.2, noise=0.3), course
    )


def _train_verifier(
    name: str, learner: VerifierLearner, rounds: int, shift: float, degradation: Degradation, course: Course
) -> Verifier:
    # Both classes get the same borders and degradation, so that neither becomes a sign of a face.
    faces = Jitter(shift, scale=2 * shift, stretch=0.06, roll=8, far_roll=0.12, border=0.12, mirror=MIRROR)
    background = replace(faces, shift=0.025, scale=0.05, roll=5, far_roll=0.02, border=0.2)
    changes = Augmentation(faces, degradation), Augmentation(background, degradation)
    schedule = Schedule(rounds, 220_000, 380_000, *changes, repeat_hard=True, turned=0.3)
    verifier = bootstrap(name, learner, schedule, course).verifier
    assert verifier
    return verifier
