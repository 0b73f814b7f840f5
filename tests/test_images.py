import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

import facesieve
from facesieve.images import read_gray
from facesieve.images.decoding import ImageFile

# What a camera stores for each EXIF orientation.
STORED = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def encoded(picture, form, **options):
    stream = io.BytesIO()
    picture.save(stream, form, **options)
    return stream.getvalue()


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    assert np.abs(actual.astype(int) - expected).mean() < 2


def test_every_kind_of_source(portrait, gray, tmp_path):
    path = tmp_path / "señora 写真.dat"
    path.write_bytes(encoded(portrait, "PNG"))
    with path.open("rb") as file, Image.open(path) as lazy:
        for source in (path, str(path), path.read_bytes(), file, lazy, portrait, np.asarray(portrait)):
            np.testing.assert_array_equal(read_gray(source), gray)
        assert not file.closed


@pytest.mark.parametrize("form", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", STORED)
def test_exif_orientation(portrait, gray, orientation, form):
    exif = Image.Exif()
    exif[0x0112] = orientation
    file = encoded(
        portrait.transpose(STORED[orientation]), form, exif=exif, **{"quality": 95} if form != "TIFF" else {}
    )
    assert_close(read_gray(file), gray)
    assert_close(read_gray(Image.open(io.BytesIO(file))), gray)


ARRAYS = {
    "one channel": lambda a: a[..., None],
    "rgba": lambda a: np.dstack([a, a, a, np.full_like(a, 255)]),
    "16 bits": lambda a: a.astype(np.uint16) * 257,
    "12 bits": lambda a: np.rint(a * (4095 / 255)).astype(np.uint16),
    "16-bit rgba": lambda a: np.dstack([a, a, a, np.full_like(a, 255)]).astype(np.uint16) * 257,
    "int64": lambda a: a.astype(np.int64),
    "unit floats": lambda a: a / 255,
    "byte floats": lambda a: a.astype(np.float32),
    "column order": np.asfortranarray,
    "strided": lambda a: a.repeat(2, 1)[:, ::2],
}


@pytest.mark.parametrize("kind", ARRAYS)
def test_arrays(detector, gray, kind):
    assert detector.detect(ARRAYS[kind](gray)) == detector.detect(gray)


def test_bgr(portrait, gray):
    np.testing.assert_array_equal(read_gray(np.asarray(portrait)[..., ::-1], "bgr"), gray)


def test_deep_and_cmyk_files(portrait, gray):
    assert_close(read_gray(encoded(Image.fromarray(gray.astype(np.uint16) * 257), "PNG")), gray)
    assert_close(read_gray(encoded(Image.fromarray(np.float32(gray / 255)), "TIFF")), gray)
    assert_close(read_gray(encoded(portrait.convert("CMYK"), "JPEG", quality=95)), gray)


def test_what_is_transparent_is_not_seen(portrait):
    hidden = portrait.copy()
    hidden.putalpha(0)
    assert (read_gray(encoded(hidden, "PNG")) == 255).all()


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.zeros((3, 40, 40)), r"shape .* not \(3, 40, 40\)"),
        (np.zeros((0, 5), np.uint8), "shape"),
        (np.full((9, 9), np.nan), "NaN"),
        (np.full((9, 9), -1.0), r"not -1\.\.-1"),
        (np.zeros((9, 9), complex), "complex128"),
        (None, "not NoneType"),
        (b"", "not an image"),
        ("absent.jpg", "absent.jpg: No such file"),
    ],
)
def test_bad_input_says_what_is_wrong(image, message):
    with pytest.raises(facesieve.ImageError, match=message):
        facesieve.detect(image)


def test_a_truncated_file_is_refused(photo, tmp_path):
    (tmp_path / "half.jpg").write_bytes(photo.read_bytes()[:9000])
    with pytest.raises(facesieve.ImageError, match=r"half\.jpg: .*truncated"):
        facesieve.detect(tmp_path / "half.jpg")


