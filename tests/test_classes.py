"""Models of several classes, and of several shapes."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, softmax

import facesieve
from facesieve.classifiers.verifier import Verifier, likeliest_class
from facesieve.detector import Detector
from facesieve.errors import ModelError
from facesieve.scan.merging import OverlapMerge
from facesieve.scan.pyramid import Window
from facesieve.scan.size_prior import SizePrior
from facesieve.scan.stage import Candidates
from tests.builders import random_network, random_sieve, texture

WINDOW = Window(24, 24, 18, 18)


def test_the_score_is_the_log_odds_of_the_likeliest_class(rng):
    log_odds, logits = rng.normal(0, 3, 50), rng.normal(0, 3, (50, 4))
    classes, scores = likeliest_class(log_odds, logits)
    np.testing.assert_array_equal(classes, logits.argmax(1))
    np.testing.assert_allclose(expit(scores), expit(log_odds) * softmax(logits, axis=1).max(1))


@pytest.mark.parametrize("rotation", ["upright", "any"])
def test_a_stages_classes_become_labels_and_survive_the_file(rotation, rng, tmp_path):
    stages = random_sieve(rng), Verifier(random_network(rng), 12, classes=11)
    settings = WINDOW, stages, OverlapMerge(), np.full((3, 2), -1e5, np.float32)
    Detector(*settings, labels=tuple("abcdefghijk")).save(tmp_path / "letters.model")
    found = facesieve.load(tmp_path / "letters.model").detect(texture(rng, 90, 120), threshold=0, rotation=rotation)
    assert set(found.labels) <= set("abcdefghijk")
    assert set(found.labels) != {"a"}
    with pytest.raises(ModelError, match="11 classes"):
        Detector(*settings, labels=("a", "b"))


def test_each_shape_has_its_own_calibration(rng):
    image, thresholds = texture(rng, 90, 120), np.full((3, 1), -5, np.float32)
    other = Detector(WINDOW, (random_sieve(rng),), OverlapMerge(), thresholds, 0.3, -1)
    blind = replace(other, stage_thresholds=thresholds + 1000, confidence_slope=2, confidence_offset=3)
    alone, together = (model.detect(image, threshold=0) for model in (other, replace(blind, other_shapes=(other,))))
    assert len(alone)
    np.testing.assert_allclose(together.confidence, alone.confidence, atol=1e-5)


def test_a_box_under_the_usual_sizes_loses_score_for_each_halving():
    found = Candidates.of(np.array([[0, 0, 9, 10], [0, 0, 9, 20], [0, 0, 9, 90]]), [5, 4.5, 3])
    ranked = SizePrior(80, penalty=1.25).apply(found, zoom=2)
    assert (ranked.boxes[:, 3].tolist(), ranked.scores.tolist()) == ([20, 90, 10], [3.25, 3, 2.5])
