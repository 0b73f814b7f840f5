"""Framing, padding and resampling, through `facesieve.crop`."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import facesieve
from facesieve import Detections, OptionError
from facesieve.editing.aligning import ARCFACE_POINTS
from facesieve.editing.cropping import Cropper
from facesieve.editing.frames import rotation

WHITE = Image.new("RGB", (600, 400), "white")


def face_at(x, y, height=100, degrees=0, label="face", confidence=1):
    """A frontal face with this centre. Its eyes are a tenth of its height above the centre."""
    points = (ARCFACE_POINTS - (56, 61.6)) * height / 100 @ rotation(math.radians(degrees)).T + (x, y)
    box = np.float32([[x - 0.4 * height, y - height / 2, x + 0.4 * height, y + height / 2]])
    return Detections(box, np.float32([confidence]), np.float32([points]), np.array([label]))


def moved(points, crop):
    """Where points of the photo are in the crop, with (0, 0) at the top left corner of each."""
    transform = np.array(crop.info["transform"])
    return (np.reshape(points, (-1, 2)) - 0.5) @ transform[:, :2].T + transform[:, 2] + 0.5


@pytest.mark.parametrize("size", [(256, 256), (413, 531), (300, 200)])
def test_a_portrait_has_the_eyes_on_the_upper_third_and_room_for_hair(size):
    face = face_at(300, 200)
    (crop,) = facesieve.crop(WHITE, face, size=size)
    (left, top), (right, bottom) = moved(face.xyxy, crop)
    assert crop.size == size
    assert moved(face.landmarks[0, :2], crop)[:, 1].mean() / size[1] == pytest.approx(1 / 3, abs=0.03)
    assert top >= 0.4 * (bottom - top)
    assert (left + right) / 2 == pytest.approx(size[0] / 2, abs=1)


def test_the_example_photo_keeps_its_hair(photo):
    (crop,) = facesieve.crop(photo, size=(413, 531))
    hair = moved([[230, 16], [150, 100], [296, 80]], crop)  # Its top, left and right.
    assert ((hair > 0) & (hair < crop.size)).all()


@pytest.mark.parametrize(("label", "framing"), [("apple", None), ("face", "centred")])
def test_other_objects_are_centred(label, framing):
    found = face_at(300, 200, label=label)
    (crop,) = facesieve.crop(WHITE, found, size=150, framing=framing)
    np.testing.assert_allclose(moved(found.xyxy, crop), [[35, 25], [115, 125]], atol=1e-3)


def test_the_frame_slides_before_it_shrinks():
    inside, slid, shrunk = (
        facesieve.crop(WHITE, face, size=250)[0].info["transform"]
        for face in (face_at(300, 200), face_at(50, 60), face_at(300, 200, height=250))
    )
    np.testing.assert_allclose(slid, [[1, 0, 0], [0, 1, 0]], atol=1e-3)
    assert (inside[0][0], shrunk[0][0]) == pytest.approx((1, 250 / 400))


@settings(max_examples=300)
@given(
    x=st.floats(0, 600),
    y=st.floats(0, 400),
    height=st.floats(10, 500),
    size=st.tuples(st.integers(20, 90), st.integers(20, 90)),
    margin=st.none() | st.floats(0, 2),
    framing=st.sampled_from(["portrait", "centred"]),
)
def test_the_box_is_never_cut_and_there_is_padding_only_if_no_frame_fits(x, y, height, size, margin, framing):
    face = face_at(x, y, height)
    box = face.xyxy.reshape(2, 2).clip(0, WHITE.size)
    (crop,) = facesieve.crop(WHITE, face, size=size, margin=margin, framing=framing)
    corners = moved(box, crop)
    assert ((corners > -0.05) & (corners < np.add(size, 0.05))).all()
    if ((box[1] - box[0]) / size).max() <= np.divide(WHITE.size, size).min():
        assert np.asarray(crop).min() == 255


@settings(max_examples=200)
@given(x=st.floats(40, 560), y=st.floats(50, 350), degrees=st.floats(-180, 180), size=st.sampled_from([None, (40, 50)]))
def test_a_levelled_frame_holds_the_face_and_is_padded_only_at_the_edge(x, y, degrees, size):
    face = face_at(x, y, degrees=degrees)
    (crop,) = facesieve.crop(WHITE, face, size=size, level=True)
    around = np.linspace(0, 2 * np.pi, 60)
    oval = moved(np.column_stack([x + 40 * np.cos(around), y + 50 * np.sin(around)]), crop)
    assert ((oval > -0.6) & (oval < np.add(crop.size, 0.6))).all()
    left, right = moved(face.landmarks[0, :2], crop)
    assert (right - left)[0] > 0
    assert left[1] == pytest.approx(right[1], abs=0.01)
    if min(x, y, 600 - x, 400 - y) > 81:  # The half diagonal of the smallest frame.
        assert np.asarray(crop).min() == 255


def test_a_profile_is_levelled_by_its_mouth():
    face = face_at(300, 200)
    face.landmarks[0] = [[331, 190], [330, 191], [340, 205], [330.5, 225], [330.5, 226]]  # The eyes have crossed.
    (crop,) = facesieve.crop(WHITE, face, size=250, level=True)
    np.testing.assert_allclose(np.array(crop.info["transform"])[:, :2], np.eye(2), atol=1e-6)


@pytest.mark.parametrize(
    ("mode", "colour", "expected"),
    [
        ("RGB", None, (0, 0, 0)),
        ("RGB", "#102030", (16, 32, 48)),
        ("RGB", (1, 2, 3), (1, 2, 3)),
        ("RGBA", None, (0, 0, 0, 0)),
        ("RGBA", "red", (255, 0, 0, 255)),
        ("L", "gray", 128),
        ("CMYK", None, (0, 0, 0, 255)),
        ("CMYK", "red", (0, 255, 255, 0)),
        ("I;16", "gray", 128 * 257),
        ("F", "white", 1),
    ],
)
def test_padding_on_request(mode, colour, expected):
    deep = {"I;16": np.full((400, 600), 50_000, np.uint16), "F": np.full((400, 600), 0.5, np.float32)}
    photo = Image.fromarray(deep[mode]) if mode in deep else WHITE.convert(mode)
    (crop,) = facesieve.crop(photo, face_at(50, 60), size=60, pad=True, pad_colour=colour)
    assert (crop.mode, crop.getpixel((0, 0)), crop.getpixel((40, 40))) == (mode, expected, photo.getpixel((0, 0)))


@pytest.mark.parametrize("options", [{"size": 90}, {"size": (500, 600)}, {"size": 90, "level": True}, {"level": True}])
@pytest.mark.parametrize("pad", [False, True])
def test_the_pixels_follow_the_transform(options, pad):
    columns, rows = np.meshgrid(np.arange(600) + 0.5, np.arange(400) + 0.5)
    spot = np.float32(np.exp(-((columns - 80.3) ** 2 + (rows - 100.8) ** 2) / 50))
    (crop,) = facesieve.crop(Image.fromarray(spot), face_at(75, 95, degrees=20), pad=pad, **options)
    weights = np.asarray(crop)
    centre = [(weights * (axis + 0.5)).sum() / weights.sum() for axis in np.indices(weights.shape)[::-1]]
    np.testing.assert_allclose(centre, moved([80.3, 100.8], crop)[0], atol=0.1)


@pytest.mark.parametrize("level", [False, True])
def test_fine_detail_does_not_alias(level):
    stripes = np.tile(np.uint8([0, 255]), (400, 300))
    (crop,) = facesieve.crop(stripes, face_at(300, 200, degrees=7), size=47, level=level)
    assert np.abs(np.asarray(crop) - 127.5).max() < 5


@pytest.mark.parametrize(("confidences", "chosen"), [((0.99, 0.6), 0), ((0.99, 0.95), 1)])
def test_largest_weighs_confidence(confidences, chosen):
    found = Detections(np.float32([[0, 0, 40, 40], [100, 100, 190, 190]]), np.float32(confidences))
    assert Cropper(largest=True).select(found) == found[chosen]


@pytest.mark.parametrize(
    "options",
    [
        *({"size": size} for size in (0, 9000, (10, 0), (1, 2, 3), 2.5, "413x531")),
        *({"pad_colour": colour} for colour in ("nocolour", "#0000", (0, 0), (0, 0, 256), (0.5, 0.5, 0.5), 7)),
        {"framing": "tight"},
        {"margin": math.nan},
    ],
    ids=str,
)
def test_wrong_options_are_refused(options):
    with pytest.raises(OptionError, match=next(iter(options)).replace("_", " ")):
        facesieve.crop(WHITE, [], **options)
