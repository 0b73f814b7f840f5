"""Data sets as people lay them out: each box reaches its own image and class, or an error says why not."""

import json
import os
from pathlib import Path

import pytest

from facesieve import DataError, OptionError
from facesieve.datasets import read_dataset
from facesieve.datasets.coco_results import read_coco_results
from tests.datasets.test_annotations import picture, write

YOLO_BOX = "0 0.5 0.5 0.2 0.4\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pictures(names):
    for name in names.split():
        picture(name)


def images_of(path, *label, for_testing=True):
    return [Path(os.path.relpath(e.image)).as_posix() for e in read_dataset(path, *label, for_testing=for_testing)]


def coco(file, names):
    images = [{"id": i, "file_name": name} for i, name in enumerate(names.split())]
    boxes = [{"image_id": image["id"], "bbox": [0, 0, 9, 9], "score": 1} for image in images]
    return write(file, json.dumps({"images": images, "annotations": boxes}))


def voc(file, name):
    box = "<bndbox><xmin>0</xmin><ymin>0</ymin><xmax>9</xmax><ymax>9</ymax></bndbox>"
    return write(file, f"<annotation><filename>{name}</filename><object>{box}</object></annotation>")


def yolo_split(folder):
    picture(f"{folder}/images/0.jpg")
    write(f"{folder}/labels/0.txt", YOLO_BOX)


@pytest.mark.parametrize(
    ("file", "written", "present", "expected"),
    [
        ("s/a.json", "0.jpg", "s/images/0.jpg s/masks/0.png", "s/images/0.jpg"),
        ("s/a.json", "0.jpg 1.jpg", "s/cats/0.jpg s/dogs/1.jpg", "s/cats/0.jpg s/dogs/1.jpg"),
        ("s/a.json", "0", "s/photos/0.png", "s/photos/0.png"),
        ("s/a.json", "A.JPG", "s/a.jpg", "s/a.jpg"),
        ("s/a.json", "s/day2/0.jpg", "s/day1/0.jpg s/day2/0.jpg", "s/day2/0.jpg"),
        ("s/a.json", "/old/day2/0.jpg", "s/day1/0.jpg s/day2/0.jpg s/0.jpg", "s/day2/0.jpg"),
        ("s/a.json", "C:\\photos\\0.jpg", "s/0.jpg", "s/0.jpg"),
        ("s/a.json", "/upload/1/0.jpg /upload/2/1.jpg", "s/img/0.jpg s/img/1.jpg", "s/img/0.jpg s/img/1.jpg"),
        ("s/a.json", "day2/0.jpg", "s/images/day1/0.jpg s/images/day2/0.jpg", "s/images/day2/0.jpg"),
        ("s/test_labels.json", "0.jpg", "s/train/0.jpg s/test/0.jpg", "s/test/0.jpg"),
        ("s/train/a.json", "test/0.jpg", "s/train/0.jpg s/test/0.jpg", "s/test/0.jpg"),
        ("s/annotations/instances_val2017.json", "0.jpg", "s/train2017/0.jpg s/val2017/0.jpg", "s/val2017/0.jpg"),
        ("s/annotations/val.json", "0.jpg", "s/images/train/0.jpg s/images/valid/0.jpg", "s/images/valid/0.jpg"),
    ],
)
def test_images_are_found(file, written, present, expected):
    pictures(present)
    assert images_of(coco(file, written)) == expected.split()


