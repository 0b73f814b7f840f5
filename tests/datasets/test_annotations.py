"""Every format gives the same examples: a.jpg with a sign, an ignored sign and a car, and b.jpg with nothing."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from facesieve import DataError, OptionError
from facesieve.datasets import read_dataset
from facesieve.datasets.fitting import fit_to_image
from facesieve.datasets.reading import read_background
from tests.images.test_images import STORED

SIGN, HARD, CAR = [10, 20, 50, 60], [100, 10, 120, 30], [60, 50, 160, 90]
BOXES = [("sign", SIGN, 0), ("sign", HARD, 1), ("car", CAR, 0)]


def xywh(box):
    return [box[0], box[1], box[2] - box[0], box[3] - box[1]]


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")
    return name


def picture(name, size=(200, 100), **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size).save(name, **options)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    picture("set/images/a.jpg")
    picture("set/images/b.jpg")


def coco(prefix="images/", boxes=BOXES, size=(200, 100)):
    images = [
        {"id": i, "file_name": f"{prefix}{n}.jpg", "width": size[0], "height": size[1]} for i, n in enumerate("ab")
    ]
    marks = [{"image_id": 0, "category_id": int(n == "car"), "bbox": xywh(b), "iscrowd": c} for n, b, c in boxes]
    names = [{"id": 0, "name": "sign"}, {"id": 1, "name": "car"}]
    return write("set/labels.json", json.dumps({"images": images, "annotations": marks, "categories": names}))


def voc():
    item = (
        "<object><name>{}</name><difficult>{}</difficult><part><name>x</name></part>"
        "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}.0</ymax></bndbox></object>"
    )
    objects = "".join(item.format(name, hard, *box) for name, box, hard in BOXES)
    write("set/Annotations/a.xml", f"<annotation><filename>renamed.jpg</filename>{objects}</annotation>")
    write("set/Annotations/b.xml", "<annotation><filename>b</filename></annotation>")
    return "set"


def imglab():
    item = "<box left='{}' top='{}' width='{}' height='{}' ignore='{}'><label>{}</label></box>"
    boxes = "".join(item.format(*xywh(box), hard, name) for name, box, hard in BOXES)
    images = f"<image file='images\\a.jpg'>{boxes}</image><image file='images/b.jpg'/>"
    return write("set/labels.txt", f"<?xml version='1.0'?><dataset><images>{images}</images></dataset>")


def labelme():
    shapes = [{"label": n, "points": [b[2:], b[:2]], "flags": {"difficult": bool(h)}} for n, b, h in BOXES]
    write("set/a.json", json.dumps({"shapes": shapes, "imagePath": "images\\a.jpg"}))
    write("set/b.json", json.dumps({"shapes": [], "imagePath": "images\\b.jpg"}))
    return "set"


def yolo():
    write("set/labels/a.txt", "0 0.15 0.4 0.2 0.4\n\n1 0.3 0.5 0.8 0.5 0.8 0.9\n")
    return write("set/data.yaml", "train: ../images\nval: ../images\nnc: 2\nnames: ['sign', 'car']\n")


def csv_corners():
    rows = "".join(f"a.jpg,200,100,{name},{','.join(map(str, box))},{hard}\n" for name, box, hard in BOXES)
    return write(
        "set/labels.csv", f"filename,width,height,class,xmin,ymin,xmax,ymax,difficult\n{rows}b.jpg,200,100,,,,,,\n"
    )


def csv_from_a_spreadsheet():
    rows = "".join(
        f'"images/a.jpg"; {name} ;{",0;".join(map(str, xywh(box)))}\r\n;;;;;\r\n' for name, box, _ in BOXES[::2]
    )
    return write("set/labels.csv", f"\ufeffMy labels;;;;;\r\nImage;Label;X;Y;Width;Height\r\n{rows}images/b.jpg\r\n")


def opencv():
    write("set/bg.txt", "images/b.jpg\n")
    write("set/signs.info", "images/a.jpg 1 10 20 40 40\n")
    return "set"


@pytest.mark.parametrize("make", [coco, voc, imglab, labelme, yolo, csv_corners, csv_from_a_spreadsheet, opencv])
def test_each_format(make):
    a, b = read_dataset(make(), "sign")
    assert (a.image.resolve(), b.image.resolve()) == (
        Path("set/images/a.jpg").resolve(),
        Path("set/images/b.jpg").resolve(),
    )
    np.testing.assert_allclose(a.boxes[~a.ignored], [SIGN])
    assert a.boxes[a.ignored].tolist() == ([] if make in (yolo, csv_from_a_spreadsheet, opencv) else [HARD])
    assert not len(b.boxes)


@pytest.mark.parametrize("prefix", ["", "images\\", "../set/images/", "/home/x/images/", "C:\\Users\\x\\IMAGES\\"])
def test_paths_as_tools_write_them(prefix):
    assert read_dataset(coco(prefix), "sign")[0].image.samefile("set/images/a.jpg")


def test_an_image_that_could_be_either_of_two_is_an_error():
    picture("set/other/a.jpg")
    picture("set/other/b.jpg")
    assert read_dataset(coco("D:\\other\\"), "sign")[0].image.samefile("set/other/a.jpg")
    with pytest.raises(DataError, match=r"labels\.json: the image a\.jpg may be .* or "):
        read_dataset(coco(""), "sign")


def test_folders_of_crops():
    picture("crops/pos/1.png", (30, 20))
    picture("crops/neg/1.png")
    assert [e.boxes.tolist() for e in read_dataset("crops")] == [[], [[0, 0, 30, 20]]]
    assert [len(e.boxes) for e in read_background("crops/pos") + read_dataset("crops/pos")] == [0, 1]


def test_spellings_of_a_class_are_one_and_a_box_without_any_is_ignored():
    rows = "".join(f"images/a.jpg,{name},{x},0,9,9\n" for x, name in enumerate(["sign", "Sign.", "car", ""]))
    (example,) = read_dataset(write("set/a.csv", f"file,label,x,y,w,h\n{rows}"), "sign")
    assert (example.boxes[:, 0].tolist(), example.ignored.tolist()) == ([0, 1, 3], [False, False, True])


def test_thousands_grouped_by_a_space():
    picture("set/wide.jpg", (2000, 100))
    (example,) = read_dataset(write("set/a.csv", "file;x;y;w;h\nwide.jpg;1\u00a0024,5;0;9;9\n"))
    assert example.boxes.tolist() == [[1024.5, 0, 1033.5, 9]]


def test_an_unknown_class_is_refused_with_a_list_of_the_classes():
    for label in ("signs", ["car", "signs"]):
        with pytest.raises(OptionError, match=r"no class 'signs'.*sign \(2\), car \(1\)"):
            read_dataset(coco(), label)


def test_every_class_or_the_chosen_ones():
    rows = "".join(f"images/a.jpg,{name},{x},0,9,9\n" for x, name in enumerate(["sign", "Sign.", "car", "", "bus"]))
    file = write("set/a.csv", f"file,label,x,y,w,h\n{rows}")
    (example,) = read_dataset(file)
    assert (example.classes, example.labels.tolist()) == (("bus", "car", "sign"), ["sign", "sign", "car", "", "bus"])
    assert example.ignored.tolist() == [False, False, False, True, False]
    (example,) = read_dataset(file, ["SIGN", "bus", "sign"])
    assert (example.classes, example.labels.tolist()) == (("SIGN", "bus"), ["SIGN", "SIGN", "", "bus"])
    assert read_dataset(file, likely_label=["face", "car"])[0].classes == ("car",)


def test_boxes_without_classes_take_one_name():
    file = write("set/a.info", "images/a.jpg 1 10 20 40 40\n")
    assert (read_dataset(file)[0].labels.tolist(), read_dataset(file, "cat")[0].labels.tolist()) == ([""], ["cat"])
    with pytest.raises(OptionError, match="no classes"):
        read_dataset(file, ["cat", "dog"])


@pytest.mark.parametrize("orientation", STORED)
def test_boxes_agree_with_exif_orientation(orientation):
    shown = Image.new("L", (200, 100))
    shown.paste(255, SIGN)
    stored, exif = shown.transpose(STORED[orientation]), Image.Exif()
    exif[0x0112] = orientation
    stored.save("set/images/a.jpg", exif=exif)
    stored.save("set/images/b.jpg", exif=exif)
    box = "<box left='{}' top='{}' width='{}' height='{}'/>".format(*xywh(stored.getbbox()))
    files = [
        lambda: coco(),
        lambda: write("set/d.xml", f"<dataset><images><image file='a.jpg'>{box}</image></images></dataset>"),
    ]
    files += [lambda: coco(boxes=[("sign", stored.getbbox(), 0)], size=stored.size)] * (orientation > 4)
    for make in files:
        assert read_dataset(make(), "sign")[0].boxes[0].tolist() == SIGN


def test_an_image_resized_since_it_was_labelled():
    assert read_dataset(coco(size=(400, 200)), "sign")[0].boxes[0].tolist() == [5, 10, 25, 30]
    with pytest.raises(DataError, match="is 200x100, but was labelled as 300x300"):
        read_dataset(coco(size=(300, 300)), "sign")


def test_unusable_boxes_are_reported_and_never_mined(caplog):
    odd = [[5, 5, 5, 9], [300, 0, 340, 40], [190, 0, 290, 40], [0, 0, 2, 2], [float("nan")] * 4]
    example = read_dataset(coco(boxes=[("sign", box, 0) for box in [SIGN, *odd]]))[0]
    assert example.boxes[~example.ignored].tolist() == [SIGN]
    assert example.boxes[example.ignored].tolist() == odd[2:4]
    assert not example.exhaustive
    assert caplog.text.count("a.jpg: skipped the box") == 5


def test_an_image_listed_twice_keeps_all_its_boxes():
    (example,) = read_dataset(write("set/a.info", "images/a.jpg 1 10 20 40 40\n./images/a.jpg 2 10 20 40 40 0 0 9 9\n"))
    assert example.boxes.tolist() == [SIGN, [0, 0, 9, 9]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "lists no images"),
        ("[1]", "expected COCO JSON"),
        ("<svg/>", "the root is <svg>"),
        ("<annotation><object/></annotation>", "'bndbox/xmin' is missing"),
        ("file,x,y,w,h\nimages/a.jpg,1,2,wide,4", "line 2: .*'wide'"),
        ("file;x;y;w;h\nimages/a.jpg;1,024;2;3;4", "line 2: .*decimals or thousands"),
        ("file;x;y;w;h\nimages/a.jpg;1.024;2;3;4", "line 2: .*decimals or thousands"),
        ("file,x,y,w,h\nimages/a.jpg,1,2,,4", "line 2: expected a number, not an empty cell"),
        ("images/a.jpg 2 1 2 3 4", "line 1: 2 boxes need 8 numbers, not 4"),
        ("images/c.jpg 1 1 2 3 4", "c.jpg is not in"),
        ("name,age\nAda,36", "line 1: expected a CSV header"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(text, message):
    with pytest.raises(DataError, match=f"bad.txt.*{message}"):
        read_dataset(write("set/bad.txt", text))


def test_fitting_an_example_again_changes_nothing(tmp_path):
    """`facesieve.train` fits the examples that it is given, which may come from `read_dataset`."""
    Image.new("L", (200, 100)).save(tmp_path / "a.png")
    (tmp_path / "a.csv").write_text("file,x0,y0,x1,y1\na.png,0.1,0.2,0.5,0.8\n")
    (example,) = read_dataset(tmp_path / "a.csv")
    assert fit_to_image(example).boxes.tolist() == example.boxes.tolist() == [[20, 20, 100, 80]]
