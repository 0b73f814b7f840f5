from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from scipy.special import expit

from facesieve import DataError, Detector
from facesieve.datasets.example import Example
from facesieve.evaluation import evaluate
from facesieve.geometry import centres, ious
from facesieve.scan.merging import OverlapMerge
from facesieve.scan.pyramid import Window
from facesieve.scan.stage import Candidates
from facesieve.training.bootstrap import Augmentation, Schedule, TrainingSet, bootstrap
from facesieve.training.calibration import calibrate, fit_confidence
from facesieve.training.data.degradation import Degradation, degrade
from facesieve.training.data.sampling import Pyramids, mine, objects_of, random_windows
from facesieve.training.patches import Jitter, PatchFormat, cut_patches
from facesieve.training.stages.sieve_learner import SieveLearner
from tests.builders import smileys, texture

WINDOW = Window(24, 24, 20, 20)
MIRROR = (1, 0, 2, 4, 3)
EYES = np.array([[[40, 40], [60, 60]]])  # Rolled by 45 degrees.
SCHEDULE = Schedule(
    rounds=3,
    objects=1500,
    background=1500,
    object_augmentation=Augmentation(Jitter(0.03, 0.07, mirror=MIRROR), Degradation(0.3, 0.2, 0, 0.2)),
)


def pyramids_of(examples, turns=0):
    return Pyramids(examples, WINDOW, 24, np.full(len(examples), turns))


def sieve_learner(kind=SieveLearner):
    return kind(WINDOW, sizes=(8, 16, 24), trials=100, sample_size=1024)


@pytest.fixture(scope="module")
def training_set():
    examples = smileys(np.random.default_rng(1), 30)
    return TrainingSet(examples, objects_of(examples), WINDOW, 20)


@pytest.fixture(scope="module")
def sieve(training_set):
    return bootstrap("sieve", sieve_learner(), SCHEDULE, training_set).sieve


def test_keypoints_and_boxes_follow_the_pixels(rng):
    y, x = np.indices((200, 200)) + 0.5
    image = (255 * np.exp(-((x - 85) ** 2 + (y - 90) ** 2) / 30)).astype(np.uint8)
    example = Example(image, np.array([[70.0, 60, 130, 140]]), np.zeros(1, bool), np.array([[[85, 90], [100, 100]]]))
    jitter = Jitter(0.05, 0.1, 0.1, 20, mirror=(1, 0))
    patches = cut_patches(
        pyramids_of([example]), objects_of([example]).draw(40, rng), PatchFormat(40, 48, 30), jitter, rng
    )
    blobs = np.array([ndimage.center_of_mass(patch)[::-1] for patch in patches.pixels]) + 0.5
    distances = np.linalg.norm(patches.keypoints - blobs[:, None], axis=2)
    assert distances.min(1).max() < 0.15
    assert set(distances.argmin(1)) == {0, 1}
    np.testing.assert_allclose(centres(patches.boxes), patches.keypoints[range(40), distances.argmax(1)])


def test_cutting_undoes_a_samples_roll(rng):
    example = Example(np.zeros((99, 99), np.uint8), np.array([[30.0, 30, 70, 70]]), np.zeros(1, bool), EYES)
    samples = replace(objects_of([example]).draw(40, rng), rolls=np.full(40, np.pi / 4))
    patches = cut_patches(pyramids_of([example]), samples, PatchFormat(24, 24, 20), Jitter(mirror=(1, 0)), rng)
    np.testing.assert_allclose(np.angle((patches.keypoints[:, 1] - patches.keypoints[:, 0]) @ (1, 1j)), 0, atol=1e-9)


def test_the_default_augmentation_changes_nothing(rng):
    example, patch_format = Example.of(texture(rng, 60, 60), [20, 20, 40, 40]), PatchFormat(24, 28, 20)
    patches = cut_patches(pyramids_of([example]), objects_of([example]), patch_format, Jitter(), rng)
    degrade(patches, patch_format, Degradation(), patches.pixels, rng)
    np.testing.assert_array_equal(patches.pixels[0], example.image[16:44, 18:42])


