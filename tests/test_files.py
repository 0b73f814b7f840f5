"""What an output may replace."""

import json
import os
import shutil
from pathlib import Path

import pytest
from PIL import Image

import facesieve
from facesieve.files import MODEL, check_output

PICTURE_COMMANDS = ["blur {} --effort fast --min-size 60 -o {}", "crop {} -o {}", "detect {} --draw {}"]


@pytest.fixture(autouse=True)
def folder(portrait, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    Path("other").mkdir()
    portrait.save("photos/a.jpg")
    portrait.transpose(Image.Transpose.FLIP_LEFT_RIGHT).save("other/a.jpg")
    Path("truth.csv").write_text("file,x,y,w,h\nphotos/a.jpg,98,62,93,117\n")


def contents(folder="."):
    return {path.as_posix(): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("command", PICTURE_COMMANDS)
def test_a_picture_is_replaced_only_by_itself_or_when_asked(cli, command):
    first, second = (command.format(name, "out").split() for name in ("photos", "other"))
    assert cli(*first)[0] == cli(*first)[0] == 0
    shutil.copy("other/a.jpg", "other/0.jpg")  # It comes first, but must not be written either.
    before = contents("out")
    status, _, err = cli(*second)
    assert (status, contents("out")) == (2, before)
    assert "--overwrite" in err
    assert cli(*second, "--overwrite")[0] == 0
    assert not before.items() & contents("out").items()


@pytest.mark.parametrize("command", PICTURE_COMMANDS)
@pytest.mark.parametrize(("source", "target"), [("photos", "photos/best"), ("photos/best", "photos"), ("photos", ".")])
def test_originals_in_the_output_folder_survive(cli, command, source, target):
    shutil.copytree("other", "photos/best")
    for name in ("a.jpg", "a_1.jpg"):
        shutil.copy("other/a.jpg", Path(target, name))
    before = contents()
    assert cli(*command.format(source, target).split())[0] == 2
    assert contents() == before


def test_a_clash_after_the_trial_fails_its_own_input(cli):
    for number in range(10):
        Image.new("L", (40, 30)).save(f"photos/{number}.png")
    cli("detect", "photos", "--draw", "out")
    Path("out/9.png").write_text("edited")
    Path("out/a.jpg").unlink()
    status, _, err = cli("detect", "photos", "--draw", "out")
    assert (status, Path("out/9.png").read_text(), Path("out/a.jpg").exists()) == (1, "edited", True)
    assert "9.png: it exists, and differs" in err


@pytest.mark.parametrize("suffix", ["png", "tif", "webp", "avif", "gif", "bmp"])
def test_every_format_can_be_blurred_twice(cli, portrait, suffix):
    portrait.resize((81, 63)).save(f"a.{suffix}")
    assert [cli("blur", f"a.{suffix}", "-o", "out")[0] for _ in range(2)] == [0, 0]


def test_overwrite_spares_inputs_and_their_neighbours(cli):
    shutil.copy("other/a.jpg", "photos/a-2.jpg")
    before = contents()
    for _ in range(2):
        assert cli("detect", "photos/a.jpg", "--draw", "photos", "--overwrite")[0] == 0
    assert [name for name, _ in contents().items() - before.items()] == ["photos/a-3.jpg"]


def test_photos_in_the_output_folder_are_reported_as_passed_over(cli):
    command = PICTURE_COMMANDS[0].format("photos", "photos/best").split()
    for _ in range(2):
        assert "passed over" not in cli(*command)[1]
    shutil.copy("other/a.jpg", "photos/best/b.jpg")
    _, out, err = cli(*command)
    assert f"passed over, and not copied: {Path('photos/best/b.jpg')}" in out
    assert "is the output folder" in err


@pytest.mark.parametrize("command", PICTURE_COMMANDS)
def test_a_failed_rerun_names_the_earlier_output(cli, command):
    command = command.format("photos", "out").split()
    cli(*command)
    (earlier,) = contents("out").keys() - {"out/manifest.csv"}
    Path("photos/a.jpg").write_text("damaged")
    status, _, err = cli(*command, "--overwrite")
    assert status == 1
    assert f"the earlier output is still there: {Path(earlier)}" in err


@pytest.mark.parametrize(
    "command",
    [
        "detect photos -o",
        "detect photos --format jsonl --resume -o",
        "evaluate truth.csv --report",
        "models face --report",
        "train truth.csv -o",
        "rebuild face --data nowhere -o",
    ],
)
@pytest.mark.parametrize(
    "content",
    [
        b"II*\0\x10\0\0\0CR\x02\0",
        b"<!doctype html>\n<title>My page</title>",
        b"path,x0,y0,x1,y1\na.jpg,1,2,3,4\n",
        b'{"info": {}, "categories": [{"id": 1, "name": "face"}], "images": [], "annotations": []}',
        b'{"path": "a.jpg", "width": 4, "height": 3, "caption": "mine"}\n',
        b"2002/08/img_1\n1\n123.5 85.5 1.2 269.6 161.7  1\n",
    ],
    ids=["raw", "html", "csv", "coco", "jsonl", "fddb"],
)
def test_a_users_file_is_not_replaced(cli, command, content):
    Path("mine").write_bytes(content)
    status, out, err = cli(*command.split(), "mine")
    assert (status != 0, out, Path("mine").read_bytes()) == (True, "", content)
    assert err.startswith("facesieve: mine")


def test_a_study_does_not_replace_notes(cli):
    Path("heisele.md").write_text("# My notes")
    assert "heisele.md: it exists" in cli("study", "heisele", "--data", "nowhere", "-o", ".")[2]


@pytest.mark.parametrize(
    "command", ["detect photos --model m -o ./m", "evaluate truth.csv --model m --report m", "models m --report m"]
)
def test_the_model_in_use_is_never_replaced(cli, detector, command):
    detector.save("m")
    before = contents()
    status, _, err = cli(*command.split(), "--overwrite")
    assert (status, contents()) == (2, before)
    assert "this run reads it" in err


@pytest.mark.parametrize("form", ["table", "jsonl", "csv", "coco", "fddb"])
@pytest.mark.parametrize("first", ["photos", "blank.png", "empty"])
def test_results_replace_results(cli, form, first):
    Image.new("L", (40, 30)).save("blank.png")
    Path("empty").mkdir()
    for source in (first, first, "other"):
        assert cli("detect", source, "--format", form, "-o", "out")[0] == 0
    assert "other" in Path("out").read_text()


def test_reports_replace_reports_and_overwrite_replaces_the_rest(cli):
    Path("out").write_text("notes")
    assert cli("detect", "photos", "-o", "out", "--overwrite")[0] == 0
    assert cli("models", "face-svm", "--report", "out")[0] == 2
    assert cli("models", "face-svm", "--report", "out", "--overwrite")[0] == 0
    assert cli("evaluate", "truth.csv", "--report", "out")[0] == 0
    assert "Evaluation on" in Path("out").read_text(encoding="utf-8")


@pytest.mark.parametrize("source", ["photoz", "empty", "truth.csv"])
@pytest.mark.parametrize("name", ["boxes.jsonl", "boxes.csv", "boxes.json"])
def test_results_stay_when_there_is_nothing_to_write(cli, source, name):
    Path("empty").mkdir()
    cli("detect", "photos", "-o", name)
    before = contents()
    status, _, err = cli("detect", source, "-o", name)
    assert (status, contents()) == (1, before)
    assert f"{name}: no image was read, so the earlier file is still there" in err


def test_a_new_results_file_gets_the_errors(cli):
    assert cli("detect", "photoz", "-o", "new/boxes.jsonl")[0] == 1
    assert json.loads(Path("new/boxes.jsonl").read_text())["path"] == "photoz"


def test_saving_a_model_replaces_only_a_model(detector):
    before = contents()
    with pytest.raises(facesieve.OptionError, match="is not a facesieve model"):
        detector.save("photos/a.jpg")
    assert contents() == before
    facesieve.load("face-svm").save("m")
    detector.save("m")
    assert facesieve.load("m").description == detector.description


def test_an_output_under_a_file_is_refused_first(cli):
    assert cli("blur", "photos", "-o", "truth.csv/out")[::2] == (
        2,
        "facesieve: truth.csv: it is a file, not a folder\n",
    )


def test_a_missing_drive(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "exists", lambda path: False)
        with pytest.raises(facesieve.OptionError, match="no such drive"):
            check_output("Q:/models/a.model", MODEL)