@pytest.mark.parametrize(
    ("form", "mode", "options"),
    [
        ("JPEG", "RGB", {"progressive": True}),
        ("PNG", "P", {}),
        ("PNG", "RGBA", {}),
        ("TIFF", "CMYK", {"compression": "tiff_lzw"}),
        ("WEBP", "RGB", {}),
        ("AVIF", "RGB", {}),
        ("GIF", "RGB", {}),
        ("BMP", "RGB", {}),
        ("PPM", "L", {}),
    ],
)
def test_every_format_gives_the_faces_of_its_clean_twin(portrait, form, mode, options):
    faces = facesieve.detect(encoded(portrait.convert(mode), form, **options))
    np.testing.assert_allclose(faces.xyxy, facesieve.detect(portrait).xyxy, atol=6)


def test_12_bit_colour_in_a_16_bit_file(portrait, gray):
    def chunk(name, content):
        return struct.pack(">I", len(content)) + name + content + struct.pack(">I", zlib.crc32(name + content))

    rows = b"".join(b"\0" + row.tobytes() for row in (np.asarray(portrait) * np.uint16(16)).astype(">u2"))
    header = struct.pack(">2I5B", *portrait.size, 16, 2, 0, 0, 0)
    file = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    assert_close(read_gray(file), gray)


def test_the_pixel_limit_is_ours_alone_and_read_from_the_header():
    huge = b"P5 16320 12240 255\n"
    with ImageFile(huge) as file:
        assert file.opened.size == (16320, 12240)
    with pytest.raises(Image.DecompressionBombError):
        Image.open(io.BytesIO(huge))
    with pytest.raises(facesieve.ImageError, match="20000x20000 pixels are over the limit of 300,000,000"):
        facesieve.detect(b"P5 20000 20000 255\n")
    for image in (b"P5 40 40 255\n", np.zeros((40, 40)), Image.new("L", (40, 40))):
        with pytest.raises(facesieve.ImageError, match="over the limit"):
            facesieve.detect(image, max_pixels=1000)


def test_the_example_files_all_open_and_orientations_agree(data):
    results = list(facesieve.detect_many(data / "formats"))
    assert [r.error for r in results if r.error and not r.path.name.startswith("x")] == []
    assert [r.frame for r in results if r.path.name == "zPug_3.heic"] == [0, 1, 2]
    upright, *others = (read_gray(path) for path in sorted(data.glob("formats/*/Portrait_*.jpg")))
    assert len(others) == 7
    assert all(np.abs(other.astype(int) - upright).mean() < 8 for other in others)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "GIF", "BMP", "PPM"])
def test_damaged_files_give_a_result_or_an_error(portrait, form, rng):
    small = portrait.reduce(4)
    pages = {"save_all": True, "append_images": [small.rotate(9)]} if form in ("PNG", "TIFF", "WEBP", "GIF") else {}
    whole, files = np.frombuffer(encoded(small, form, **pages), np.uint8), []
    for _ in range(125):
        damaged = whole.copy()
        damaged[rng.integers(rng.choice([60, 400, len(whole)]), size=3)] = rng.integers(256, size=3)
        files += [damaged.tobytes(), whole[: rng.integers(len(whole))].tobytes()]
    results = list(facesieve.detect_many(files, max_pixels=1_000_000))
    assert sum(result.frame == 0 for result in results) == 250
    assert sum(bool(result.error) for result in results) > 100


@pytest.mark.parametrize("channels", ["rgb", "bgr"])
@pytest.mark.parametrize("view", [np.s_[:], np.s_[..., ::-1], np.s_[::-2, 3:50:3]], ids=str)
def test_a_colour_array_has_the_gray_of_its_picture(rng, view, channels):
    array = rng.integers(256, size=(37, 71, 3), dtype=np.uint8)[view]
    expected = Image.fromarray(array[..., ::-1] if channels == "bgr" else array).convert("L")
    np.testing.assert_array_equal(read_gray(array, channels), expected)
    assert array.flags.writeable
