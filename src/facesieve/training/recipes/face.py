"""The recipe of the shipped `face` model: a sieve, then three networks of growing size."""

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

_MINED = 0.2, -2.1  # The sieve's and the screen's thresholds while the later networks learn.
_UNALIGNED = Jitter(0.07, scale=0.13, roll=8, far_roll=0.75, far_limit=54)
_ROUGHLY_ALIGNED = Jitter(0.055, scale=0.11, roll=9, far_roll=0.15)
_ALIGNED = Jitter(0.04, scale=0.08, roll=7, far_roll=0.06)
_MILD = Degradation(light=0.3, blur=0.1, occlusion=0.06, noise=0.1)
_HARSH = Degradation(light=0.5, blur=0.25, occlusion=0.15, noise=0.25)


def build(data: Path, seed: int, checkpoints: Path | None) -> Detector:
    course = read_course(data, seed, checkpoints)
    validation = read_set(data, "val/wider")
    sieve = train_sieve(course)
    screen = train_screen(course, sieve)
    front = sieve, _frozen(screen)
    scout, judge = train_scout(course, front), train_judge(course, front)
    networks = finish_screen(course, screen), finish_scout(course, scout), finish_judge(course, judge)
    return calibrate(assemble(sieve, *networks), validation)


def assemble(sieve: Sieve, screen: Verifier, scout: Verifier, judge: Verifier) -> Detector:
    """The settings are from val/."""
    # Stricter early exits with a lower threshold keep as many faces in less time.
    floors = sieve.floors + np.float32(0.8 * np.linspace(1, 0, len(sieve.floors)) ** 2)
    stages = (
        replace(sieve, floors=floors, relief=1.4, few_windows=500),
        replace(screen, carry=0.2),
        replace(scout, thinning=OverlapMerge(0.55, blend_iou=0.55), carry=0.55),
        replace(judge, thinning=OverlapMerge(0.55, blend_iou=0.55), carry=0.75),
    )
    return Detector(
        WINDOW,
        stages,
        OverlapMerge(0.25, 0.7, 0.5),
        np.array([[2.25, -1.5, -2.7, -12], [1, -2.6, -3.3, -12], [-0.2, -2.7, -4.3, -12]], np.float32),
        confidence_slope=0.6,
        label="face",
        landmark_names=LANDMARKS,
        description="Faces at any angle, with five landmarks: a sieve and three small networks",
        roll_reach=45,
    )


def read_course(data: Path, seed: int, checkpoints: Path | None) -> Course:
    examples = [replace(example, image=example.gray()) for example in read_training(data)]
    return Course(examples, objects_of(examples, _weigh), WINDOW, 19, seed, checkpoints)


def _weigh(example: Example) -> Array:
    widths, heights = sizes(example.boxes).T
    upright = widths < 1.3 * heights
    faint = np.array([tags.get("blur") == 2 or tags.get("occlusion") == 2 for tags in example.box_tags], bool)
    source = _SOURCE_WEIGHTS.get(example.tags.get("source", ""), 1.0)
    return source * upright * np.where(faint & (heights < 22), 0.4, 1)


def train_sieve(course: Course) -> Sieve:
    learner = SieveLearner(WINDOW, sizes=(8, 16, 32, 48, 72, 96, 128, 160, 192, 224, 256))
    changes = Augmentation(
        Jitter(shift=0.025, scale=0.05, stretch=0.03, roll=6, far_roll=0.88, far_limit=46, border=0.04, mirror=MIRROR),
        Degradation(light=0.25, blur=0.05, occlusion=0.02, noise=0.08),
    )
    sieve = bootstrap("sieve", learner, Schedule(len(learner.sizes), 160_000, 200_000, changes), course).sieve
    assert sieve
    return replace(sieve, relief=0.15, row_step=2)


