"""What a blurred copy of a video keeps, and what it must not."""

import os
import struct
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

import facesieve
from facesieve.files import Draft
from tests.video.clips import decode, panned, rgb_frames, sound_of, write_boxes, write_clip

TAGS = "color_primaries", "color_trc", "colorspace", "color_range"


@pytest.fixture
def frames(portrait):
    return panned(portrait.resize((160, 128)), 6, size=(96, 64))


@pytest.fixture
def copy_of(cli):
    """Runs `blur` with given boxes, and returns the copy's path."""

    def run(name, *options, boxes=(), frame_count=6):
        write_boxes(name, frame_count, *boxes)
        status, _, err = cli("blur", name, "-o", "out", "--boxes", "boxes.jsonl", "--jobs", "1", *options)
        assert status == 0, err
        (output,) = Path("out").iterdir()
        return output

    return run


@pytest.mark.parametrize(
    "times", [[0, 17, 50, 400, 433, 1500], [700, 740, 780, 820, 860, 900]], ids=["varying", "late"]
)
@pytest.mark.parametrize(
    ("suffix", "sound"), [("mp4", "aac"), ("MOV", "pcm_s16le"), ("mkv", "aac"), ("webm", "libopus")]
)
def test_sound_and_times_are_kept(copy_of, frames, suffix, sound, times):
    write_clip(name := f"a:b.{suffix}", frames, times=times, sound=sound)
    output = copy_of(name)
    assert output == copy_of(name) == Path("out", name)  # The same command can run twice.
    assert [frame.time for frame in decode(output)] == [frame.time for frame in decode(name)]
    assert [frame.time for frame in facesieve.detect_video(name)] == [frame.time for frame in decode(name)]
    assert sound_of(output) == sound_of(name)
    assert np.abs(rgb_frames(output) - rgb_frames(name)).mean() < 4


def test_it_says_that_voices_are_kept(cli, frames):
    write_clip("a.mp4", frames, sound="aac")
    write_clip("b.mp4", frames)
    talking, silent = cli("blur", "a.mp4", "b.mp4", "-o", "out")[1].splitlines()[:2]
    assert ("voices" in talking, "voices" in silent) == (True, False)


