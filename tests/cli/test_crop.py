"""The `crop` command: its report, its manifest, and runs into a folder that has been used."""

import csv
import dataclasses
import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, JpegImagePlugin

import facesieve
from facesieve.collection import outputs

MANIFEST = Path("out/manifest.csv")


@pytest.fixture(autouse=True)
def folder(portrait, tmp_path, monkeypatch):
    """`in/a.jpg` has a large face and a small one."""
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    pair = Image.new("RGB", (480, 256), "gray")
    pair.paste(portrait)
    pair.paste(portrait.reduce(2), (320, 60))
    pair.save("in/a.jpg")


@pytest.fixture
def crop(cli):
    return lambda *arguments: cli("crop", *arguments, "-o", "out")


def rows():
    with MANIFEST.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def crops():
    """The crops in the output folder, which must be those that the manifest lists."""
    names = sorted(path.relative_to("out").as_posix() for path in Path("out").rglob("*.*") if path != MANIFEST)
    assert names == sorted(row["crop"] for row in rows())
    return names


def test_the_report(crop):
    Image.new("RGB", (50, 50)).save("in/empty.png")
    Path("in/bad.jpg").write_text("not a photo")
    status, out, err = crop("in", "--size", "413x531", "--largest")
    assert (status, out, crops()) == (1, f"{Path('out/a_1.jpg')}\n", ["a_1.jpg"])
    assert f"no face found: {Path('in/empty.png')}" in err
    assert err.splitlines()[-1] == "images: 3, crops written: 1, with no face: 1, failed: 1"
    assert Image.open("out/a_1.jpg").size == (413, 531)


def test_crops_that_are_enlarged_more_than_twice_are_named(crop):
    err = crop("in", "--size", "400")[2]
    named = [Path(line.split(": ")[1]).name for line in err.splitlines() if line.startswith("enlarged")]
    assert named == [min(rows(), key=lambda row: float(row["y1"]) - float(row["y0"]))["crop"]]


@pytest.mark.parametrize("options", ["", "--size 90x120 --level", "--align arcface"])
def test_the_manifest_links_each_crop_to_its_source(crop, options):
    Image.open("in/a.jpg").save("a.png")
    assert crop("a.png", *options.split())[0] == 0
    found = facesieve.detect("a.png").to_records()
    for row, face in zip(rows(), found, strict=True):
        assert (row["source"], row["relative_source"], row["page"]) == ("a.png", "../a.png", "0")
        assert [float(row[name]) for name in ("x0", "y0", "x1", "y1")] == face["box"]
        assert (row["label"], float(row["confidence"])) == ("face", face["confidence"])
        assert json.loads(row["landmarks"]) == face["landmarks"]
        picture, transform = Image.open(Path("out", row["crop"])), np.array(json.loads(row["transform"]))
        frame = np.array([[float(row[f"frame_{axis}{end}"]) for axis in "xy"] for end in "01"])
        np.testing.assert_allclose(transform @ [*frame.mean(0) - 0.5, 1] + 0.5, np.divide(picture.size, 2), atol=0.05)
        np.testing.assert_allclose((frame[1] - frame[0]) * float(row["scale"]), picture.size, atol=0.05)
        assert float(row["frame_angle"]) == pytest.approx(np.degrees(np.arctan2(*transform[0, 1::-1])), abs=0.01)
    if "align" in options:
        np.testing.assert_array_equal(picture, facesieve.align("a.png")[-1])


def test_pages_are_numbered(crop, portrait):
    Image.new("RGB", (50, 50)).save("b.tif", save_all=True, append_images=[portrait])
    assert "no face" not in crop("b.tif")[2]
    assert [(row["crop"], row["page"]) for row in rows()] == [("b_frame1_1.tif", "1")]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse some of these names")
def test_odd_names_stay_text_and_survive_a_rerun(crop):
    names = ["=1+1.jpg", '@a";=b,\n.jpg', "caf\u00e9.jpg", os.fsdecode(b"caf\xe9.jpg")]
    for name in names:
        shutil.copy("in/a.jpg", name)
    assert crop(*names)[0] == crop(*names, "--largest", "--overwrite")[0] == 0
    assert [row["source"] for row in rows()] == ["./=1+1.jpg", './@a";=b,\n.jpg', "caf\u00e9.jpg", "caf\\udce9.jpg"]
    assert rows()[0]["crop"] == "./=1+1_1.jpg"
    assert len(list(Path("out").iterdir())) == 5


def test_labels_are_in_the_names_of_a_model_with_several_classes(crop, detector):
    dataclasses.replace(detector, labels=("=../big cat/", "dog")).save("pets.model")
    assert crop("in", "--model", "pets.model")[0] == 0
    assert crops() == ["a_1_big-cat.jpg", "a_2_big-cat.jpg"]
    assert rows()[0]["label"] == "'=../big cat/"
    assert crop("in", "--model", "pets.model", "--size", "50")[0] == 2


def test_a_rerun_changes_nothing_and_a_second_run_adds(crop):
    crop("in")
    before = MANIFEST.read_bytes()
    assert (crop("in")[0], MANIFEST.read_bytes()) == (0, before)
    shutil.copy("in/a.jpg", "b.jpg")
    Path("out/a_1.jpg").unlink()
    assert crop("b.jpg", "--overwrite")[0] == 0
    assert crops() == ["a_2.jpg", "b_1.jpg", "b_2.jpg"]


