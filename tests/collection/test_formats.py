"""Classes, tracks and times in each format of results."""

import csv
import io
import json
import os
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from facesieve import Detections, Result
from facesieve.collection.formats import RESULTS, WRITERS, CocoIds, CocoResultsWriter

FORMATS = "table", "jsonl", "csv", "coco", "fddb"
BOXES, CONFIDENCES = np.float32([[1, 2, 11, 22], [5, 5, 9, 9]]), np.float32([0.75, 0.5])
PHOTO = Result(Path("a.jpg"), 40, 30, Detections(BOXES, CONFIDENCES, labels=np.array(["sea lion", "cat"])))
FRAME = Result(Path("a.mp4"), 40, 30, replace(PHOTO.detections, track_ids=np.array([0, 7])), frame=3, time=0.125)


def written(form, *results, labels=("cat", "dog", "sea lion")):
    writer = WRITERS[form](stream := io.StringIO(), SimpleNamespace(labels=labels, landmark_names=()))
    for result in results:
        writer.write(result)
    writer.finish()
    return stream.getvalue()


def named(label):
    return replace(PHOTO, detections=replace(PHOTO.detections[0], labels=np.array([label])))


def test_table():
    assert written("table", PHOTO, FRAME, replace(PHOTO, detections=PHOTO.detections[:0])).splitlines() == [
        "confidence     x0     y0     x1     y1  label     path",
        "     0.750      1      2     11     22  sea lion  a.jpg",
        "     0.500      5      5      9      9  cat       a.jpg",
        "     0.750      1      2     11     22  sea lion  a.mp4 (frame 3, 0.125 s, track 0)",
        "     0.500      5      5      9      9  cat       a.mp4 (frame 3, 0.125 s, track 7)",
        "      none      -      -      -      -  -         a.jpg",
    ]


def test_jsonl():
    photo, frame = map(json.loads, written("jsonl", PHOTO, FRAME).splitlines())
    assert ("time" not in photo, frame["frame"], frame["time"]) == (True, 3, 0.125)
    assert [(found["label"], found["track"]) for found in frame["detections"]] == [("sea lion", 0), ("cat", 7)]


def test_csv():
    rows = list(csv.reader(io.StringIO(written("csv", PHOTO, FRAME, Result(Path("b.jpg"), error="gone")))))
    assert [",".join(row) for row in rows] == [
        "path,frame,width,height,x0,y0,x1,y1,confidence,error,label,time,track",
        "a.jpg,0,40,30,1.0,2.0,11.0,22.0,0.75,,sea lion,,",
        "a.jpg,0,40,30,5.0,5.0,9.0,9.0,0.5,,cat,,",
        "a.mp4,3,40,30,1.0,2.0,11.0,22.0,0.75,,sea lion,0.125,0",
        "a.mp4,3,40,30,5.0,5.0,9.0,9.0,0.5,,cat,0.125,7",
        "b.jpg,,,,,,,,,gone,,,",
    ]


def test_coco():
    document = json.loads(written("coco", PHOTO, FRAME))
    names = {category["id"]: category["name"] for category in document["categories"]}
    assert names == {1: "cat", 2: "dog", 3: "sea lion"}
    boxes = [(box["category_id"], box.get("track_id")) for box in document["annotations"]]
    assert boxes == [(3, None), (1, None), (3, 0), (1, 7)]
    assert [image.get("time") for image in document["images"]] == [None, 0.125]


def test_coco_results_hold_the_classes_that_the_data_set_has(tmp_path):
    ids = CocoIds({os.path.realpath("a.jpg"): 42}, {"cat": {"category_id": 17, "category_name": "Cat"}})
    writer = CocoResultsWriter(stream := io.StringIO(), SimpleNamespace(labels=("cat", "sea lion")), ids)
    writer.write(PHOTO)
    writer.finish()
    box = {"bbox": [5, 5, 4, 4], "area": 16, "score": 0.5}
    assert json.loads(stream.getvalue()) == [{"image_id": 42, "category_id": 17, "category_name": "Cat"} | box]
    (tmp_path / "out").write_text(stream.getvalue())
    assert RESULTS.describes(tmp_path / "out")


def test_fddb():
    assert written("fddb", FRAME) == 'a_frame3\n2\n1.0 2.0 10.0 20.0 0.75 "sea lion"\n5.0 5.0 4.0 4.0 0.5 "cat"\n'


@pytest.mark.parametrize("form", ["table", "fddb"])
def test_one_class_needs_no_name(form):
    assert "face" not in written(form, named("face"), labels=("face",))


@pytest.mark.parametrize("form", FORMATS)
def test_a_name_cannot_reach_the_terminal_and_the_file_stays_ours(form, tmp_path):
    label = '\x1b[2J\x9b{0}\n"猫",'
    text = written(form, replace(named(label), time=1.5), labels=(label, "dog"))
    assert text.replace("\n", "").isprintable()
    assert text.count("\n") == written(form, named("cat")).count("\n")
    (tmp_path / "out").write_text(text, encoding="utf-8")
    assert RESULTS.describes(tmp_path / "out")


@pytest.mark.parametrize("label", ["=1+1", "@x", "-1", " +2"])
def test_a_name_is_no_formula(label):
    (row,) = csv.DictReader(io.StringIO(written("csv", named(label), labels=(label,))))
    assert row["label"] == f"'{label}"


@pytest.mark.parametrize(
    "text",
    [
        "confidence     x0     y0     x1     y1  path\n",
        '{"path": "a.jpg", "width": 4, "height": 3, "detections": []}\n',
        '"path","frame","width","height","x0","y0","x1","y1","confidence","nose_x","nose_y","error"\n',
        '{"info": {}, "categories": [{"id": 1, "name": "face", "keypoints": []}], "images": [], "annotations": []}\n',
        "a\n1\n1.0 2.0 10.0 20.0 0.75\n",
    ],
)
def test_files_of_the_first_release_are_recognised(text, tmp_path):
    (tmp_path / "out").write_text(text)
    assert RESULTS.describes(tmp_path / "out")
