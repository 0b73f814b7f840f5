import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import facesieve


@pytest.fixture
def album(photo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("album/trip").mkdir(parents=True)
    shutil.copy(photo, "album/a.JPG")
    shutil.copy(photo, "album/trip/a.JPG")
    Image.new("L", (40, 30)).save("album/blank.bmp")
    Path("album/notes.txt").write_text("no image")


def test_jsonl_matches_the_library(cli, album, photo):
    status, out, _ = cli("detect", "album", "--format", "jsonl")
    records = [json.loads(line) for line in out.splitlines()]
    assert status == 0
    assert [Path(record["path"]).as_posix() for record in records] == [
        "album/a.JPG",
        "album/blank.bmp",
        "album/trip/a.JPG",
    ]
    assert records[1].items() >= {"width": 40, "height": 30, "detections": []}.items()
    (face,), expected = records[0]["detections"], facesieve.detect(photo)
    for key, array in (("box", expected.xyxy), ("confidence", expected.confidence), ("landmarks", expected.landmarks)):
        np.testing.assert_allclose(face[key], array[0], atol=0.006)


def test_the_table_has_a_row_for_an_image_without_faces(cli, album):
    rows = [line.split() for line in cli("detect", "album/a.JPG", "album/blank.bmp")[1].splitlines()]
    assert rows[0] == ["confidence", "x0", "y0", "x1", "y1", "path"]
    assert float(rows[1][0]) > 0.9
    assert rows[2][0] == "none"


def test_a_bad_file_does_not_stop_the_rest(cli, album):
    status, _, err = cli("detect", "album/notes.txt", "gone.png", "album/a.JPG", "--format", "jsonl", "-o", "out")
    records = [json.loads(line) for line in Path("out").read_text().splitlines()]
    assert status == 1
    assert [sorted(record) for record in records[:2]] == [["error", "path"]] * 2
    assert len(records[2]["detections"]) == 1
    assert "notes.txt: not an image" in err
    assert "gone.png: No such file" in err


@pytest.mark.parametrize(
    "options", ["--threshold 2", "--min-size 0", "--effort most", "--format xml", "-o album/trip/a.JPG"]
)
def test_wrong_usage(cli, album, photo, options):
    status, out, err = cli("detect", "album/a.JPG", *options.split())
    assert (status, out) == (2, "")
    assert err
    assert Path("album/trip/a.JPG").read_bytes() == photo.read_bytes()


def test_drawings_mirror_the_tree(cli, album):
    assert cli("detect", "album", "--draw", "album/drawn")[0] == cli("detect", "album", "--draw", "album/drawn")[0] == 0
    drawn = sorted(path.relative_to("album/drawn").as_posix() for path in Path("album/drawn").rglob("*.*"))
    assert drawn == ["a.JPG", "blank.jpg", "trip/a.JPG"]
    x0, y0, _, y1 = facesieve.detect("album/a.JPG").xyxy[0]
    with Image.open("album/drawn/a.JPG") as picture:
        red, green, _ = picture.getpixel((int(x0) + 1, int(y0 + y1) // 2))
    assert green > red + 80


def test_drawing_never_overwrites_an_input_or_another_drawing(cli, album, photo):
    Path("album/a-2.JPG").write_text("precious")
    assert cli("detect", "album/a.JPG", "album/trip/a.JPG", "--draw", "album")[0] == 0
    assert Path("album/a.JPG").read_bytes() == photo.read_bytes()
    assert Path("album/a-2.JPG").read_text() == "precious"
    assert Path("album/a-3.JPG").exists()
    assert Path("album/a-4.JPG").exists()


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such names")
def test_a_name_stays_text(cli, album, photo):
    name = "\x1b[2J[bold]\nx.jpg"
    shutil.copy(photo, name)
    assert cli("detect", name)[1].splitlines()[1].endswith(r"\x1b[2J[bold]\nx.jpg")
    assert json.loads(cli("detect", name, "--format", "jsonl")[1])["path"] == name


def test_models(cli, album):
    assert cli("models")[1].startswith("face ")
    facesieve.load().save("mine.model")
    assert "left_eye" in cli("models", "mine.model")[1]
    status, _, err = cli("models", "album/notes.txt")
    assert status == 1
    assert "notes.txt: not a facesieve model" in err


@pytest.mark.parametrize(
    ("command", "option"),
    [
        ("evaluate a.csv --threshold=0.1 --threshold 0.2", "--threshold"),
        ("detect album --model face --model face-svm", "--model"),
        ("blur album -o a --output b", "--output"),
    ],
)
def test_a_repeated_option_is_refused(cli, album, command, option):
    status, out, err = cli(*command.split())
    assert (status, out) == (2, "")
    assert f"{option} is given 2 times" in err


@pytest.mark.parametrize(
    ("options", "start"),
    [
        ("-o x.jsonl", '{"path"'),
        ("-o x.jsonl --resume", '{"path"'),
        ("-o x.CSV", '"path",'),
        ("-o x.json", '{"info"'),
        ("-o x.txt", "confidence"),
        ("-o x.json --format jsonl", '{"path"'),
    ],
)
def test_the_format_follows_the_extension(cli, album, options, start):
    assert cli("detect", "album/blank.bmp", *options.split())[0] == 0
    assert Path(options.split()[1]).read_text().startswith(start)


def run(*arguments, **options):
    return subprocess.run([sys.executable, "-m", "facesieve", *arguments], stderr=subprocess.PIPE, **options)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("detect album/blank.bmp", "standard output"),
        ("detect album/blank.bmp -o /dev/full", "/dev/full"),
        ("models face", "standard output"),
    ],
)
def test_a_full_disk_is_one_line(album, command, name):
    with Path("/dev/full").open("w") as full:
        done = run(*command.split(), stdout=full)
    assert (done.returncode, done.stderr.decode()) == (1, f"facesieve: {name}: No space left on device\n")


def test_redirected_output_is_utf8_whatever_the_code_page(album):
    Path("album/blank.bmp").rename("café 顔.bmp")
    windows = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert (
        "café 顔.bmp"
        in run("detect", "café 顔.bmp", "--format", "csv", stdout=subprocess.PIPE, env=windows).stdout.decode()
    )
