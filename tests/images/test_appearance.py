"""Outside the covered regions, an output looks as its input does."""

import io
import json
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageSequence, JpegImagePlugin, PngImagePlugin

import facesieve
from tests.images.test_images import encoded, heic

OUTSIDE = np.s_[16:, 16:]  # Of the box that `blurred` covers.
BRICK = 200, 60, 40
P3_CHROMATICITIES = struct.pack(">8I", 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_boxes(name, frames):
    records = [{"path": name, "frame": frame, "detections": [{"box": [0, 0, 8, 8]}]} for frame in range(frames)]
    Path("boxes.jsonl").write_text("\n".join(map(json.dumps, records)), encoding="utf-8")


@pytest.fixture
def blurred(cli):
    """Covers a corner of each frame with the command, and opens the result."""

    def run(name, frames=1):
        write_boxes(name, frames)
        status, _, err = cli("blur", name, "-o", "out", "--boxes", "boxes.jsonl")
        assert status == 0, err
        (output,) = Path("out").iterdir()
        return Image.open(io.BytesIO(output.read_bytes()))

    return run


def seen(picture):
    """The sRGB colour that a viewer with colour management shows for a plain picture."""
    profile, srgb = io.BytesIO(picture.info["icc_profile"]), ImageCms.createProfile("sRGB")
    return ImageCms.profileToProfile(picture, profile, srgb, outputMode="RGB").getpixel((40, 40))


def test_dark_16_bit_colour_stays_dark_and_its_face_is_found(cli, portrait):
    dark = np.asarray(portrait) * np.uint16(16)
    tifffile.imwrite("a.tif", dark)
    assert cli("blur", "a.tif", "-o", "out", "--style", "fill")[0] == 0
    for covered in (tifffile.imread("out/a.tif"), np.asarray(facesieve.blur("a.tif", style="fill"))):
        assert np.median(np.abs(covered - dark / 257)) < 1
        assert np.ptp(covered[90:155, 115:175], axis=(0, 1)).max() == 0
    assert np.asarray(facesieve.crop("a.tif", largest=True)[0]).max() <= 16


def test_a_16_bit_tiff_whose_white_is_zero_is_no_negative(blurred, gray):
    deep = gray * np.uint16(257)
    tifffile.imwrite("a.tif", 65535 - deep, photometric="miniswhite")
    output = blurred("a.tif")
    assert output.tag_v2[262] == 1
    np.testing.assert_array_equal(np.asarray(output)[OUTSIDE], deep[OUTSIDE])


def test_a_12_bit_tiff_keeps_its_brightness(blurred):
    # 48 bytes hold a row of 32 values of 0x888. Relabel them, as tifffile packs bits only with a plug-in.
    tifffile.imwrite("a.tif", np.full((32, 48), 0x88, np.uint8))
    with tifffile.TiffFile("a.tif", mode="r+b") as file:
        file.pages[0].tags["BitsPerSample"].overwrite(12)
        file.pages[0].tags["ImageWidth"].overwrite(32)
    assert (np.asarray(blurred("a.tif")) == 0x8888).all()


@pytest.mark.parametrize(
    ("colour", "chunks", "expected"),
    [
        (BRICK, {b"gAMA": (100_000).to_bytes(4)}, (229, 133, 110)),
        (60, {b"gAMA": (100_000).to_bytes(4)}, (133, 133, 133)),
        (BRICK, {b"gAMA": (45_455).to_bytes(4), b"cHRM": P3_CHROMATICITIES}, (217, 42, 23)),
        (BRICK, {b"cICP": bytes([12, 13, 0, 1])}, (217, 42, 23)),
        ((100, 100, 100), {b"cICP": bytes([9, 16, 0, 1])}, (107, 107, 107)),  # PQ: 30 of white's 203 nits.
        ((128, 128, 128), {b"cICP": bytes([9, 18, 0, 1])}, (137, 137, 137)),  # HLG: 51 nits.
    ],
)
def test_a_png_keeps_its_colour_chunks(blurred, colour, chunks, expected):
    info = PngImagePlugin.PngInfo()
    for name, content in chunks.items():
        info.add(name, content)
    Image.new("L" if colour == 60 else "RGB", (64, 64), colour).save("a.png", pnginfo=info)
    output = blurred("a.png")
    assert output.getpixel((40, 40)) == colour
    assert all(name + content in Path("out/a.png").read_bytes() for name, content in chunks.items())
    for picture in (output, facesieve.blur("a.png", []), *facesieve.crop("a.png", [0, 0, 64, 64], margin=0, size=50)):
        np.testing.assert_allclose(seen(Image.open(io.BytesIO(encoded(picture, "PNG")))), expected, atol=2)
    np.testing.assert_allclose(facesieve.draw("a.png", []).getpixel((40, 40)), expected, atol=2)


@pytest.mark.parametrize("name", ["a.heic", "a.avif"])
@pytest.mark.parametrize(("primaries", "transfer", "expected"), [(12, 13, (217, 42, 23)), (1, 8, (229, 133, 110))])
def test_a_coded_colour_space_becomes_a_profile(blurred, name, primaries, transfer, expected):
    plain = Image.new("RGB", (64, 64), BRICK)
    if name == "a.heic":
        content = heic([plain], color_primaries=primaries, transfer_characteristics=transfer)
    else:
        content = encoded(plain, "AVIF").replace(b"nclx\0\1\0\x0d", b"nclx" + struct.pack(">2H", primaries, transfer))
    Path(name).write_bytes(content)
    np.testing.assert_allclose(seen(blurred(name)), expected, atol=4)


@pytest.mark.parametrize("name", ["a.heic", "a.avif", "a.jpg", "a.png"])
def test_srgb_gets_no_profile(blurred, name):
    plain, info = Image.new("RGB", (64, 64), BRICK), PngImagePlugin.PngInfo()
    info.add(b"gAMA", (45_455).to_bytes(4))
    Path(name).write_bytes(heic([plain])) if name == "a.heic" else plain.save(name, pnginfo=info)
    assert not blurred(name).info.get("icc_profile")


def test_a_jpeg_keeps_its_subsampling_and_the_colour_space_in_its_exif(blurred):
    exif = Image.Exif()
    exif[0x8769] = {0xA001: 0xFFFF, 0xA005: {1: "R03"}}
    Image.new("RGB", (64, 64), BRICK).save("a.jpg", exif=exif, subsampling=0, quality=100)
    output = blurred("a.jpg")
    assert JpegImagePlugin.get_sampling(output) == 0
    np.testing.assert_allclose(seen(output), (231, 57, 34), atol=3)


def test_a_lab_tiff_becomes_srgb(blurred):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("LAB")).tobytes()
    lab = np.full((64, 64, 3), (120, 55, 44), np.uint8)  # `BRICK`.
    lab[:, 50:] = 120, 256 - 40, 0
    tifffile.imwrite("a.tif", lab, photometric="cielab", iccprofile=profile)
    output = blurred("a.tif")
    assert "icc_profile" not in output.info
    np.testing.assert_allclose(output.getpixel((40, 40)), BRICK, atol=4)
    assert output.getpixel((60, 40))[1] > 120


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("lossless", [True, False])
def test_webp_stays_lossless_or_lossy(blurred, portrait, lossless, count):
    frames = [portrait.reduce(2).rotate(10 * number) for number in range(count)]
    frames[0].save("a.webp", save_all=True, append_images=frames[1:], lossless=lossless, xmp=b"odd VP8L!")
    for before, after in zip(frames, ImageSequence.Iterator(blurred("a.webp", count)), strict=True):
        assert (np.asarray(after.convert("RGB")) == before)[OUTSIDE].all() == lossless
    assert (b"VP8L" in Path("out/a.webp").read_bytes()) == lossless