def train_screen(course: Course, sieve: Sieve) -> VerifierLearner:
    """It takes any roll that the sieve does, and turns the face upright for the others."""
    layers = (16, 4, 2), (32, 3, 2), (48, 3, 2), (96, 3, 1), (64, 1, 1)
    learner = VerifierLearner((sieve,), (0.3,), Frame(32, 32, 19), layers, rate=0.012, decay=0.02, corrects_roll=True)
    degradation = Degradation(light=0.4, blur=0.15, occlusion=0.08, noise=0.15)
    return _teach("screen", learner, 16, _UNALIGNED, degradation, _fewer_portraits(course))


def train_scout(course: Course, front: tuple[Sieve, Verifier]) -> VerifierLearner:
    """It sees the head and shoulders, which give away a face that is blurred or turned."""
    layers = (16, 4, 2), (48, 3, 2), (64, 3, 1), (96, 3, 2), (128, 3, 1), (128, 1, 1)
    learner = VerifierLearner(
        front, _MINED, Frame(40, 40, 19), layers, 0, OverlapMerge(0.55), 0.008, 0.025, corrects_roll=True
    )
    return _teach("scout", learner, 36, _ROUGHLY_ALIGNED, _HARSH, _with_slanted_scenes(_fewer_portraits(course)))


def train_judge(course: Course, front: tuple[Sieve, Verifier]) -> VerifierLearner:
    layers = (16, 4, 2), (48, 3, 2), (64, 3, 1), (96, 3, 2), (128, 3, 1), (128, 2, 1)
    learner = VerifierLearner(
        front, _MINED, Frame(48, 48, 28), layers, len(MIRROR), OverlapMerge(0.5), 0.008, 0.025, follows_corrections=True
    )
    return _teach("judge", learner, 25, _ALIGNED, _HARSH, _with_slanted_scenes(course))


def finish_screen(course: Course, learner: VerifierLearner) -> Verifier:
    return _finish("screen", learner, 0.005, 11, _UNALIGNED, _fewer_portraits(course))


def finish_scout(course: Course, learner: VerifierLearner) -> Verifier:
    return _finish("scout", learner, 0.0025, 7, _ROUGHLY_ALIGNED, _fewer_portraits(course))


def finish_judge(course: Course, learner: VerifierLearner) -> Verifier:
    return _finish("judge", learner, 0.0025, 9, _ALIGNED, course)


def _finish(name: str, learner: VerifierLearner, rate: float, rounds: int, jitter: Jitter, course: Course) -> Verifier:
    """A gentler course, on patches more like those that it will meet, with photos mounted on a page among them."""
    learner.rate, jitter = rate, replace(jitter, mounted=0.35)
    return _frozen(_teach(f"{name}-finish", learner, rounds, jitter, _MILD, _with_slanted_scenes(course)))


def _fewer_portraits(course: Course) -> Course:
    """Portraits are easy, and matter most for their landmarks."""
    in_scene = np.array([example.exhaustive for example in course.examples])[course.objects.images]
    return replace(course, objects=replace(course.objects, weights=course.objects.weights * np.where(in_scene, 1, 0.6)))


def _with_slanted_scenes(course: Course) -> Course:
    """Faces are shown rolled, so slanting lines would otherwise become a sign of one."""
    rng = np.random.default_rng(course.seed)
    scenes = [example for example in course.examples if example.exhaustive][::4]
    slanted = [scene.rotated(rng.uniform(-60, 60), int(rng.choice([0, 128, 255]))) for scene in scenes]
    return replace(course, examples=[*course.examples, *slanted], mined_share=0.6)


def _teach(
    name: str, learner: VerifierLearner, rounds: int, jitter: Jitter, degradation: Degradation, course: Course
) -> VerifierLearner:
    # Both classes get the same borders and degradation, so that neither becomes a sign of a face.
    faces = replace(jitter, stretch=0.06, border=0.12, mirror=MIRROR)
    background = replace(faces, shift=0.025, scale=0.05, roll=5, far_roll=0.05, border=0.2)
    changes = Augmentation(faces, degradation), Augmentation(background, degradation)
    schedule = Schedule(rounds, 230_000, 360_000, *changes, repeat_hard=True, turned=0.35, overturned=10_000)
    return bootstrap(name, learner, schedule, course)


def _frozen(learner: VerifierLearner) -> Verifier:
    assert learner.verifier
    return learner.verifier