def test_overwrite_removes_the_crops_that_a_rerun_no_longer_makes(crop, portrait):
    crop("in")
    portrait.save("in/a.jpg")
    status, _, err = crop(Path("in").absolute(), "--overwrite")
    assert (status, crops()) == (0, ["a_1.jpg"])
    assert f"removed an earlier run's crop: {Path('out/a_2.jpg')}" in err


@pytest.mark.parametrize("reason", ["edited", "unlisted", "another photo", "not asked", "an input"])
def test_a_leftover_is_kept(crop, reason):
    crop("in")
    arguments = ["in", "--overwrite"]
    match reason:
        case "edited":
            Image.new("RGB", (9, 9)).save("out/a_2.jpg")
        case "unlisted":
            MANIFEST.unlink()
        case "another photo":
            arguments[0] = shutil.copytree("in", "other")
        case "not asked":
            Path("out/a_1.jpg").unlink()
            arguments.pop()
        case "an input":
            arguments.append("out/a_2.jpg")
    before = Path("out/a_2.jpg").read_bytes()
    status, _, err = crop(*arguments, "--largest")
    assert (status, Path("out/a_2.jpg").read_bytes()) == (0, before)
    assert (f"kept, but not from this run: {Path('out/a_2.jpg')}" in err) == (reason != "an input")


def test_a_manifest_cannot_have_files_outside_the_folder_removed(crop):
    crop("in")
    shutil.copy("out/a_2.jpg", "a_2.jpg")
    MANIFEST.write_text(MANIFEST.read_text().replace('"a_2.jpg"', '"../a_2.jpg"'))
    assert crop("in", "--largest", "--overwrite")[0] == 0
    assert Path("a_2.jpg").exists()


def test_an_interrupted_run_leaves_a_true_manifest(crop, monkeypatch):
    shutil.copy("in/a.jpg", "in/b.jpg")
    crop("in")
    write_file = outputs.write_file

    def interrupt_at_b(path, *arguments):
        if path.name.startswith("b"):
            raise KeyboardInterrupt
        write_file(path, *arguments)

    monkeypatch.setattr(outputs, "write_file", interrupt_at_b)
    assert crop("in", "--align", "arcface", "--overwrite")[0] != 0
    assert len(crops()) == 4
    assert [float(row["scale"]) == 1 for row in rows()] == [False, False, True, True]


@pytest.mark.parametrize(
    "changed",
    [
        lambda content: content[:-1],
        lambda content: content[:-30],
        lambda content: content[:-200],
        lambda content: b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n").replace(b'"crop"', b"crop") + b"\r\n",
    ],
)
def test_a_manifest_that_was_cut_short_or_saved_again_is_completed(crop, changed):
    crop("in")
    whole = MANIFEST.read_bytes()
    MANIFEST.write_bytes(changed(whole))
    assert (crop("in")[0], MANIFEST.read_bytes()) == (0, whole)


@pytest.mark.parametrize("kind", ["another table", "a column added", "a row added"])
def test_a_users_manifest_is_replaced_only_when_asked(crop, kind):
    crop("in")
    text = {
        "another table": "crop,source\nwheat,farm\n",
        "a column added": MANIFEST.read_text().replace("\n", ",name\n"),
        "a row added": MANIFEST.read_text() + "checked on Monday\n",
    }[kind]
    MANIFEST.write_text(text)
    status, out, err = crop("in")
    assert (status, out, "manifest.csv" in err, "--overwrite" in err) == (2, "", True, True)
    assert (crop("mistyped.jpg", "--overwrite")[0], MANIFEST.read_text()) == (1, text)
    assert (crop("in", "--overwrite")[0], crops()) == (0, ["a_1.jpg", "a_2.jpg"])


@pytest.mark.parametrize("orientation", [1, 6])
@pytest.mark.parametrize(
    ("options", "widths"),
    [("--size 100", [1283]), ("--size 100 --min-size 200", [321]), ("--size 400 --min-size 200", [321, 642])],
)
def test_a_jpeg_is_decoded_once_and_no_larger_than_needed(crop, portrait, monkeypatch, orientation, options, widths):
    exif, large = Image.Exif(), portrait.resize((1283, 1283 * 4 // 5))
    exif[0x0112] = orientation
    (large.rotate(90, expand=True) if orientation == 6 else large).save("b.jpg", exif=exif, quality=95)
    decoded, load_prepare = [], JpegImagePlugin.JpegImageFile.load_prepare
    monkeypatch.setattr(
        JpegImagePlugin.JpegImageFile, "load_prepare", lambda self: decoded.append(max(self.size)) or load_prepare(self)
    )
    assert crop("b.jpg", "--largest", *options.split())[0] == 0
    assert decoded == widths
    (row,), picture = rows(), Image.open("out/b_1.jpg")
    frame = [float(row[f"frame_{name}"]) for name in ("x0", "y0", "x1", "y1")]
    assert np.abs(np.asarray(picture, float) - large.resize(picture.size, box=frame)).mean() < 3
    assert 350 < float(row["y1"]) - float(row["y0"]) < 550


@pytest.mark.parametrize(
    "options",
    ["--size 0", "--size 4x", "--size 1x2x3", "--pad-colour none", "--align arcface --margin 1", "--align dlib"],
)
def test_wrong_options_are_refused_before_any_work(crop, options):
    assert (crop("in", *options.split())[0], Path("out").exists()) == (2, False)


def test_a_folder_of_crops_can_be_trained_on(crop):
    datasets = pytest.importorskip("facesieve.datasets", reason="needs the train extra")
    crop("in")
    assert [Path(example.image).name for example in datasets.read_dataset([Path("out")])] == crops()