def test_each_tiff_page_keeps_its_own_resolution_and_profile(blurred, gray, portrait):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    with tifffile.TiffWriter("a.tif") as file:
        file.write(np.asarray(portrait), resolution=(300, 300), iccprofile=profile)
        file.write(gray, resolution=(204, 98))
        file.write(gray, resolution=(204, 98), extratags=[(0x0112, "H", 1, 6)])
        file.write(np.asarray(portrait))
    pages = ImageSequence.Iterator(blurred("a.tif", 4))
    assert [(page.info.get("dpi"), page.info.get("icc_profile")) for page in pages] == [
        ((300, 300), profile),
        ((204, 98), None),
        ((98, 204), None),
        (None, None),
    ]


def test_a_tiff_is_written_from_its_full_image(blurred, portrait):
    full = np.asarray(portrait)
    with tifffile.TiffWriter("a.tif") as file:
        file.write(full[::8, ::8], subfiletype=1, subifds=1)
        file.write(full)
    output = blurred("a.tif")
    assert output.n_frames == 1
    np.testing.assert_array_equal(np.asarray(output)[OUTSIDE], full[OUTSIDE])


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("options", [{}, {"transparency": 7, "loop": 2}], ids=str)
def test_a_gif_keeps_its_colours_and_timing(blurred, portrait, options, count):
    indexed = portrait.quantize(200)
    frames = [indexed.rotate(10 * number) for number in range(count)]
    frames[0].save("a.gif", save_all=True, append_images=frames[1:], duration=70, disposal=2, **options)
    output = blurred("a.gif", count)
    assert output.info.get("loop") == options.get("loop")
    with Image.open("a.gif") as source:
        for pair in zip(ImageSequence.Iterator(source), ImageSequence.Iterator(output), strict=True):
            before, after = (np.asarray(frame.convert("RGBA").convert("RGBa"))[OUTSIDE] for frame in pair)
            np.testing.assert_array_equal(after, before)
            assert pair[1].info["duration"] == 70


def test_an_apngs_still_stays_out_of_its_animation(blurred, portrait):
    frames = [portrait.rotate(10), portrait.rotate(20)]
    portrait.save("a.png", save_all=True, append_images=frames, default_image=True, duration=[50, 70])
    output = blurred("a.png", 3)
    assert output.default_image
    assert [frame.info.get("duration") for frame in ImageSequence.Iterator(output)][1:] == [50, 70]


def test_an_icon_becomes_a_png(blurred, portrait):
    portrait.crop((0, 0, 256, 256)).save("a.ico")
    output = blurred("a.ico")
    assert output.format == "PNG"
    np.testing.assert_array_equal(np.asarray(output)[OUTSIDE], np.asarray(portrait)[:, :256][OUTSIDE])


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
@pytest.mark.parametrize("name", ["a.gif", "a.png"])
def test_a_long_animation_is_never_in_memory_whole(name):
    frames = [Image.new("P", (640, 480), (number, 0, 0)) for number in range(1, 81)]
    frames[0].save(name, save_all=True, append_images=frames[1:])
    write_boxes(name, len(frames))
    script = f"""
import atexit, pathlib, sys
import facesieve
from facesieve.cli import main
def print_peak():
    print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0], file=sys.stderr)
facesieve.load()  # It starts Numba, whose memory has nothing to do with the frames.
print_peak()
atexit.register(print_peak)
sys.argv[1:] = "blur {name} -o out --boxes boxes.jsonl".split()
main()
"""
    lines = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stderr.splitlines()
    assert int(lines[-1]) - int(lines[0]) < 50_000  # Kilobytes. The frames take twice that.
