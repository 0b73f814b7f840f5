import importlib.util
import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import facesieve
from facesieve.datasets import read_dataset
from facesieve.datasets.coco import read_coco
from facesieve.datasets.coco_results import read_coco_results
from facesieve.datasets.example import Example
from facesieve.evaluation import evaluate, match, summarise
from tests.builders import detections

BLANK = np.zeros((1, 1), np.uint8)


def test_a_worked_example():
    a, b, c, crowd, nowhere = ([x, 0, x + 10, 10] for x in range(0, 100, 20))
    example = replace(Example.of(BLANK, [a, crowd, b, c]), ignored=np.array([False, True, False, False]))
    matches = match([example], [detections([a, crowd, a, b, nowhere], [0.9, 0.8, 0.7, 0.6, 0.6])])
    assert matches.objects.tolist() == [0, -1, -1, 1]
    np.testing.assert_allclose(matches.roc(), [[0, 1, 2, 2], [1 / 3, 1 / 3, 1 / 3, 2 / 3]])
    assert (matches.recall(1), matches.recall(2)) == (1 / 3, 2 / 3)
    assert matches.average_precision() == pytest.approx((1 + 2 / 4) / 3)


def test_nothing_labelled_and_nothing_found():
    summary = summarise([Example.of(BLANK)], [detections([], [])])
    assert (summary.objects, summary.ap35, summary.median_landmark_error) == (0, 0, None)


def write_coco(folder, boxes, crowds):
    """One image, with boxes as x, y, width, height."""
    Image.new("L", (300, 300)).save(folder / "a.png")
    annotations = [
        {"id": n, "image_id": 1, "category_id": 1, "bbox": box, "area": box[2] * box[3], "iscrowd": int(crowd)}
        for n, (box, crowd) in enumerate(zip(boxes, crowds, strict=True), 1)
    ]
    images, categories = [{"id": 1, "file_name": "a.png"}], [{"id": 1, "name": "bird"}]
    file = folder / "annotations.json"
    file.write_text(json.dumps({"info": {}, "images": images, "annotations": annotations, "categories": categories}))
    return file


def test_detections_inside_a_crowd_count_only_in_the_face_benchmarks(tmp_path):
    file = write_coco(tmp_path, [[0, 0, 20, 20], [100, 100, 200, 200]], [False, True])
    found = [detections([[x, x, x + 20, x + 20] for x in (110, 150, 190, 0)], [0.9, 0.8, 0.7, 0.6])]
    assert summarise(read_dataset(file), found).ap50 == 1
    assert summarise(read_coco(file), found).ap50 == 0.25


@pytest.mark.parametrize("min_iou", [0.35, 0.5])
def test_users_data_is_matched_as_pycocotools_matches_it(tmp_path, rng, min_iou):
    crowds = np.arange(40) % 10 == 0
    boxes = np.c_[rng.uniform(0, 150, (40, 2)), rng.uniform(30, 50, (40, 2)) * (1 + crowds[:, None])]
    guesses = boxes[rng.integers(40, size=100)] + rng.normal(0, 5, (100, 4))
    results = [{"image_id": 1, "category_id": 1, "bbox": box, "score": rng.random()} for box in guesses.tolist()]
    file = write_coco(tmp_path, boxes.tolist(), crowds)
    (tmp_path / "results.json").write_text(json.dumps(results))
    examples = read_dataset(file)
    ours = match(examples, read_coco_results(tmp_path / "results.json", examples), min_iou)

    truth = COCO(file)
    scorer = COCOeval(truth, truth.loadRes(results), "bbox")
    scorer.params.iouThrs = [min_iou]
    scorer.evaluate()
    theirs = scorer.evalImgs[0]
    counted = ~theirs["dtIgnore"][0]
    ids = np.flatnonzero(~crowds) + 1
    assert 0 < ours.hits.sum() < counted.sum() < 100
    assert np.where(ours.hits, ids[ours.objects], 0).tolist() == theirs["dtMatches"][0, counted].tolist()


def test_a_detector_is_given_the_image_itself():
    image, seen = np.zeros((9, 9, 3), np.uint8), []

    def detect(given, threshold):
        seen.append(given)
        return detections([], [])

    evaluate(SimpleNamespace(detect=detect), [Example.of(image)])
    assert seen[0] is image


@pytest.mark.parametrize("name", ["val/wider", "val/fairface", "test/cmu"])
def test_figures_agree_with_the_reference_scorer(data, rng, name):
    specification = importlib.util.spec_from_file_location("score", data.parent / "score.py")
    scorer = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(scorer)
    examples, found, results = read_coco(data / name), [], []
    for example in examples:
        picks = rng.integers(len(example.boxes), size=2 * len(example.boxes)) if len(example.boxes) else []
        boxes = example.boxes[picks]
        boxes = boxes + (boxes[:, 3:] - boxes[:, 1:2]) * np.tile(rng.normal(0, 0.15, (len(boxes), 2)), 2)
        points = np.float32(boxes[:, None, :2] + rng.uniform(0, 30, (len(boxes), 5, 2)))
        found.append(detections(boxes, rng.integers(50, size=len(boxes)) / 50, points))
        for one in found[-1]:
            x0, y0, x1, y1 = one.xyxy[0].tolist()
            marks = np.c_[one.landmarks[0], np.ones(5)].ravel().tolist()
            entry = {"bbox": [x0, y0, x1 - x0, y1 - y0], "score": float(one.confidence[0]), "keypoints": marks}
            results.append(entry | {"image_id": example.image_id})
    theirs = scorer.score(json.loads((data / name / "annotations.json").read_bytes()), results, drawn=True)
    ours = summarise(examples, found)
    assert (ours.objects, ours.false_positives) == (theirs["faces"], theirs["false_positives"])
    pairs = [
        *((getattr(ours, key), theirs[key]) for key in ("recall", "ap35", "ap50")),
        *((ours.recall_at[count], value) for count, value in theirs["recall_at_fp"].items()),
        *((ours.recall_by_group[group], value) for group, value in theirs.get("recall_by_group", {}).items()),
        (ours.median_landmark_error or 0, theirs.get("median_landmark_error", 0)),
    ]
    for fraction, percent in pairs:
        assert 100 * fraction == pytest.approx(percent, abs=0.051)


@pytest.mark.parametrize("effort", ["fast", "balanced", "thorough"])
def test_the_default_threshold_keeps_false_positives_rare(data, detector, effort):
    summary = evaluate(detector, read_coco(data / "val/wider"), threshold=None, effort=effort)
    assert summary.false_positives <= 0.3 * summary.images
    assert summary.recall > 0.45


def test_tight_crops_are_found(data, detector):
    assert evaluate(detector, read_coco(data / "val/fairface"), threshold=None).recall >= 0.95


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "Expecting property name"),
        ('{"images": []}', "'annotations' is missing"),
        ('{"images": [], "annotations": [{"image_id": 3}]}', "image 3, which is not listed"),
    ],
)
def test_bad_annotations_name_the_file_and_the_cause(tmp_path, text, message):
    (tmp_path / "annotations.json").write_text(text)
    with pytest.raises(facesieve.DataError, match=f"annotations.json: .*{message}"):
        read_coco(tmp_path)
