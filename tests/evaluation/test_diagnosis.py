import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import facesieve
from facesieve.datasets import Example, read_dataset
from facesieve.datasets.coco_results import result_categories
from facesieve.evaluation import Cause, average_precisions, diagnose, diagnose_detections
from tests.evaluation.test_coco_metrics import BLANK, labelled, random_case

FACE, NOTHING, TINY = [178, 62, 271, 179], [380, 440, 430, 500], [20, 20, 26, 28]


def causes(detector, image, *boxes, labels=None, **options):
    return [miss.cause for miss in diagnose(detector, [Example.of(image, boxes, labels)], **options).misses]


def closed_at(detector, stage):
    """The detector with one stage that lets nothing through."""
    thresholds = detector.stage_thresholds.copy()
    thresholds[:, stage] = 1e5
    return replace(detector, stage_thresholds=thresholds)


@pytest.fixture(scope="module")
def pixels(photo):
    with Image.open(photo) as picture:
        pixels = np.array(picture)
    pixels[400:, 340:] = 128
    return pixels


@pytest.mark.parametrize("name", ["face", "face-svm"])
def test_each_cause_with_each_kind_of_first_stage(pixels, name):
    detector = facesieve.load(name)
    assert causes(detector, pixels, FACE, NOTHING, TINY) == [Cause.NEVER_A_CANDIDATE, Cause.OUTSIDE_SIZES]
    assert causes(detector, pixels, FACE, max_size=40) == [Cause.OUTSIDE_SIZES]
    assert causes(closed_at(detector, 0), pixels, FACE) == [Cause.NEVER_A_CANDIDATE]
    assert causes(closed_at(detector, 1), pixels, FACE) == [Cause.REJECTED_LATER]
    doubtful = replace(detector, confidence_slope=1e-6, confidence_offset=-1)
    assert causes(doubtful, pixels, FACE) == [Cause.UNDER_THRESHOLD]
    assert causes(doubtful, pixels, FACE, threshold=0.2) == []
    assert causes(detector, pixels, [78, 62, 371, 179]) == [Cause.BADLY_BOXED]
    assert causes(replace(detector, labels=("cat", "dog")), pixels, FACE, labels=["dog"]) == [Cause.WRONG_CLASS]


def test_every_shape_counts(pixels):
    detector = facesieve.load("face-svm")
    wide = replace(detector.window, box_height=detector.window.box_height / 2)
    first = replace(closed_at(detector, 0), window=wide, min_size=200, other_shapes=(closed_at(detector, 1),))
    assert causes(first, pixels, FACE, [0, 400, 200, 500]) == [Cause.REJECTED_LATER, Cause.OUTSIDE_SIZES]


def test_following_the_advice_finds_the_object(detector, pixels):
    examples, doubtful = [Example.of(pixels, [FACE])], replace(detector, confidence_slope=1e-6, confidence_offset=-1)
    assert "--min-size 117;" in diagnose(detector, examples, min_size=300).advice[Cause.OUTSIDE_SIZES]
    assert "--threshold 0.26 " in diagnose(doubtful, examples, min_size=100).advice[Cause.UNDER_THRESHOLD]
    assert not diagnose(doubtful, examples, min_size=117, threshold=0.26).misses


def test_a_worked_example():
    a, b, c, d, e, f, nowhere = ([x, 0, x + 10, 10] for x in range(0, 140, 20))
    example = Example.of(BLANK, [a, b, c, d, e, f], ["cat", "cat", "cat", "dog", "dog", "dog"])
    boxes = [a, b, nowhere, [60, 0, 63, 10], e, c]
    found = labelled(boxes, [0.9, 0.8, 0.7, 0.6, 0.6, 0.2], ["cat", "dog", "dog", "dog", "fox", "cat"])
    diagnosis = diagnose_detections([example], [found], 0.5)
    assert [(miss.cause, miss.detection) for miss in diagnosis.misses] == [
        (Cause.WRONG_CLASS, 1),
        (Cause.UNDER_THRESHOLD, 5),
        (Cause.BADLY_BOXED, 3),
        (Cause.WRONG_CLASS, 4),
        (Cause.NOT_FOUND, None),
    ]
    assert diagnosis.confusion.labels == ("cat", "dog", "fox")
    assert diagnosis.confusion.counts.tolist() == [[1, 1, 0, 1], [0, 0, 1, 2], [0, 2, 0, 0]]
    assert [(c.objects, c.found, c.false_positives) for c in diagnosis.classes.values()] == [(3, 1, 0), (3, 0, 3)]
    assert "30% as wide" in diagnosis.advice[Cause.BADLY_BOXED]
    assert "cat as dog (1)" in diagnosis.advice[Cause.WRONG_CLASS]


