import numpy as np
import pytest
from PIL import Image

import facesieve
from facesieve import Detections, OptionError
from facesieve.editing.aligning import ARCFACE_POINTS
from facesieve.editing.frames import rotation

# As published with ArcFace.
POINTS = np.array([[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]])


@pytest.fixture
def transform():
    return pytest.importorskip("skimage.transform", reason="needs the peers extra")


def with_landmarks(points):
    return Detections(np.float32([[0, 0, 9, 9]]), np.float32([1]), np.float32([points]))


@pytest.mark.parametrize(
    ("options", "targets"), [({}, POINTS), ({"size": 224}, 2 * POINTS), ({"size": (96, 112)}, POINTS - (8, 0))]
)
def test_the_transform_is_scikit_images(transform, rng, options, targets):
    photo = Image.new("L", (500, 500))
    for _ in range(30):
        shape = (ARCFACE_POINTS + rng.normal(0, 6, (5, 2))) @ rotation(rng.uniform(-np.pi, np.pi))
        face = with_landmarks(shape * rng.uniform(0.2, 8) + rng.uniform(0, 500, 2))
        points = face.landmarks[0].astype(float)
        (crop,) = facesieve.align(photo, face, **options)
        ours = transform.AffineTransform(np.vstack([crop.info["transform"], [0, 0, 1]]))
        theirs = transform.estimate_transform("similarity", points, targets)
        corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * crop.size
        assert np.abs(ours(theirs.inverse(corners)) - corners).max() < 0.001


@pytest.mark.parametrize("scale", [0.6, 1.7, 5])
def test_the_pixels_are_scikit_images_to_a_tenth_of_a_pixel(transform, scale):
    """Each pixel of a ramp holds its own coordinate, so a crop of it shows where it was sampled."""
    face = with_landmarks((POINTS - 56) @ rotation(0.4) * scale + (450.3, 449.1))
    estimate = transform.estimate_transform("similarity", face.landmarks[0].astype(float), POINTS)
    for ramp in np.indices((900, 900), np.float32):
        (crop,) = facesieve.align(Image.fromarray(ramp), face)
        expected = transform.warp(ramp, estimate.inverse, output_shape=(112, 112), order=1)
        assert np.abs(np.asarray(crop) - expected).max() / scale < 0.1


@pytest.mark.parametrize(("zoom", "degrees"), [(0.5, 0), (2, 20)])
def test_a_face_lands_on_the_five_points(portrait, zoom, degrees):
    photo = portrait.resize((int(320 * zoom), int(256 * zoom))).rotate(degrees, Image.Resampling.BICUBIC)
    (crop,) = facesieve.align(photo, largest=True)
    assert crop.size == (112, 112)
    assert np.abs(facesieve.detect(crop).landmarks[0] - POINTS).max() < 8


@pytest.mark.parametrize(
    ("faces", "message"),
    [
        ([[0, 0, 50, 50]], "needs five landmarks"),
        (with_landmarks(np.ones((5, 2))), "one point"),
        (with_landmarks(POINTS * np.nan), "not finite"),
    ],
)
def test_faces_that_cannot_be_aligned(portrait, faces, message):
    with pytest.raises(OptionError, match=message):
        facesieve.align(portrait, faces)


def test_five_other_landmarks_are_refused(portrait):
    with pytest.raises(OptionError, match="left_mouth"):
        facesieve.align(portrait, detector=facesieve.load("face-components"))
