import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import facesieve
from facesieve.datasets.example import Example
from facesieve.geometry import centres, from_centres, ious, sizes, turned_points
from facesieve.scan.finishing import to_axis_aligned
from facesieve.scan.stage import Candidates
from facesieve.scan.turning import RollPrior, turn_colour_quickly
from tests.builders import texture
from tests.test_detector import FACE, POINTS


@pytest.fixture(scope="module")
def face(gray):
    return Example(gray, FACE, np.zeros(1, bool), POINTS[None])


def assert_finds(found, example, pixels=9):
    assert ious(found.xyxy[:1], example.boxes) > 0.6
    assert np.linalg.norm(found.landmarks[0] - example.keypoints[0], axis=1).max() < pixels


@pytest.mark.parametrize("degrees", range(-30, 31, 10))
@pytest.mark.parametrize("effort", ["fast", "balanced"])
def test_an_upright_search_takes_thirty_degrees(detector, face, degrees, effort):
    turned = face.rotated(degrees)
    assert_finds(detector.detect(turned.image, effort=effort), turned)


def test_an_upright_search_turns_a_clear_upside_down_face_round(detector, face):
    turned = face.rotated(180)
    found = detector.detect(turned.image)
    assert len(found) == 1
    assert_finds(found, turned)


@pytest.mark.parametrize("degrees", range(0, 360, 15))
def test_a_face_is_found_once_at_any_angle_with_its_landmarks(detector, face, degrees):
    turned = face.rotated(degrees)
    found = detector.detect(turned.image, rotation="any")
    assert (ious(found.xyxy, turned.boxes) > 0).sum() == 1
    assert_finds(found, turned)


def test_faces_at_different_angles_in_one_image(detector, gray):
    square = gray[:, :256]
    sheet = np.tile(np.hstack([np.rot90(square, quarters) for quarters in range(4)]), (5, 1))
    found = detector.detect(sheet, threshold=0, rotation="any", threads=1)
    assert found == detector.detect(sheet, threshold=0, rotation="any", threads=3)
    found = found[found.confidence > 0.9]
    eyes = (found.landmarks[:, 1] - found.landmarks[:, 0]) @ (1, 1j)
    quarters = np.rint(-np.angle(eyes) / (np.pi / 2)) % 4
    assert len(found) == 20
    np.testing.assert_array_equal(quarters, centres(found.xyxy)[:, 0] // 256)
    widths, heights = sizes(found.xyxy).T
    np.testing.assert_array_equal(widths > heights, quarters % 2 == 1)


@pytest.mark.parametrize("degrees", [0, 75, 200])
def test_a_model_that_cannot_turn_its_windows_searches_turned_images(face, degrees):
    turned = face.rotated(degrees)
    found = facesieve.load("face-svm").detect(turned.image, rotation="any", min_size=60)
    assert (ious(found.xyxy, turned.boxes) > 0.2).sum() == 1
    assert ious(found.xyxy[:1], turned.boxes) > 0.5


@pytest.mark.parametrize("degrees", [40, 155])
def test_landmarks_come_back_from_a_turned_image(detector, face, degrees):
    turned = face.rotated(degrees)
    assert_finds(replace(detector, covered_roll=10).detect(turned.image, rotation="any"), turned)


def test_an_image_too_long_to_turn_is_refused():
    with pytest.raises(facesieve.OptionError, match="rotation='upright'"):
        facesieve.load("face-svm").detect(np.zeros((20, 50_000), np.uint8), rotation="any", min_size=200)


def test_a_box_surrounds_the_rolled_oval(rng):
    middles, extents, rolls = rng.uniform(0, 99, (50, 2)), rng.uniform(10, 60, (50, 2)), rng.uniform(-7, 7, 50)
    candidates = Candidates.of(from_centres(middles, extents), np.arange(50), rolls=rolls)
    around = np.linspace(0, 2 * np.pi, 2000)
    ovals = (extents[:, :1] * np.cos(around) + 1j * extents[:, 1:] * np.sin(around)) * np.exp(1j * rolls)[:, None]
    expected = from_centres(middles, np.column_stack([ovals.real.max(1), ovals.imag.max(1)]))
    np.testing.assert_allclose(to_axis_aligned(candidates, 0, math.inf).boxes, expected, atol=1e-2)
    kept = np.flatnonzero((extents[:, 1] >= 20) & (extents[:, 1] <= 40))
    np.testing.assert_array_equal(to_axis_aligned(candidates, 20, 40).scores, kept)


def test_weak_candidates_score_lower_unless_upright_or_rolled_like_a_sure_one():
    scores, degrees = np.array([9, -1, -1, -1, -1, 1, -1]), np.array([90, 20, -30, 120, 180, 180, 270])
    candidates = Candidates.of(np.zeros((7, 4)), scores, rolls=np.radians(degrees))
    found = RollPrior(even=0, sure=5, penalty=2).apply(candidates)
    assert (found.scores < scores).tolist() == [False, False, False, False, True, True, True]
    found = RollPrior(even=0, sure=10, penalty=2).apply(candidates)
    assert (found.scores < scores).tolist() == [False, False, False, True, True, False, True]


@pytest.mark.parametrize("degrees", [30, 45, 90, 200])
def test_a_quickly_turned_image_is_the_turned_image(rng, degrees):
    image = np.dstack([texture(rng, 150, 333) for _ in range(3)])
    quick = turn_colour_quickly(image, degrees)
    y, x = np.indices(quick.shape[:2]) + 0.5
    places = turned_points(np.dstack([x, y]), np.radians(degrees), quick.shape[:2], image.shape[:2]) - 0.5
    for channel in range(3):
        plain = ndimage.map_coordinates(image[..., channel] / 1, places.T[::-1], order=1, mode="nearest").T
        assert np.abs(quick[..., channel] - plain).max() < 4
