"""The `network` recipe, on a short schedule."""

from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("torch", reason="it needs the network extra")


import facesieve
from facesieve.datasets.example import BoxInfo
from facesieve.evaluation import evaluate
from facesieve.training.recipes import fine_tuning, object_networks
from tests.builders import smileys


def red_and_blue_smileys(rng, count):
    """The classes differ only in what `face` cannot see, since it sorts red and blue."""
    examples = []
    for index, example in enumerate(smileys(rng, count)):
        label, tint = (("red", (1, 0.6, 0.3)), ("blue", (0.3, 0.6, 1)))[index % 2]
        image = (example.image[..., None] * tint).astype(np.uint8)
        examples.append(replace(example, image=image, box_info=(BoxInfo(label=label),), classes=("blue", "red")))
    return examples


def test_it_learns_classes_and_keypoints(rng, tmp_path, monkeypatch):
    monkeypatch.setattr(fine_tuning, "_MOST_VIEWS", 640)
    monkeypatch.setattr(fine_tuning, "_CROPS_PER_VIEW", 10)
    monkeypatch.setattr(object_networks, "_VIEW_SIDE", 96)
    facesieve.train(red_and_blue_smileys(rng, 24), recipe="network").save(tmp_path / "model")
    detector = facesieve.load(tmp_path / "model")
    summary = evaluate(detector, red_and_blue_smileys(rng, 20))
    assert detector.labels == ("blue", "red")
    assert summary.ap50 > 0.85
    assert summary.median_landmark_error < 0.1
