import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageSequence, PngImagePlugin

import facesieve
from tests.builders import detections
from tests.editing.measures import detail_left

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
FACE = np.s_[70:172, 105:185]  # In the `portrait` fixture.


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in/sub").mkdir(parents=True)


def pixels(path):
    with Image.open(path) as picture:
        return [np.asarray(frame.convert("RGB")).astype(int) for frame in ImageSequence.Iterator(picture)]


def files(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file())


def test_only_the_average_colour_is_left(portrait):
    before = np.asarray(portrait)
    after = np.array(facesieve.blur(portrait, detections([110, 70, 190, 170], [1]), margin=0.1, style="fill"))
    assert (after[60:180, 102:198] == before[60:180, 102:198].mean((0, 1)).round()).all()
    after[60:180, 102:198] = before[60:180, 102:198]
    np.testing.assert_array_equal(after, before)
    assert detail_left(before[FACE], np.asarray(facesieve.blur(portrait))[FACE]) < 0.05


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif"])
def test_no_metadata_survives_but_the_colour_profile(cli, portrait, suffix):
    exif, text = Image.Exif(), PngImagePlugin.PngInfo()
    exif[0x0112], exif[0x010E] = 6, "SECRET"
    exif.get_ifd(0x8825)[18] = "SECRET"
    text.add_text("who", "SECRET")
    extras = {"exif": exif, "xmp": b"<x>SECRET</x>", "comment": "SECRET", "pnginfo": text, "icc_profile": PROFILE}
    source = Path(f"in/sub/a.{suffix}")
    portrait.rotate(90, expand=True).save(source, **extras)
    source.write_bytes(source.read_bytes() + b"ftypmp42 SECRET video" * (suffix == "jpg"))
    assert b"SECRET" in source.read_bytes()
    assert cli("blur", "in", "-o", "out")[0] == cli("crop", "in", "-o", "out")[0] == 0
    assert files("out") == ["manifest.csv", f"sub/a.{suffix}", f"sub/a_1.{suffix}"]
    for output in Path("out/sub").iterdir():
        assert b"SECRET" not in output.read_bytes()
        with Image.open(output) as picture:
            assert picture.info["icc_profile"] == PROFILE
            assert picture.getexif().get(0x0112, 1) == 1
    (covered,) = pixels(f"out/sub/a.{suffix}")
    assert detail_left(np.asarray(portrait)[FACE], covered[FACE]) < 0.05
    assert np.median(np.abs(covered - np.asarray(portrait))) < 4


def test_a_second_image_in_a_jpeg_is_dropped(cli, portrait):
    portrait.save("in/a.jpg", "MPO", save_all=True, append_images=[portrait])
    cli("blur", "in", "-o", "out")
    assert len(pixels("out/a.jpg")) == 1


def test_a_face_under_transparency_does_not_survive(portrait):
    hidden = portrait.copy()
    hidden.putalpha(0)
    assert not np.asarray(facesieve.blur(hidden)).any()


@pytest.mark.parametrize("kind", ["alpha 3", "alpha 20", "opaque", "black ink", "white ink"])
def test_a_translucent_face_is_covered(cli, portrait, gray, kind):
    colour, alpha = {
        "alpha 3": (portrait, np.full_like(gray, 3)),
        "alpha 20": (portrait, np.full_like(gray, 20)),
        "opaque": (portrait, np.full_like(gray, 254)),
        "black ink": (np.zeros_like(portrait), 255 - gray),
        "white ink": (np.full_like(portrait, 255), gray),
    }[kind]
    Image.fromarray(np.dstack([colour, alpha])).save("in/a.png")
    status, out, _ = cli("blur", "in", "-o", "out", "--threshold", "0.9", "--style", "fill")
    assert (status, out.split()[0]) == (0, "1")
    with Image.open("out/a.png") as written:
        for covered in (written, facesieve.blur("in/a.png", style="fill", threshold=0.9)):
            assert np.ptp(np.asarray(covered)[FACE], axis=(0, 1)).max() == 0


def test_plain_boxes_are_taken(portrait):
    given = detections([1, 2, 30, 40], [1])
    for boxes in ([[1, 2, 30, 40]], [(1.0, 2, 30, 40)], np.array([[1, 2, 30, 40]]), (1, 2, 30, 40)):
        for edit in (facesieve.blur, facesieve.crop, facesieve.draw):
            assert edit(portrait, boxes) == edit(portrait, given)
    np.testing.assert_array_equal(facesieve.blur(portrait, []), portrait)


@pytest.mark.parametrize(
    ("boxes", "message"),
    [
        ([[1, 2, 30]], r"shape \(1, 3\)"),
        ([[1, 2, 30, 40], [1]], "not this list"),
        ("boxes.jsonl", "not this str"),
        ([[100, 100, 30, 40]], "100, 100, 30, 40 ends before it starts"),
        ([[1, 2, np.nan, 40]], "not finite"),
        ([[400, 2, 430, 40]], "outside the 320x256 image"),
        ([[0.1, 0.2, 0.5, 0.6]], "fractions"),
    ],
)
def test_wrong_boxes_are_blamed_and_not_the_image(portrait, boxes, message):
    with pytest.raises(facesieve.OptionError, match=message):
        facesieve.blur(portrait, boxes)


@pytest.mark.parametrize("suffix", ["gif", "png", "webp", "tif"])
def test_every_frame_is_covered(cli, portrait, suffix):
    frames = [Image.fromarray(np.roll(portrait, shift, axis=1)) for shift in (0, 60, -70)]
    frames[0].save(f"in/a.{suffix}", save_all=True, append_images=frames[1:], duration=[50, 100, 150], loop=0)
    assert cli("blur", "in", "-o", "out")[0] == 0
    for frame, shift in zip(pixels(f"out/a.{suffix}"), (0, 60, -70), strict=True):
        assert detail_left(np.asarray(portrait)[FACE], np.roll(frame, -shift, axis=1)[FACE]) < 0.1
    if suffix != "tif":
        with Image.open(f"out/a.{suffix}") as picture:
            picture.seek(2)
            picture.load()
            assert picture.info["duration"] == 150


