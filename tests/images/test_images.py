import io
import struct
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image

import facesieve
from facesieve.images import measure, read_gray, read_pages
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


def deep_png(pixels):
    """Pillow writes no 16-bit colour."""

    def chunk(name, content):
        return struct.pack(">I", len(content)) + name + content + struct.pack(">I", zlib.crc32(name + content))

    height, width, channels = pixels.shape
    rows = b"".join(b"\0" + row.tobytes() for row in pixels.astype(">u2"))
    header = struct.pack(">2I5B", width, height, 16, {2: 4, 3: 2, 4: 6}[channels], 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def heic(pictures, **options):
    file, stream = pillow_heif.HeifFile(), io.BytesIO()
    for picture in pictures:
        file.add_from_pillow(picture).info["thumbnails"] = options.get("thumbnails", [])
    file.save(stream, quality=-1, chroma=444, enc_params={"preset": "ultrafast"}, **options)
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


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP"])
def test_damaged_exif_is_ignored_as_in_a_viewer(portrait, gray, form):
    file = encoded(portrait, form, exif=b"Exif\0\0IX*\0\x08\0\0\0", dpi=(72, 72), quality=95)
    assert_close(read_gray(file), gray)
    assert_close(read_gray(facesieve.blur(file, [])), gray)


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


@pytest.mark.parametrize("channels", [[0, 1, 2], [0, 1, 2, 3], [1, 3]], ids=["rgb", "rgba", "gray and alpha"])
@pytest.mark.parametrize("has_hot_pixel", [False, True])
def test_12_bit_colour_in_a_16_bit_file(portrait, channels, has_hot_pixel):
    usual = np.asarray(portrait.convert("RGBA"))
    deep = usual * np.uint16([16, 16, 16, 257])
    if has_hot_pixel:
        deep[3, 4] = 65535
    assert_close(read_gray(deep_png(deep[..., channels])), read_gray(usual[..., channels]))


@pytest.mark.parametrize(
    ("place", "value"),
    [(np.s_[5, 7], 65535), (np.s_[::41, ::37], 40000), (np.s_[:, 9], 30000), (np.s_[-12:], 65535)],
    ids=["a hot pixel", "many", "a column", "a caption"],
)
def test_stray_bright_values_do_not_darken_a_10_bit_picture(gray, place, value):
    deep, expected = np.rint(gray * (1023 / 255)).astype(np.uint16), gray.copy()
    deep[place], expected[place] = value, 255
    for image in (deep, encoded(Image.fromarray(deep), "PNG"), encoded(Image.fromarray(deep), "TIFF")):
        np.testing.assert_array_equal(read_gray(image), expected)


def test_a_small_lit_subject_sets_the_range_of_a_dark_picture(gray, rng):
    night = rng.integers(200, size=(1000, 1000), dtype=np.uint16)
    night[:32, :40] = gray[::8, ::8] * np.uint16(257)
    np.testing.assert_array_equal(read_gray(night)[:32, :40], gray[::8, ::8])


@pytest.mark.parametrize("mode", ["L", "I;16", "RGBA"])
@pytest.mark.parametrize("orientation", [3, 5, 6, 7, 8])
def test_an_uncompressed_turned_tiff_by_path(gray, tmp_path, orientation, mode):
    picture = Image.fromarray(gray).convert(mode).transpose(STORED[orientation])
    picture.save(tmp_path / "a.tif", tiffinfo={0x0112: orientation})
    np.testing.assert_array_equal(read_gray(tmp_path / "a.tif"), gray)
    assert measure(tmp_path / "a.tif") == (picture.size, orientation)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("white", [np.uint8(255), np.uint16(65535), np.float32(1)], ids=repr)
def test_a_tiff_whose_white_is_zero(gray, white, compression, order):
    stored = (white - gray * (float(white) / 255)).round(5).astype(white.dtype)
    file = io.BytesIO()
    tifffile.imwrite(file, stored, photometric="miniswhite", compression=compression, byteorder=order)
    assert_close(read_gray(file), gray)
    assert_close(read_gray(Image.open(file)), gray)


@pytest.mark.parametrize("options", [{}, {"bigtiff": True}, {"byteorder": ">"}], ids=str)
@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_a_tiff_whose_full_image_is_in_a_sub_directory(portrait, gray, tmp_path, orientation, options):
    stored = np.asarray(portrait.transpose(STORED[orientation]) if orientation > 1 else portrait)
    with tifffile.TiffWriter(tmp_path / "a.tif", **options) as file:
        file.write(stored[::8, ::8], subfiletype=1, subifds=2, extratags=[(0x0112, "H", 1, orientation)])
        file.write(stored[::2, ::2], subfiletype=1)
        file.write(stored, compression="zlib")
        file.write(np.ones((8, 8), bool), subfiletype=4, photometric="mask")
        file.write(gray[:100], subifds=1)
        file.write(gray[:100:2, ::2], subfiletype=1)
    first, second = read_pages(tmp_path / "a.tif", colour=False)
    np.testing.assert_array_equal(first.pixels, gray)
    np.testing.assert_array_equal(second.pixels, gray[:100])
    assert measure(tmp_path / "a.tif") == (stored.shape[1::-1], orientation)


def test_a_heic_starts_at_its_primary_image_and_never_gives_its_thumbnail(portrait, gray):
    file = heic([Image.new("RGB", (64, 64)), portrait], primary_index=1, thumbnails=[160])
    primary, other = read_pages(file, colour=False, reduction=8)
    assert_close(primary.pixels, gray)
    assert other.size == (64, 64)


def test_heic_without_its_decoder_names_the_extra(portrait, tmp_path, monkeypatch):
    (tmp_path / "a.heic").write_bytes(heic([portrait]))
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(facesieve.ImageError, match=r"a\.heic: .* \[heic\] extra"):
        facesieve.detect(tmp_path / "a.heic")


@pytest.mark.parametrize("bitmap_format", ["png", "bmp"])
def test_an_icon_gives_its_largest_size(portrait, gray, bitmap_format):
    icon = encoded(portrait.crop((0, 0, 256, 256)).convert("RGBA"), "ICO", bitmap_format=bitmap_format)
    (page,) = read_pages(icon, colour=False)
    np.testing.assert_array_equal(page.pixels, gray[:, :256])


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}], ids=str)
def test_a_jpeg_needs_all_its_pixels_but_no_end_marker(portrait, rng, options):
    exif = Image.Exif()
    exif[0x0112] = 6
    whole = encoded(portrait, "JPEG", exif=exif, comment=encoded(portrait.reduce(8), "JPEG"), **options)
    videos = [b"\0\0\0\x18ftypmp42" + rng.bytes(20_000) for _ in range(10)]
    for tail in (b"", bytes(100), whole, *videos):
        for reduction in (1, 4):
            (page,), (clean,) = (
                read_pages(file, colour=False, reduction=reduction) for file in (whole[:-2] + tail, whole)
            )
            np.testing.assert_array_equal(page.pixels, clean.pixels)
            assert page.size == clean.size == (256, 320)
    for tail in (b"", b"\0\0\0\x18ftypmp42\xff\xd8\xff\xd8"):
        with pytest.raises(facesieve.ImageError, match="truncated"):
            read_gray(whole[:-1500] + tail)


