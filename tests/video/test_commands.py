"""`detect`, `detect_video` and `blur` on clips with a real face."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageSequence

import facesieve
from tests.conftest import ROOT
from tests.editing.measures import detail_left
from tests.video.clips import decode, panned, rgb_frames, write_clip


def face_in(frame, number):
    """The face of the `portrait` fixture, in a frame from `panned`."""
    return frame[80:165, 110 - 4 * number : 180 - 4 * number]


def test_a_track_keeps_its_number_until_a_cut(portrait):
    other = portrait.transpose(Image.Transpose.FLIP_LEFT_RIGHT).point(lambda value: value * 0.8)
    second_shot = np.array(panned(other, 4, step=0))
    second_shot[:, :, :120] = second_shot[:, :, 225:] = 255 - second_shot[:, :, :1]
    write_clip("a.mp4", [*panned(portrait, 8, step=1), *second_shot])
    frames = list(facesieve.detect_video("a.mp4", threshold=0.9))
    assert [(frame.index, round(frame.time, 3)) for frame in frames] == [(n, round(n * 0.04, 3)) for n in range(12)]
    assert [frame.detections.track_ids.tolist() for frame in frames] == [[1]] * 8 + [[2]] * 4
    assert frames[0].detections.labels.tolist() == ["face"]
    assert [frame.detections for frame in facesieve.detect_video(".", threshold=0.9, threads=1)] == [
        frame.detections for frame in frames
    ]


def test_a_turned_video_is_searched_as_displayed(portrait):
    stored = [np.rot90(frame, -1) for frame in panned(portrait, 2)]
    write_clip("a.mp4", stored, prepare=lambda _, stream: stream.set_display_rotation(90))
    first = next(facesieve.detect_video("a.mp4"))
    assert (first.width, first.height) == (240, 200)
    np.testing.assert_allclose(first.detections.xyxy[0], facesieve.detect(panned(portrait, 1)[0]).xyxy[0], atol=5)


def test_a_folder_of_photos_and_videos(cli, portrait):
    Path("in").mkdir()
    portrait.save("in/a.jpg")
    write_clip("in/a.mkv", panned(portrait, 3))
    portrait.save("in/b.png")
    status, _, err = cli("detect", "in", "-o", "all.jsonl", "--draw", "drawn")
    assert (status, "images: 2, videos: 1" in err) == (0, True)
    lines = Path("all.jsonl").read_text().splitlines(keepends=True)
    records = list(map(json.loads, lines))
    assert [(Path(r["path"]).name, r.get("frame"), r.get("frames"), r.get("time")) for r in records] == [
        ("a.jpg", None, None, None),
        *(("a.mkv", frame, 3, frame * 0.04) for frame in range(3)),
        ("b.png", None, None, None),
    ]
    assert records[3]["detections"][0]["track"] == 1
    left, top, _, bottom = map(int, records[1]["detections"][0]["box"])
    red, green, _ = rgb_frames("drawn/a.mkv")[0, (top + bottom) // 2, left - 1 : left + 2].T
    assert (green - red).max() > 30

    Path("all.jsonl").write_text("".join(lines[:3]))  # As if it had been killed within the video.
    assert cli("detect", "in", "-o", "all.jsonl", "--resume")[0] == 0
    assert Path("all.jsonl").read_text() == "".join(lines)
    assert "passed over: 1 .mkv" in cli("crop", "in", "-o", "crops")[2]


@pytest.mark.parametrize("name", ["a.mp4", "a.gif"])
def test_no_frame_flashes_a_face(cli, portrait, monkeypatch, name):
    frames = panned(portrait, 16)
    if name == "a.mp4":
        write_clip(name, frames)
    else:
        Image.fromarray(frames[0]).save(name, save_all=True, append_images=map(Image.fromarray, frames[1:]))
    detect = facesieve.Detector.detect

    def only_in_the_middle(self, pixels, **options):
        is_middle = np.abs(pixels.astype(int) - frames[8]).mean() < 8
        found = detect(self, pixels, **options) if is_middle else None
        return found or facesieve.Detections(np.zeros((0, 4), "f"), np.zeros(0, "f"), labels=np.zeros(0, str))

    monkeypatch.setattr(facesieve.Detector, "detect", only_in_the_middle)
    assert cli("blur", name, "-o", "out")[0] == 0
    if name == "a.mp4":
        copies = rgb_frames("out/a.mp4")
    else:
        with Image.open("out/a.gif") as opened:
            copies = [np.asarray(frame.convert("RGB")) for frame in ImageSequence.Iterator(opened)]
    for number, (before, after) in enumerate(zip(frames, copies, strict=True)):
        assert detail_left(face_in(before, number), face_in(after, number)) < 0.15


@pytest.mark.parametrize("form", ["jsonl", "csv", "json"])
def test_the_boxes_of_detect_can_be_covered(cli, portrait, form):
    write_clip("a.mp4", frames := panned(portrait, 3))
    cli("detect", "a.mp4", "-o", f"boxes.{form}", "--threshold", "0.9")
    status, out, _ = cli("blur", "a.mp4", "-o", "out", "--boxes", f"boxes.{form}")
    assert (status, out.split()[0], len(decode("out/a.mp4"))) == (0, "1", 3)
    assert detail_left(face_in(frames[2], 2), face_in(rgb_frames("out/a.mp4")[2], 2)) < 0.15


def test_a_frame_over_the_limit_is_refused(portrait):
    write_clip("a.mp4", panned(portrait, 1))
    with pytest.raises(facesieve.ImageError, match=r"a\.mp4: 240x200 pixels are over the limit"):
        next(facesieve.detect_video("a.mp4", max_pixels=1000))


def test_the_webcam_example(portrait, monkeypatch):
    cv2 = pytest.importorskip("cv2", reason="needs the peers extra")
    write_clip("camera.mp4", frames := panned(portrait, 2))
    shown, camera = [], cv2.VideoCapture("camera.mp4")
    monkeypatch.setattr(cv2, "VideoCapture", lambda _: camera)
    monkeypatch.setattr(cv2, "imshow", lambda _, frame: shown.append(frame[..., ::-1]))
    monkeypatch.setattr(cv2, "waitKey", lambda _: -1)
    runpy.run_path(ROOT / "examples/webcam.py")
    assert detail_left(face_in(frames[1], 1), face_in(shown[1], 1)) < 0.1
    assert np.abs(shown[1].astype(int) - frames[1])[:, :60].mean() < 5
