"""`facesieve prepare`, on made-up files that have the layouts of the publishers' downloads."""

import io
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from facesieve.datasets.downloads import wider
from facesieve.datasets.downloads.cmu import box_around
from facesieve.datasets.faces import read_cbcl, read_set
from facesieve.geometry import from_xywh, ious

CMU_LIST = b"""<html><p>Sets A to C are upright, and one more is rotated.</p>
<h2>Test Set A</h2><pre>a.gif 20 20 40 20 30 30 22 40 30 40 38 40
a.gif 60.5 20 80.5 20 70 30 62 40 70.5 40 78 40<br>\r
</pre><h2>Test Set B</h2><pre>
board.gif 40 60 20 60 30 50 38 40 30 40 22 40
</pre><h2>Rotated Test Set</h2><pre>
turned.gif 1 2 3 4 5 6 7 8 9 10 11 12
</pre></html>"""
TRAIN_LIST = b"""0--Fair/0_a.jpg
4
10 20 60 76 1 0 0 0 2 1 \n100 20 60 76 0 0 0 0 0 0 \n5 5 60 80 2 0 0 1 0 0 \n9 9 0 0 2 0 0 1 0 0 \n1--Zoo/1_b.jpg
0
0 0 0 0 0 0 0 0 0 0 \n"""
VAL_LIST = b"".join(b"0--Fair/0_v%d.jpg\n2\n1 2 20 24 0 0 0 0 0 0\n1 2 20 23 0 0 0 0 0 0\n" % n for n in range(4))


def picture(file_format, size=(200, 100), level=90):
    Image.new("L", size, level).save(stream := io.BytesIO(), file_format)
    return stream.getvalue()


def packed(name, files):
    stream = io.BytesIO()
    if name.endswith(".zip"):
        with zipfile.ZipFile(stream, "w") as archive:
            for path, content in files.items():
                archive.writestr(path, content)
    else:
        with tarfile.open(fileobj=stream, mode="w:gz" if name.endswith(".gz") else "w") as archive:
            for path, content in files.items():
                member = tarfile.TarInfo(path)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    return stream.getvalue()


def patches(split):
    levels = {"face/2": 20, "face/1": 10, "non-face/1": 30}
    return {f"{split}/{name}.pgm": picture("PPM", (19, 19), level) for name, level in levels.items()}


def archives():
    gifs = "test/a", "test-low/board", "newtest/empty", "rotated/turned"
    return {
        "face.train.tar.gz": patches("train") | {"train/face/._1.pgm": b"macOS"},
        "face.test.tar.gz": patches("test"),
        "images.tar": {f"{name}.gif": picture("GIF") for name in gifs},
        "WIDER_train.zip": {f"WIDER_train/images/{n}.jpg": picture("JPEG") for n in ("0--Fair/0_a", "1--Zoo/1_b")},
        "WIDER_val.zip": {f"WIDER_val/images/0--Fair/0_v{n}.jpg": picture("JPEG") for n in range(4)},
        "wider_face_split.zip": {
            "wider_face_split/wider_face_train_bbx_gt.txt": TRAIN_LIST,
            "wider_face_split/wider_face_val_bbx_gt.txt": VAL_LIST,
        },
    }


def as_downloaded():
    files = {name: packed(name, members) for name, members in archives().items()}
    inner = {name: files.pop(name) for name in ("face.train.tar.gz", "face.test.tar.gz")}
    return files | {"faces.tar.gz": packed("faces.tar.gz", inner), "list.html": CMU_LIST, "other.zip": b"not ours"}


def unpacked():
    return {path: content for files in archives().values() for path, content in files.items()} | {"list.html": CMU_LIST}