def test_a_colour_jpeg_comes_reduced_too(portrait):
    with ImageFile(encoded(portrait, "JPEG")) as file:
        picture, size = file.page(0, reduction=4)
        assert (picture.mode, picture.size, size) == ("RGB", (80, 64), (320, 256))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "GIF", "ICO"])
def test_pillows_limit_is_not_ours_and_is_left_as_it_was(portrait, monkeypatch, form):
    file = encoded(portrait, form)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 500)
    with ThreadPoolExecutor(4) as threads:
        crops = list(threads.map(lambda _: facesieve.crop(file, [[0, 0, 100, 100]], margin=0), range(8)))
    assert [piece.size for (piece,) in crops] == [(100, 100)] * 8
    assert Image.MAX_IMAGE_PIXELS == 500
    assert Image._decompression_bomb_check.__module__ == "PIL.Image"


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_the_pixel_limit_is_ours_alone_and_read_from_the_header():
    huge = b"P5 16320 12240 255\n"
    with ImageFile(huge) as file:
        assert file.opened.size == (16320, 12240)
    with pytest.raises(Image.DecompressionBombError):
        Image.open(io.BytesIO(huge))
    with pytest.raises(facesieve.ImageError, match="20000x20000 pixels are over the limit of 300,000,000"):
        facesieve.detect(b"P5 20000 20000 255\n")
    with pytest.raises(facesieve.ImageError, match="over the limit of 300,000,000"):
        facesieve.detect(b"P5 60000 60000 255\n")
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