@pytest.mark.parametrize(("mode", "suffix"), [("I;16", "png"), ("CMYK", "jpg"), ("F", "tif"), ("L", "bmp")])
def test_the_mode_is_kept(cli, portrait, gray, mode, suffix):
    deep = {"I;16": gray.astype(np.uint16) * 257, "F": np.float32(gray / 255)}
    (Image.fromarray(deep[mode]) if mode in deep else portrait.convert(mode)).save(f"in/a.{suffix}")
    assert cli("blur", "in", "-o", "out", "--margin", "0.6")[0] == 0
    assert cli("crop", "in", "-o", "out", "--size", "150", "--level")[0] == 0
    for name, faces in (("a", 0), ("a_1", 1)):
        with Image.open(f"out/{name}.{suffix}") as picture:
            assert (picture.mode, len(facesieve.detect(picture))) == (mode, faces)


def test_the_report_and_what_is_never_copied(cli, portrait):
    portrait.save("in/a.jpg")
    Image.new("L", (40, 40)).save("in/empty.png")
    Path("in/cut.jpg").write_bytes(Path("in/a.jpg").read_bytes()[:-3000])
    Path("in/sub/film.avi").touch()
    status, out, err = cli("blur", "in", "-o", "out")
    assert (status, files("out")) == (1, ["a.jpg", "empty.png"])
    assert "covered  in/a.jpg -> out/a.jpg" in out
    assert "no faces covered: in/empty.png" in out
    assert "passed over, and not copied: in/sub/film.avi" in out
    assert "cut.jpg" in err


def test_names_never_collide_and_inputs_stay(cli, portrait):
    portrait.save("in/a.jp2")
    portrait.save("in/a.jpg")
    portrait.save("in/b.jpg", "PNG")
    originals = {name: Path("in", name).read_bytes() for name in files("in")}
    cli("blur", "in", "-o", "out")
    assert files("out") == ["a-2.jpg", "a.jpg", "b.png"]
    cli("blur", "in", "-o", "in")
    assert files("in") == ["a-2.jpg", "a-3.jpg", "a.jp2", "a.jpg", "b.jpg", "b.png"]
    assert all(Path("in", name).read_bytes() == content for name, content in originals.items())


def test_reviewed_boxes_are_applied_and_unreviewed_files_are_not_copied(cli, portrait):
    for name in "abc":
        portrait.save(f"in/{name}.png")
    reviewed = {"path": "./in/a.png", "detections": [{"box": [0, 0, 40, 40]}]}
    stale = {"path": "in/b.png", "width": 9, "height": 9, "detections": []}
    Path("boxes").write_text(f"\ufeff{json.dumps(reviewed)}\r\n\r\n{json.dumps(stale)}", encoding="utf-8")
    status, _, err = cli("blur", "in", "-o", "out", "--boxes", "boxes", "--style", "fill")
    assert (status, files("out")) == (1, ["a.png"])
    assert "b.png: it is 320x256, but its boxes are for 9x9" in err
    (covered,) = pixels("out/a.png")
    assert np.ptp(covered[:40, :40], axis=(0, 1)).max() == 0
    np.testing.assert_array_equal(covered[FACE], np.asarray(portrait)[FACE])


def test_crops(portrait):
    pair = Image.new("RGB", (560, 256))
    pair.paste(portrait.resize((200, 160)))
    pair.paste(portrait.rotate(18, Image.Resampling.BICUBIC), (240, 0))
    assert len(facesieve.crop(pair)) == 2
    (exact,) = facesieve.crop(pair, detections([10, 20, 50, 100], [1]), margin=0.25)
    np.testing.assert_array_equal(exact, np.asarray(pair)[:120, :60])
    for level, slope in ((False, (10, 22)), (True, (0, 5))):
        (piece,) = facesieve.crop(pair, largest=True, size=128, level=level)
        left, right = facesieve.detect(piece).landmarks[0, :2]
        assert piece.size == (128, 128)
        assert slope[0] <= abs(np.degrees(np.arctan2(*(right - left)[::-1]))) < slope[1]


@pytest.mark.parametrize("degrees", [90, 180, 230])
def test_a_turned_face_is_blurred_by_default_and_cropped_upright(cli, portrait, degrees):
    turned = portrait.rotate(degrees, Image.Resampling.BICUBIC, expand=True)
    turned.save("in/a.png")
    assert (
        cli("blur", "in", "-o", "blurred")[0] == cli("crop", "in", "-o", "cut", "--level", "--rotation", "any")[0] == 0
    )
    for covered in (Image.fromarray(np.uint8(pixels("blurred/a.png")[0])), facesieve.blur(turned)):
        upright = covered.rotate(-degrees, Image.Resampling.BICUBIC, expand=True)
        left, top = (np.subtract(upright.size, portrait.size) // 2).tolist()
        assert detail_left(np.asarray(portrait)[FACE], np.asarray(upright)[top:, left:][FACE]) < 0.1
    with Image.open("cut/a_1.png") as piece:
        left, right = facesieve.detect(piece).landmarks[0, :2]
        assert abs(np.degrees(np.arctan2(*(right - left)[::-1]))) < 5
        assert piece.height > piece.width or degrees % 90


def test_a_file_object_is_read_once(photo):
    assert len(facesieve.crop(io.BytesIO(photo.read_bytes()))) == 1