@pytest.mark.parametrize(
    ("file", "written", "present"),
    [
        ("s/a.json", "test/0.jpg", "s/train/0.jpg"),
        ("s/a.json", "test/0.jpg", "s/train/0.jpg s/test/1.jpg"),
        ("s/a.json", "/old/test/images/0.jpg", "s/train/images/0.jpg"),
        ("s/a.json", "images/0.jpg", "s/masks/0.png"),
        ("s/a.json", "images/0.jpg", "s/masks/0.jpg"),
        ("s/a.json", "images/0.jpg", "s/images/0.png"),
        ("s/a.json", "0.jpg", "s/masks/0.png"),
        ("s/a.json", "0.jpg 1.jpg", "s/masks/0.jpg s/images/1.jpg"),
        ("s/a.json", "0.jpg 1.jpg", "s/1.jpg s/old/0.jpg"),
        ("s/a.json", "day2/0.jpg day1/0.jpg", "s/day1/0.jpg"),
        ("s/a.json", "day2/0.jpg", "s/0.jpg"),
        ("s/a.json", "C:\\day2\\0.jpg", "s/day1/0.jpg"),
        ("s/train/a.json", "/old/test/0.jpg", "s/train/0.jpg"),
        ("s/annotations/instances_test.json", "0.jpg", "s/train/0.jpg"),
    ],
)
def test_no_namesake_stands_in_for_a_missing_image(file, written, present):
    pictures(present)
    with pytest.raises(DataError, match=r"\.json: the image 0\.jpg is not in "):
        images_of(coco(file, written))


def test_training_skips_a_missing_image_with_its_boxes(caplog):
    names = " ".join(f"day1/{n}.jpg" for n in range(6))
    pictures(names)
    rows = "".join(f"{name} 1 0 0 9 9\n" for name in names.split())
    examples = read_dataset(write("a.info", f"{rows}day2/0.jpg 1 50 50 9 9\n"))
    assert [e.boxes.tolist() for e in examples] == [[[0, 0, 9, 9]]] * 6
    assert "0.jpg is not in day2" in caplog.text


def test_two_written_folders_never_share_an_image():
    picture("s/images/0.jpg")
    with pytest.raises(DataError, match=r"may be .*day1.0\.jpg or .*day2.0\.jpg"):
        read_dataset(coco("s/a.json", "/old/day1/0.jpg /old/day2/0.jpg"))


@pytest.mark.parametrize(
    ("files", "present"),
    [
        ("s/Annotations/0.xml s/Annotations/sub/1.xml", "s/JPEGImages/0.jpg s/JPEGImages/1.jpg"),
        ("s/Annotations/day1/0.xml s/Annotations/day2/0.xml", "s/JPEGImages/day1/0.jpg s/JPEGImages/day2/0.jpg"),
        ("s/0.xml s/day2/0.xml", "s/0.jpg s/day2/0.jpg"),
        ("s/annotations/0.xml", "s/images/0.png"),
        ("s/labels/0.xml", "s/images/0.jpg"),
    ],
)
def test_voc_layouts(files, present):
    pictures(present)
    write("s/project/settings.xml", "<project/>")
    for file in files.split():
        voc(file, f"{Path(file).stem}.jpg")
    assert images_of("s") == present.split()


@pytest.mark.parametrize(
    ("files", "present", "message"),
    [
        ({"s/Annotations/day2/0.xml": "0.jpg"}, "s/JPEGImages/day1/0.jpg", "0.jpg is not in"),
        ({"s/0.xml": "0.jpg"}, "s/masks/0.png", "0.jpg is not in"),
        ({"s/0.xml": "0.jpg", "s/1.xml": "1.jpg"}, "s/0.png s/1.jpg s/1.png", "0.jpg is not in"),
        ({"s/0.xml": "1.jpg", "s/1.xml": "1.jpg"}, "s/1.jpg", "0.xml: the image 1.jpg is .* 1.xml"),
        ({"s/xml/a/0.xml": "0.jpg", "s/xml/b/0.xml": "0.jpg"}, "s/images/0.jpg", "may be"),
        ({"s/train/0.xml": "0.jpg", "s/test/0.xml": "0.jpg"}, "s/train/0.jpg s/test/0.jpg", "several splits"),
    ],
)
def test_voc_layouts_that_would_need_a_guess(files, present, message):
    pictures(present)
    for file, name in files.items():
        voc(file, name)
    with pytest.raises(DataError, match=message):
        images_of("s")