@pytest.fixture
def prepare(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(wider, "_VALIDATION_PHOTOS", 3)

    def run(files, options="--cbcl in --cmu in --wider in"):
        for path, content in files.items():
            Path("in", path).parent.mkdir(parents=True, exist_ok=True)
            Path("in", path).write_bytes(content)
        return cli("prepare", "-o", "data", *options.split())

    return run


@pytest.mark.parametrize("files", [as_downloaded(), unpacked(), as_downloaded() | unpacked()], ids=range(3))
def test_the_folder_is_what_the_studies_read(prepare, files):
    status, out, _ = prepare(files)
    assert (status, f"{Path('data/test/cmu')}: 3 images, 3 faces" in out) == (0, True)
    data = Path("data")
    assert sorted(path.name for path in data.iterdir()) == ["cbcl.npz", "more", "test", "train", "val"]
    for split in ("train", "test"):
        assert [array[:, 0, 0].tolist() for array in read_cbcl(data, split)] == [[10, 20], [30]]

    a, board, empty = cmu = read_set(data, "test/cmu")
    assert [(e.attributes["set"], e.attributes["drawn"]) for e in cmu] == [("A", False), ("B", True), ("C", False)]
    assert a.boxes.tolist() == [[9, -2, 51, 52], [49.5, -2, 91.5, 52]]
    assert a.keypoints[0].tolist() == [[20, 20], [40, 20], [30, 30], [22, 40], [38, 40]]
    assert board.boxes.tolist() == [[9, 28, 51, 82]]  # Upside down.
    assert (len(empty.boxes), empty.gray()[0, 0]) == (0, 90)

    fair, zoo = read_set(data, "more/wider")
    assert (fair.boxes[0].tolist(), fair.ignored.tolist(), len(zoo.boxes)) == ([10, 20, 70, 96], [0, 0, 1], 0)
    assert fair.box_info[0].attributes.items() >= {"blur": 1, "occlusion": 2, "atypical_pose": 1}.items()
    (scene,) = (e for e in read_set(data, "train/scenes") if len(e.boxes))
    assert (scene.gray().shape, scene.boxes[0].tolist()) == ((50, 100), [5, 10, 35, 48])
    val, test = read_set(data, "val/wider"), read_set(data, "test/wider")
    assert (len(val), len({e.image.name for e in val + test}), test[0].ignored.tolist()) == (3, 4, [False, True])


def test_files_may_be_named_one_by_one_and_nothing_is_replaced(prepare):
    options = "--cmu in/renamed.tar --cmu in/list.html"
    assert prepare({"renamed.tar": as_downloaded()["images.tar"], "list.html": CMU_LIST}, options)[0] == 0
    status, _, err = prepare({}, options)
    assert (status, "it exists" in err) == (2, True)
    assert prepare(as_downloaded(), "--cbcl in/faces.tar.gz")[0] == 0


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("list.html", None, "list.html is missing"),
        ("list.html", b"<h1>Not found</h1>", "list.html: expected lines"),
        ("list.html", CMU_LIST.replace(b"board", b"gone"), "faces in gone.gif, which is missing"),
        ("list.html", CMU_LIST.replace(b"38 40\n", b"38\n"), "list.html, line 2: expected 12 numbers"),
        ("copy/list.html", CMU_LIST + b" ", "differ; give only one"),
        ("faces.tar.gz", None, "expected 19x19 PGM files in train/face"),
        ("faces.tar.gz", b"<html>", "faces.tar.gz: expected a folder, or a zip or tar archive"),
        ("faces.tar.gz", as_downloaded()["faces.tar.gz"][:-200], "faces.tar.gz"),
        ("WIDER_val.zip", None, "it is in WIDER_val.zip"),
        ("WIDER_val.zip", as_downloaded()["WIDER_val.zip"][:-50], "WIDER_val.zip: File is not a zip file"),
    ],
    ids=range(10),
)
def test_a_bad_download_is_named_and_leaves_nothing(prepare, name, content, message):
    files = {path: given for path, given in (as_downloaded() | {name: content}).items() if given is not None}
    status, _, err = prepare(files)
    assert (status, list(Path("data").iterdir())) == (1, [])
    assert message in err


@pytest.mark.parametrize("text", [TRAIN_LIST.replace(b"\n4\n", b"\n5\n"), TRAIN_LIST[:40], b"a.jpg\n", b""])
def test_a_damaged_list_of_wider_face_is_refused(prepare, text):
    status, _, err = prepare(unpacked() | {"wider_face_split/wider_face_train_bbx_gt.txt": text}, "--wider in")
    assert (status, "wider_face_train_bbx_gt.txt" in err) == (1, True)


def test_boxes_agree_with_the_research_data(data):
    """That data has no point at the mouth's centre, so the middle of its corners stands in."""
    overlaps = [
        ious(from_xywh(box_around(np.insert(points, 4, points[3:].mean(0), 0))[None]), box[None]).item()
        for example in read_set(data, "test/cmu")
        for box, points in zip(example.boxes[~example.ignored], example.keypoints[~example.ignored], strict=True)
    ]
    assert np.median(overlaps) > 0.95
