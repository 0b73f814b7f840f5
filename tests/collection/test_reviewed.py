"""`blur --boxes`: its formats, and finding the files that they name."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import facesieve
from facesieve.collection.records import read_results


@pytest.fixture(autouse=True)
def shoot(portrait, tmp_path, monkeypatch):
    (tmp_path / "shoot/photos/sub").mkdir(parents=True)
    (tmp_path / "else/where").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "shoot")
    portrait.resize((160, 128)).save("photos/=a; b.png")
    Image.new("L", (40, 30)).save("photos/sub/=a; b.png")


def assert_covered(source, output):
    expected = facesieve.blur(source / "=a; b.png", facesieve.detect(source / "=a; b.png"))
    with Image.open(output / "=a; b.png") as written:
        assert np.abs(np.asarray(written, int) - np.asarray(expected)).max() <= 2  # The file rounds the boxes.
    assert (output / "sub/=a; b.png").exists()


@pytest.mark.parametrize("name", ["boxes.jsonl", "boxes.json", "boxes.csv"])
@pytest.mark.parametrize(
    ("start", "given"), [(".", "photos"), ("photos", "."), ("../else/where", "../../shoot/photos")]
)
def test_results_are_taken_in_every_format_and_from_any_folder(cli, tmp_path, monkeypatch, name, start, given):
    monkeypatch.chdir(start)
    assert cli("detect", given, "-o", tmp_path / name)[0] == 0
    monkeypatch.chdir(tmp_path / "else")
    status, _, err = cli("blur", "../shoot/photos", "-o", "out", "--boxes", tmp_path / name)
    assert status == 0, err
    assert_covered(tmp_path / "shoot/photos", Path("out"))


def test_absolute_paths_survive_a_move(cli, tmp_path):
    cli("detect", Path("photos").absolute(), "-o", "boxes.jsonl")
    shutil.move("photos", tmp_path / "else")
    assert cli("blur", tmp_path / "else/photos", "-o", "out", "--boxes", "boxes.jsonl")[0] == 0
    assert_covered(tmp_path / "else/photos", Path("out"))


def test_it_does_not_guess_between_folders(cli, tmp_path):
    cli("detect", "photos", "-o", "boxes.jsonl")
    shutil.copytree("photos", tmp_path / "else/photos")
    status, _, err = cli("blur", tmp_path / "else/photos", "-o", "out", "--boxes", "boxes.jsonl")
    assert (status, "needs a record" in err) == (1, True)
    shutil.move("photos", tmp_path / "else/where")
    status, _, err = cli("blur", tmp_path / "else", "-o", "out", "--boxes", "boxes.jsonl")
    assert (status, "could start from" in err, Path("out").exists()) == (1, True, False)


def test_numbers_that_are_saved_as_text():
    boxes = [{"image_id": 1, "bbox": ["1.5", "2", "30", "40"]}]
    Path("boxes").write_text(json.dumps({"images": [{"id": 1, "file_name": "a.png"}], "annotations": boxes}))
    (result,) = read_results(Path("boxes"))
    assert result.detections.xyxy.tolist() == [[1.5, 2, 31.5, 42]]


def test_a_csv_as_a_spreadsheet_saves_it(cli):
    rows = ["My boxes", "", "Path;note;X0;Y0;X1;Y1", '"photos\\sub\\=a; b.png";;;;;', ";;;;;"]
    rows += ['"photos\\=a; b.png";mine;10,5;10;40;40', '"photos\\=a; b.png";;100;90;140;120']
    Path("boxes.csv").write_text("\r\n".join(rows), encoding="utf-8-sig")
    assert cli("blur", "photos", "-o", "out", "--boxes", "boxes.csv")[0] == 0
    with Image.open("out/=a; b.png") as written:
        expected = facesieve.blur("photos/=a; b.png", [[10.5, 10, 40, 40], [100, 90, 140, 120]])
        np.testing.assert_array_equal(written, expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("path,x0,y0,x1,y1\na.png,1,2,3,", "boxes, line 2: a box must be"),
        ("path,x0,y0,x1,y1\na.png,1,5,2,30,40", "line 2: it has more cells"),
        ("file,x,y,w,h\n", "CSV with the columns path"),
        ('[{"image_id": 1}]', "has no file names"),
        (json.dumps({"images": [], "annotations": [{"image_id": 7, "bbox": [1, 2, 3, 4]}]}, indent=1), "image_id 7"),
    ],
)
def test_a_file_that_cannot_be_used(cli, content, message):
    Path("boxes").write_text(content)
    status, _, err = cli("blur", "photos", "-o", "out", "--boxes", "boxes")
    assert (status, message in err, Path("out").exists()) == (1, True, False)