@pytest.mark.parametrize(
    "paths",
    [
        "train: train/images\nval: valid/images",
        "train: train/images\nvalidation: [valid/images]",
        "train: ../train/images\nval: ../valid/images\ntest: ../test/images",
        "train: /content/x/train/images\nval: /content/x/valid/images",
        "train: C:\\x\\train\\images\nval: C:\\x\\valid\\images",
        "path: /content/x\ntrain: train\nval: valid",
        "path: .\ntrain: train/images\nval: valid/images",
        "train: train/images\nval: val.txt",
    ],
)
def test_yolo_splits(paths):
    yolo_split("s/train")
    yolo_split("s/valid")
    write("s/val.txt", "./valid/images/0.jpg\n")
    write("s/args.yaml", "epochs: 3\n")
    write("s/data.yaml", f"{paths}\nnames: [sign]\n")
    assert images_of("s", for_testing=False) == ["s/train/images/0.jpg"]
    assert images_of("s") == ["s/valid/images/0.jpg"]


@pytest.mark.parametrize(
    ("val", "message"),
    [
        ("", "no 'val' images"),
        ("val:", "no 'val' images"),
        ("val: valid/images", "'val' images are not at s.valid.images"),
        ("val: ../valid/images", "'val' images are not at"),
        ("val: /content/valid/images", "'val' images are not at"),
    ],
)
def test_yolo_never_tests_on_the_training_images(val, message):
    yolo_split("s")
    file = write("s/data.yaml", f"train: images\n{val}\nnames: [sign]\n")
    assert images_of(file, for_testing=False) == ["s/images/0.jpg"]
    with pytest.raises(DataError, match=f"data.yaml: .*{message}"):
        images_of(file)


def test_yolo_path_is_tried_in_the_order_of_ultralytics():
    roots = ["signs", "datasets/signs", "s/signs", "s"]
    file = write("s/data.yaml", "path: signs\ntrain: images\nval: images\nnames: [sign]\n")
    for root in reversed(roots):
        yolo_split(root)
        assert images_of(file) == [f"{root}/images/0.jpg"]


def test_yolo_classes_without_names():
    yolo_split("s")
    write("s/labels/0.txt", f"{YOLO_BOX}1 0.1 0.2 0.2 0.4\n")
    for source in ("s", "s/images"):
        assert read_dataset(source, "class_1")[0].boxes.tolist() == [[0, 0, 40, 40]]
    file = write("s/data.yaml", "train: images\nnc: 2\n")
    assert read_dataset(file, "class_1")[0].boxes.tolist() == [[0, 0, 40, 40]]


@pytest.mark.parametrize("source", ["s/test", "s/test/images"])
@pytest.mark.parametrize(
    ("file", "text"), [("s/data.yaml", "train: train\nnames: [sign]"), ("s/test/labels/classes.txt", "sign\n")]
)
def test_a_plain_yolo_folder_takes_the_names_of_its_set(source, file, text):
    yolo_split("s/test")
    write(file, text)
    (example,) = read_dataset(source, for_testing=True)
    assert (*example.labels, example.boxes.round().tolist()) == ("sign", [[80, 30, 120, 70]])


def test_yolo_says_where_it_sought_labels():
    picture("s/images/0.jpg")
    write("s/label/0.txt", YOLO_BOX)
    with pytest.raises(DataError, match=r"data\.yaml: no image has labels.*s.labels.0\.txt or .*s.images.0\.txt"):
        read_dataset(write("s/data.yaml", "train: images\nnames: [sign]\n"))


def test_a_folder_of_several_sets_or_splits_is_refused():
    yolo_split("s/train")
    yolo_split("s/test")
    with pytest.raises(DataError, match="several splits"):
        read_dataset("s")
    for name in ("train", "test"):
        write(f"s/{name}.yaml", f"train: {name}\nnames: [sign]\n")
    with pytest.raises(DataError, match=r"several data sets, such as test\.yaml and train\.yaml"):
        read_dataset("s")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("positives.txt", "0.jpg 1 10 20 40 40\n"),
        ("info", "0.jpg 1 10 20 40 40\n"),
        ("boxes.txt", "file\tx\ty\tw\th\n0.jpg\t10\t20\t40\t40\n"),
    ],
)
def test_photos_with_a_list_of_boxes_are_not_crops(name, text):
    pictures("s/0.jpg s/1.jpg")
    write(f"s/{name}", text)
    write("s/negatives.txt", "1.jpg\n")
    write("s/README.txt", "See 0.jpg for an example.\n")
    assert [e.boxes.tolist() for e in read_dataset("s")] == [[[10, 20, 50, 60]], []]