@pytest.mark.parametrize(("degrees", "is_mirrored"), [(90, False), (180, False), (-90, False), (0, True), (90, True)])
def test_the_copy_is_turned_as_displayed(copy_of, frames, degrees, is_mirrored):
    def prepare(_, stream):
        stream.set_display_rotation(degrees, hflip=is_mirrored)
        stream.cctx.sample_aspect_ratio = Fraction(4, 3)

    write_clip("a.mov", frames, prepare=prepare)
    displayed = np.rot90(rgb_frames("a.mov"), degrees // 90, axes=(1, 2))[:, :, :: -1 if is_mirrored else 1]
    output = copy_of("a.mov")
    assert np.abs(rgb_frames(output) - displayed).mean() < 4
    assert decode(output)[0].rotation == 0
    with av.open(output) as container:
        assert float(container.streams.video[0].sample_aspect_ratio) == (3 / 4 if degrees % 180 else 4 / 3)


@pytest.mark.parametrize(
    ("name", "codec", "pixel_format", "size", "tags"),
    [
        ("a.mov", "libx265", "yuv420p10le", (96, 64), (9, 18, 9, 1)),
        ("a.mov", "prores_ks", "yuv422p10le", (96, 64), (1, 1, 1, 1)),
        ("a.mkv", "ffv1", "yuv420p10le", (95, 63), (9, 16, 9, 1)),
        ("a.mp4", "libx264", "yuv444p", (95, 63), (1, 1, 1, 1)),
        ("a.mp4", "libx264", "yuv420p", (96, 64), (1, 13, 5, 2)),
        ("a.webm", "libvpx-vp9", "yuv420p", (95, 63), (1, 1, 1, 1)),
        ("a.webm", "libsvtav1", "yuv420p10le", (96, 64), (9, 16, 9, 1)),
    ],
)
def test_depth_size_and_colour_tags_are_kept(copy_of, frames, name, codec, pixel_format, size, tags):
    def prepare(_, stream):
        for tag, value in zip(TAGS, tags, strict=True):
            setattr(stream.cctx, tag, value)

    cut = [frame[: size[1], : size[0]] for frame in frames]
    write_clip(name, cut, codec=codec, pixel_format=pixel_format, prepare=prepare)
    output = copy_of(name, "--style", "fill", boxes=[[70, 40, 96, 64]])
    first = decode(output)[0]
    assert (first.width, first.height, first.format.components[0].bits) == (*size, 10 if "10" in pixel_format else 8)
    assert tuple(getattr(first, tag) for tag in TAGS) == tags
    before, after = rgb_frames(name), rgb_frames(output)
    assert np.abs(after - before)[:, :, :60].mean() < 5
    assert after[:, 42:, 72:].std(axis=(1, 2)).max() < 4 < before[:, 42:, 72:].std(axis=(1, 2)).min()


def test_an_rgb_video_keeps_its_colours(copy_of, frames):
    write_clip("a.mov", frames, codec="png", pixel_format="rgb24")
    assert np.abs(rgb_frames(copy_of("a.mov")) - frames).mean() < 5


@pytest.mark.parametrize("keeps", [False, True])
@pytest.mark.parametrize("suffix", ["mp4", "mov", "mkv"])
def test_no_location_or_other_stream_survives(copy_of, frames, suffix, keeps):
    def prepare(output, stream):
        output.metadata.update({"location": "+48.8577+002.2950/", "com.apple.quicktime.location.ISO6709": "SECRET"})
        output.metadata.update(title="SECRET", comment="SECRET", artist="Photographer", copyright="Agency")
        output.metadata["creation_time"] = "2024-05-06T07:08:09.000000Z"
        for each in output.streams:
            each.metadata.update(title="SECRET", handler_name="SECRET")
        others.append(output.add_stream("mjpeg", 25, width=96, height=64, pix_fmt="yuvj420p"))
        others.append(output.add_stream("mjpeg", 25, width=96, height=64, pix_fmt="yuvj420p"))
        others[0].disposition = av.stream.Disposition.attached_pic
        stream.disposition = av.stream.Disposition.default
        if suffix == "mkv":
            output.add_attachment("notes.txt", "text/plain", b"SECRET")
        for other in others:
            output.mux([*other.encode(av.VideoFrame.from_ndarray(frames[0].copy(), "rgb24")), *other.encode()])

    others, options = [], {} if suffix == "mkv" else {"movflags": "use_metadata_tags"}
    write_clip(name := f"a.{suffix}", frames, sound="aac", prepare=prepare, **options)
    assert b"SECRET" in Path(name).read_bytes()
    output = copy_of(name, *["--keep-metadata"] * keeps)
    assert not any(secret in output.read_bytes() for secret in (b"SECRET", b"48.8577", b"loci", b"xyz"))
    with av.open(output) as container:
        assert [stream.type for stream in container.streams] == ["video", "audio"]
        tags = {name.lower(): value for name, value in container.metadata.items()}
    kept = tags.get("artist"), tags.get("copyright"), tags.get("creation_time")
    assert kept == (("Photographer", "Agency", "2024-05-06T07:08:09.000000Z") if keeps else (None,) * 3)


@pytest.mark.parametrize("damage", ["cut", "cut late", "zeroed", "empty", "text"])
@pytest.mark.parametrize("suffix", ["mp4", "mkv", "webm"])
def test_a_damaged_video_leaves_no_output(cli, portrait, suffix, damage):
    options = {"movflags": "faststart"} if suffix == "mp4" else {}
    write_clip(name := f"a.{suffix}", panned(portrait, 12, step=16, size=(96, 64)), **options)
    content = Path(name).read_bytes()
    half = len(content) // 2
    zeroed = content[:half] + bytes(half // 2) + content[half + half // 2 :]
    damaged = {
        "cut": content[:half],
        "cut late": content[:-150],
        "zeroed": zeroed,
        "empty": b"",
        "text": b"file 'b.mp4'",
    }
    Path(name).write_bytes(damaged[damage])
    for command in (["blur", name, "-o", "out"], ["detect", name, "--draw", "out"]):
        status, _, err = cli(*command)
        assert (status, f"facesieve: {name}: " in err, "damaged" in err) == (1, True, True)
    assert os.listdir() == [name]  # noqa: PTH208


def test_a_live_recording_has_no_sizes(copy_of, frames):
    write_clip("a.webm", frames, live="1")
    assert len(decode(copy_of("a.webm"))) == len(frames)


def test_data_after_the_last_box_is_no_damage(copy_of, frames):
    write_clip("a.mp4", frames)
    Path("a.mp4").write_bytes(Path("a.mp4").read_bytes() + struct.pack(">I4s", 1 << 30, b"SEFT") + b"SECRET")
    assert b"SECRET" not in copy_of("a.mp4").read_bytes()


@pytest.mark.parametrize(("count", "message"), [(5, "but it has more"), (7, "but it has fewer"), (0, "needs a record")])
def test_boxes_must_be_for_every_frame(cli, frames, count, message):
    write_clip("a.mp4", frames)
    write_boxes("a.mp4", count)
    status, _, err = cli("blur", "a.mp4", "-o", "out", "--boxes", "boxes.jsonl")
    assert (status, message in err) == (1, True)
    assert sorted(os.listdir()) == ["a.mp4", "boxes.jsonl"]  # noqa: PTH208


def test_a_video_is_replaced_only_when_asked(cli, copy_of, frames):
    write_clip("a.mp4", frames)
    first = copy_of("a.mp4", boxes=[[0, 0, 40, 40]]).read_bytes()
    assert (cli("blur", "a.mp4", "-o", "out")[0], Path("out/a.mp4").read_bytes()) == (2, first)
    assert copy_of("a.mp4", "--overwrite").read_bytes() != first


def test_an_unfinished_file_is_hidden_and_then_deleted(tmp_path):
    draft = Draft(tmp_path / "not/yet")
    draft.path.write_bytes(b"part")
    assert [(path.name[0], path.suffix) for path in tmp_path.iterdir()] == [(".", ".tmp")]
    del draft
    assert not list(tmp_path.iterdir())