@pytest.mark.parametrize(("reflect", "mode"), [(False, "edge"), (True, "reflect")])
def test_a_patch_continues_past_the_edge_of_its_image(rng, reflect, mode):
    example = Example.of(texture(rng, 20, 20), [0, 0, 20, 20])
    jitter = Jitter(mirror=(), reflect=reflect)
    samples = objects_of([example]).draw(30, rng)
    patches = cut_patches(pyramids_of([example]), samples, PatchFormat(28, 28, 20), jitter, rng)
    expected = np.pad(example.image, 4, mode)
    assert {patch.tobytes() for patch in patches.pixels} == {expected.tobytes(), expected[:, ::-1].tobytes()}


@pytest.mark.parametrize("turns", range(4))
def test_mining_is_bounded_and_avoids_the_objects(rng, turns):
    image = np.zeros((100, 150), np.uint8)
    image[10:40, 100:125] = 255
    pyramids = pyramids_of([Example.of(image, [100, 10, 125, 40])] * 20, turns)
    mined = mine(pyramids, range(20), lambda pyramid: random_windows(pyramid, 0.05, rng), 900, rng)
    rows, columns = np.nonzero(np.rot90(image, turns))
    box = np.array([[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]])
    assert (len(mined), len(set(mined.images))) == (900, 20)
    assert 0.15 < ious(mined.boxes, box).max() < 0.25


def test_mining_draws_in_proportion_to_the_weight(rng):
    hard_negatives = Candidates.of(np.tile([0, 0, 9, 9], (2000, 1)), np.log([1, 4] * 1000))
    mined = mine(
        pyramids_of([Example.of(np.zeros((9, 9), np.uint8))] * 50), range(50), lambda _: hard_negatives, 2000, rng
    )
    assert (mined.weights > 2).mean() == pytest.approx(0.8, abs=0.03)


def test_a_sieve_learns_a_new_object(sieve, rng):
    detector = Detector(WINDOW, (sieve,), OverlapMerge(0.3, 0.7), np.full((3, 1), -5, np.float32))
    summary = evaluate(calibrate(detector, smileys(rng, 20)), smileys(rng, 20), threshold=None)
    assert summary.recall >= 0.9
    assert summary.false_positives <= 2


class Interrupted(SieveLearner):
    stop_at, seen = None, None

    def fit(self, objects, background, progress, rng):
        Interrupted.seen.append(progress[0])
        if progress[0] == Interrupted.stop_at:
            raise KeyboardInterrupt
        return super().fit(objects, background, progress, rng)


def test_an_interrupted_run_resumes_to_the_same_model(training_set, sieve, tmp_path):
    training_set = replace(training_set, checkpoints=tmp_path)
    Interrupted.stop_at, Interrupted.seen = 2, []
    with pytest.raises(KeyboardInterrupt):
        bootstrap("sieve", sieve_learner(Interrupted), SCHEDULE, training_set)
    Interrupted.stop_at = None
    resumed = bootstrap("sieve", sieve_learner(Interrupted), SCHEDULE, training_set).sieve
    assert Interrupted.seen == [0, 1, 2, 2]
    np.testing.assert_equal(resumed.fields(), sieve.fields())
    other_seed = bootstrap("sieve", sieve_learner(Interrupted), SCHEDULE, replace(training_set, seed=1)).sieve
    assert not np.array_equal(other_seed.cells, sieve.cells)


def test_training_needs_background(training_set):
    partly_labelled = [replace(example, exhaustive=False) for example in training_set.examples]
    with pytest.raises(DataError, match="no background"):
        bootstrap("sieve", sieve_learner(), SCHEDULE, replace(training_set, examples=partly_labelled))


class NeverFooled(SieveLearner):
    def hard_negatives(self, pyramid, rng):
        return super().hard_negatives(pyramid, rng)[: None if self.sieve is None else 0]


def test_training_stops_and_says_so_when_the_negatives_run_out(training_set, caplog):
    with caplog.at_level("INFO", "facesieve"):
        sieve = bootstrap("sieve", sieve_learner(NeverFooled), SCHEDULE, training_set).sieve
    assert len(sieve.tables) == 8
    assert "the negatives ran out after round 1" in caplog.text


def test_calibration_recovers_the_true_odds(rng):
    scores = rng.normal(0, 3, 20_000)
    assert fit_confidence(scores, rng.random(20_000) < expit(0.7 * scores - 1)) == pytest.approx((0.7, -1), abs=0.06)