@pytest.mark.parametrize(
    ("source", "file", "text"),
    [
        ("s", "s/positives.txt", "images/0.jpg 2 10 20 40 40\n"),
        ("s/images", "s/images/wider.txt", "0.jpg\n1\n10 20 40 40\n"),
        ("s/images", "s/images/lists/positives.txt", "0.jpg 1 10 20 40 40\n"),
        ("s/images", "s/images/metadata.jsonl", "{}"),
        ("s/images", "s/images/labels.csv", ""),
        ("s/images", "s/images/0.xml", ""),
        ("s/images", "s/images/bg.txt", "0.jpg\n"),
        ("s/images", "s/annots/0.xml", "<annotation/>"),
    ],
)
def test_photos_with_annotations_that_are_not_read_are_not_crops(source, file, text):
    picture("s/images/0.jpg")
    write(file, text)
    with pytest.raises(DataError, match=f"{Path(file).name}|annots may"):
        read_dataset(source)


def test_crops_may_come_with_notes_and_lists_of_names():
    pictures("s/pos/0.jpg s/neg/0.jpg")
    for name, text in (("README.txt", "2 folders, as of 2024"), ("pos.txt", "pos/0.jpg"), ("bg.txt", "neg/0.jpg")):
        write(f"s/{name}", text)
    assert [e.boxes.tolist() for e in read_dataset("s")] == [[], [[0, 0, 200, 100]]]


@pytest.mark.parametrize(
    ("heading", "values", "label"),
    [
        ("class_id", ("1", "2"), "2"),
        ("Category ID", ("1.0", "2.0"), "2"),
        ("name", ("cat", "dog"), "dog"),
        ("class_id,name", ("1,cat", "2,dog"), "dog"),
        ("label,class", ("1,cat", "2,dog"), "dog"),
        ("name,class", ("Tom,cat", "Tom,dog"), "dog"),
    ],
)
def test_csv_class_columns(heading, values, label):
    picture("0.jpg")
    file = write("a.csv", f"file,{heading},x,y,w,h\n0.jpg,{values[0]},0,0,9,9\n0.jpg,{values[1]},5,5,9,9\n")
    assert read_dataset(file, label)[0].boxes.tolist() == [[5, 5, 14, 14]]
    assert len(read_dataset(file)[0].classes) == 2
    with pytest.raises(OptionError, match=r"a\.csv: there is no class '7'"):
        read_dataset(file, "7")


def test_csv_class_columns_that_would_need_a_guess():
    picture("0.jpg")
    rows = "0.jpg,pet,cat,0,0,9,9\n0.jpg,pet,dog,5,5,9,9\n"
    with pytest.raises(OptionError, match=r"no class 'cat'.*'kind', 'species'"):
        read_dataset(write("a.csv", f"file,kind,species,x,y,w,h\n{rows}"), "cat")
    with pytest.raises(DataError, match="line 3: the columns 'class' and 'label' give different classes"):
        read_dataset(write("a.csv", f"file,class,label,x,y,w,h\n{rows}"), "cat")


def test_name_is_the_image_where_no_other_column_is():
    picture("0.jpg")
    (example,) = read_dataset(write("a.csv", "name,x,y,w,h\n0.jpg,0,0,9,9\n"), "cat")
    assert (*example.labels, example.boxes.tolist()) == ("cat", [[0, 0, 9, 9]])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"images": [{"id": 1, "file_name": "0.jpg"}, {"id": "1", "file_name": "1.jpg"}]}, "0.jpg and 1.jpg"),
        ({"categories": [{"id": 1, "name": "cat"}, {"id": 1, "name": "dog"}]}, "cat and dog"),
    ],
)
def test_coco_ids_are_unique(changes, message):
    with pytest.raises(DataError, match=f"a.json: the .* id .* is given to both {message}"):
        read_dataset(write("a.json", json.dumps({"images": [], "annotations": []} | changes)))