def test_detections_of_another_class_alone_are_no_hits():
    diagnosis = diagnose_detections([Example.of(BLANK, [FACE], ["dog"])], [labelled([FACE], [1], ["cat"])])
    assert (diagnosis.overall.map50, diagnosis.confusion.counts.tolist()) == (0, [[0, 1, 0], [0, 0, 0]])


@pytest.mark.parametrize("seed", range(3))
def test_results_of_several_classes_add_up(cli, tmp_path, seed):
    file, results = random_case(tmp_path, seed)
    (tmp_path / "r.json").write_text(json.dumps(results))
    arguments = "evaluate", file, "--results", tmp_path / "r.json", "--threshold", 0.8, "--format", "json"
    (model,) = json.loads(cli(*arguments)[1])["models"]
    counts = np.array(model["confusion"]["counts"])
    assert counts.min() == 0
    assert counts[:-1].sum(1).tolist() == [figures["objects"] for figures in model["classes"].values()]
    missed = model["objects"] - model["found"]
    assert sum(cause["count"] for cause in model["causes"].values()) == len(model["misses"]) == missed > 0
    (some,) = json.loads(cli(*arguments, "--label", "plum", "--label", "APPLE")[1])["models"]
    assert some["classes"] == {"plum": model["classes"]["plum"], "APPLE": model["classes"]["apple"]}


@pytest.fixture
def album(photo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(photo, "a.jpg")

    def write(**boxes):
        rows = [f'a.jpg,"{name}",{",".join(map(str, box))}\n' for name, box in boxes.items()]
        Path("truth.csv").write_text("file,class,xmin,ymin,xmax,ymax\n" + "".join(rows))
        return "truth.csv"

    return write


def test_a_face_model_is_measured_on_faces_alone(cli, album):
    lines = cli("evaluate", album(Face=FACE, flag=NOTHING))[1].splitlines()
    assert lines[0].startswith("1 objects in 1 images")
    assert lines[2].split()[:3] == ["face", "100.0", "100.0"]
    assert "Not measured: flag." in lines
    status, _, err = cli("evaluate", album(head=FACE, flag=NOTHING))
    assert (status, "pick one as the label: head (1), flag (1)" in err) == (2, True)
    assert cli("evaluate", "truth.csv", "--label", "head")[1].splitlines()[2].split()[2] == "100.0"


def test_class_names_stay_text(cli, album, detector):
    name = "<script>\x1b[2J$\\x$"
    replace(detector, labels=("cat", name)).save("m")
    status, out, _ = cli("evaluate", album(**{name: FACE, "cat": TINY}), "--model", "m", "--report", "r.html")
    page = Path("r.html").read_text()
    assert (status, "\x1b" in out, "<script>" in page) == (0, False, False)
    assert all("wrong class" in text and "Confusion matrix" in text for text in (out, page))
    assert "&lt;script&gt;" in page


def test_category_ids_follow_the_names(album):
    categories = [{"id": 0, "name": "dog"}, {"id": 3, "name": "Dog"}, {"id": "x", "name": "cat"}]
    boxes = [{"image_id": 1, "category_id": n, "bbox": [0, 0, 9, 9]} for n in (3, "x")]
    document = {"images": [{"id": 1, "file_name": "a.jpg"}], "categories": categories, "annotations": boxes}
    for changes in ({}, {"categories": categories[1:], "annotations": []}):
        Path("truth.json").write_text(json.dumps(document | changes))
        fields = result_categories(["cat", "fox", "dog"], read_dataset("truth.json"))
        assert {label: own["category_id"] for label, own in fields.items()} == {"cat": "x", "dog": 3}


def test_results_on_annotations_without_ids_need_names(cli, album):
    examples = read_dataset(album(cat=FACE, dog=NOTHING))
    box = {"image_id": "a", "bbox": [178, 62, 93, 117], "score": 1}
    results = [box | fields for fields in result_categories(["dog", "cat"], examples).values()]
    Path("r.json").write_text(json.dumps(results))
    (model,) = json.loads(cli("evaluate", "truth.csv", "--results", "r.json", "--format", "json")[1])["models"]
    assert model["map50"] == average_precisions(examples, [labelled([FACE], [1], ["cat"])]).map50 == 0.5
    Path("r.json").write_text(json.dumps([box | {"category_id": 1}]))
    status, _, err = cli("evaluate", "truth.csv", "--results", "r.json")
    assert (status, "r.json: telling its classes apart needs" in err) == (1, True)
