"""The recipes of the papers' shipped models, on drawn faces and with few patches."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import facesieve
from facesieve.datasets import Example
from facesieve.evaluation import evaluate
from facesieve.training import bootstrap
from facesieve.training.recipes import frontal, rebuild
from tests.builders import smileys, texture


def write_set(folder, examples):
    folder.mkdir(parents=True)
    images, annotations = [], []
    for number, example in enumerate(examples):
        Image.fromarray(example.image).save(folder / f"{number}.png")
        images.append({"id": number, "file_name": f"{number}.png"})
        for box, points in zip(example.boxes, example.keypoints, strict=True):
            bbox, visible = [*box[:2], *(box[2:] - box[:2])], np.column_stack([points, np.full(len(points), 2)])
            annotations.append({"image_id": number, "bbox": bbox, "keypoints": visible.ravel().tolist()})
    (folder / "annotations.json").write_text(json.dumps({"images": images, "annotations": annotations}))


@pytest.fixture(scope="module")
def tiny_data(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(3)
    for name in ("train/scenes", "train/portraits", "val/wider"):
        write_set(folder / name, smileys(rng, 8, side=120))
    write_set(folder / "train/scenery", [Example.of(texture(rng, 120, 120)) for _ in range(4)])
    return folder


@pytest.fixture(autouse=True)
def few_patches(monkeypatch):
    sample, learner = bootstrap._sample, frontal.SieveLearner

    def sample_fewer(learner, schedule, *arguments):
        fewer = {name: min(getattr(schedule, name), 600) for name in ("objects", "background", "later_background")}
        return sample(learner, replace(schedule, **fewer), *arguments)

    monkeypatch.setattr(bootstrap, "_sample", sample_fewer)
    monkeypatch.setattr(frontal, "SieveLearner", lambda *a, **k: replace(learner(*a, **k), trials=32, sample_size=512))


@pytest.mark.parametrize("name", ["face-svm", "face-components", "face-snow"])
def test_a_recipe_builds_a_model_like_the_shipped_one(name, tiny_data, rng, tmp_path):
    # The recipes share the sieve's checkpoint, as they do in a real rebuild.
    rebuild(name, tiny_data, 0, tiny_data / "checkpoints").save(tmp_path / "model")
    built, shipped = facesieve.load(tmp_path / "model"), facesieve.load(name)
    assert (repr(built), built.description) == (repr(shipped), shipped.description)
    assert (built.window.fields(), built.merge.fields()) == (shipped.window.fields(), shipped.merge.fields())
    np.testing.assert_array_equal(built.stage_thresholds, shipped.stage_thresholds)
    assert evaluate(built, smileys(rng, 10)).ap35 > 0.85
