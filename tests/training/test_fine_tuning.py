"""The `network` recipe, on a short schedule."""

from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("torch", reason="it needs the network extra")

import torch

import facesieve
from facesieve.datasets.example import BoxInfo
from facesieve.evaluation import evaluate
from facesieve.model.file import read_part
from facesieve.training import recipes
from facesieve.training.recipes import fine_tuning, object_networks, voc_trunks
from facesieve.training.recipes.trunks import SHIPPED_TRUNKS
from tests.builders import smileys


def red_and_blue_smileys(rng, count):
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


def test_the_trunks_recipe_gives_the_shipped_design(rng, tmp_path, monkeypatch):
    monkeypatch.setattr(voc_trunks, "require", lambda data, *folders: None)
    monkeypatch.setattr(voc_trunks, "read_dataset", lambda folders: red_and_blue_smileys(rng, 4))
    for name in ("_DENSE", "_VERIFIER"):
        monkeypatch.setattr(voc_trunks, name, replace(getattr(voc_trunks, name), samples=1, rounds=1))
    monkeypatch.setattr(object_networks, "_RANGE_BATCHES", 1)
    with torch.compiler.set_stance("force_eager"):
        recipes.rebuild("trunks", tmp_path, 0, tmp_path).save(tmp_path / "trunks")
    ours, shipped = (
        [(layer.name, layer.weights.shape) for layer in trunks.dense + trunks.verifier if not layer.is_output]
        for trunks in map(read_part, (tmp_path / "trunks", SHIPPED_TRUNKS))
    )
    assert ours == shipped
