import json

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from facesieve import DataError, Detections
from facesieve.datasets import Example, read_dataset
from facesieve.evaluation import average_precisions, match

NAMES = {7: "apple", 2: "pear", 40: "plum", 9: "never seen"}
BLANK = np.zeros((1, 1), np.uint8)


def labelled(boxes, confidences, labels):
    return Detections(np.float32(boxes).reshape(-1, 4), np.float32(confidences), labels=np.array(labels, str))


def random_case(folder, seed):
    """A COCO file and results, with crowds, equal scores, equal overlaps, and over 100 results of a class."""
    rng, annotations, results = np.random.default_rng(seed), [], []
    ids = rng.permutation(50)[:5].tolist()
    for image, box_count, result_count in zip(ids, (0, 3, 8, 12, 20), (5, 0, 12, 30, 450), strict=True):
        Image.new("L", (200, 200)).save(folder / f"{image}.png")
        boxes = np.c_[rng.integers(0, 12, (box_count + 1, 2)), rng.integers(6, 12, (box_count + 1, 2))] * 4
        classes = rng.choice([7, 2, 40], box_count + 1).tolist()
        for box, category in zip(boxes[1:].tolist(), classes[1:], strict=True):
            entry = {"id": len(annotations) + 1, "image_id": image, "category_id": category, "bbox": box}
            annotations.append(entry | {"area": box[2] * box[3], "iscrowd": int(rng.random() < 0.15)})
        for pick in rng.integers(box_count + 1, size=result_count):
            category = classes[pick] if rng.random() < 0.8 else int(rng.choice(list(NAMES)))
            box = (boxes[pick] + 2 * rng.integers(-2, 3, 4)).tolist()
            results.append({"image_id": image, "category_id": category, "bbox": box, "score": rng.integers(32) / 32})
    document = {
        "info": {},
        "images": [{"id": image, "file_name": f"{image}.png"} for image in ids],
        "annotations": annotations,
        "categories": [{"id": number, "name": name} for number, name in NAMES.items()],
    }
    (folder / "annotations.json").write_text(json.dumps(document))
    return folder / "annotations.json", results


@pytest.mark.parametrize("seed", range(8))
def test_figures_equal_those_of_pycocotools(tmp_path, seed):
    file, results = random_case(tmp_path, seed)
    examples, found = read_dataset(file), []
    for example in examples:
        own = [result for result in results if result["image_id"] == example.image_id]
        boxes = [(x, y, x + w, y + h) for x, y, w, h in (result["bbox"] for result in own)]
        found.append(labelled(boxes, [r["score"] for r in own], [NAMES[r["category_id"]] for r in own]))
    ours = average_precisions(examples, found)

    truth = COCO(file)
    scorer = COCOeval(truth, truth.loadRes(results), "bbox")
    scorer.evaluate()
    scorer.accumulate()
    scorer.summarize()
    assert 0 < ours.map50_95 < ours.map50 < 1
    assert (ours.map50_95, ours.map50) == pytest.approx(scorer.stats[:2], abs=1e-12)
    theirs = {NAMES[number]: scorer.eval["precision"][..., i, 0, -1] for i, number in enumerate(sorted(NAMES))}
    del theirs["never seen"]
    assert ours.ap50 == pytest.approx({name: table[0].mean() for name, table in theirs.items()}, abs=1e-12)
    assert ours.ap50_95 == pytest.approx({name: table.mean() for name, table in theirs.items()}, abs=1e-12)


def test_a_hit_needs_the_right_class():
    a, b = [0, 0, 9, 9], [20, 0, 29, 9]
    examples = [Example.of(BLANK, [a, b], ["cat", "dog"])]
    found = [labelled([a, b, b], [0.9, 0.8, 0.7], ["Cat", "cat", "fox"])]
    assert match(examples, found).objects.tolist() == [0, -1]
    assert average_precisions(examples, found).ap50 == {"cat": 1, "dog": 0}
    with pytest.raises(DataError, match="need labels"):
        match(examples, [Detections(np.float32([a]), np.float32([1]))])


def test_one_class_is_measured_under_any_name():
    box = [0, 0, 9, 9]
    for labels, name in ((None, ""), (["head"], "head")):
        assert average_precisions([Example.of(BLANK, [box], labels)], [labelled([box], [1], ["face"])]).ap50 == {
            name: 1
        }
    assert average_precisions([], []).map50 == 0