@pytest.mark.parametrize("name", ["café", "猫", "a&b", "R&D; o'neil"])
def test_imglab_as_dlib_writes_it(name):
    picture(f"{name}.jpg")
    text = (
        "<?xml version='1.0' encoding='ISO-8859-1'?>\n"
        "<?xml-stylesheet type='text/xsl' href='image_metadata_stylesheet.xsl'?>\n"
        f"<dataset>\n<name>{name}</name>\n<comment>Signs < 3 m</comment>\n<images>\n"
        f"  <image file='{name}.jpg' width='400' height='200'>\n"
        f"    <box top='0' left='0' width='20' height='20'>\n      <label>{name}</label>\n    </box>\n"
        "  </image>\n</images>\n</dataset>"
    )
    for content in (text, text.replace("&", "&amp;")):
        (example,) = read_dataset(write("a.xml", content), name)
        assert (example.image.name, example.boxes.tolist()) == (f"{name}.jpg", [[0, 0, 10, 10]])


def test_results_go_to_their_own_images():
    pictures("day1/0.jpg day2/0.jpg")
    examples = read_dataset(write("a.info", "day1/0.jpg 1 0 0 9 9\nday2/0.jpg 1 0 0 9 9\n"))
    assert [len(found) for found in read_coco_results(coco("r.json", "/old/day2/0.jpg"), examples)] == [0, 1]
    write("list.json", json.dumps([{"image_id": 0, "bbox": [0, 0, 9, 9], "score": 1}]))
    for file in (coco("r.json", "0.jpg"), "list.json"):
        with pytest.raises(DataError, match=r"may be day1.0\.jpg or day2.0\.jpg"):
            read_coco_results(file, examples)


@pytest.mark.parametrize("other", ["/old/train/0.jpg", "day1/0.jpg"])
def test_results_on_a_namesake_are_refused(other):
    picture("test/0.jpg")
    picture("day1/0.jpg", (50, 50))
    examples = read_dataset(write("a.info", "test/0.jpg 1 0 0 9 9\n"))
    with pytest.raises(DataError, match=f"'{other}', which is not in the data set"):
        read_coco_results(coco("r.json", other), examples)


def test_a_whole_results_file_has_its_classes_matched_by_name():
    picture("0.jpg")
    examples = read_dataset(write("a.csv", "file,class,x,y,w,h\n0.jpg,dog,0,0,9,9\n"))
    document = {
        "images": [{"id": 5, "file_name": "0.jpg"}],
        "categories": [{"id": 1, "name": "cat"}, {"id": 2, "name": "Dog"}],
        "annotations": [{"image_id": 5, "category_id": n, "bbox": [0, 0, n, n], "score": 1} for n in (1, 2)],
    }
    assert read_coco_results(write("r.json", json.dumps(document)), examples)[0].labels.tolist() == ["cat", "dog"]
    del document["annotations"][1]
    assert read_coco_results(write("r.json", json.dumps(document)), examples)[0].labels.tolist() == ["cat"]
    del document["categories"][1]  # A detector of one class may call it anything.
    assert read_coco_results(write("r.json", json.dumps(document)), examples)[0].labels.tolist() == ["dog"]


def test_a_results_list_of_another_class_is_refused():
    picture("0.jpg")
    cat, dog = ({"image_id": 5, "category_id": n, "bbox": [0, 0, 9, 9], "score": 1} for n in (1, 2))
    document = {"images": [{"id": 5, "file_name": "0.jpg"}], "annotations": [cat, dog]}
    examples = read_dataset(write("a.json", json.dumps(document)), "2")
    for results, labels in (([cat, dog], ["1", "2"]), ([dog | {"category_id": 0}], ["2"])):
        assert read_coco_results(write("r.json", json.dumps(results)), examples)[0].labels.tolist() == labels
    with pytest.raises(DataError, match=r"r\.json: no result has the category_id 2"):
        read_coco_results(write("r.json", json.dumps([cat])), examples)
