import dataclasses
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import facesieve
from facesieve.geometry import ious
from tests.builders import detections

FACE = np.array([[98.0, 62, 191, 179]])  # In the `portrait` fixture.
POINTS = np.array([[123, 101], [167, 104], [144, 127], [122, 140], [165, 143]])


def resized(gray, scale):
    return np.asarray(Image.fromarray(gray).resize([round(side * scale) for side in gray.shape[::-1]]))


def test_the_astronaut(photo):
    faces = facesieve.detect(photo)
    assert len(faces) == 1
    assert faces.xyxy.dtype == faces.confidence.dtype == faces.landmarks.dtype == np.float32
    assert ious(faces.xyxy, FACE + np.array([80, 0, 80, 0])) > 0.75
    assert faces.confidence[0] > 0.9
    assert np.linalg.norm(faces.landmarks[0] - POINTS - (80, 0), axis=1).max() < 8


@pytest.mark.parametrize("effort", ["fast", "balanced", "thorough"])
@pytest.mark.parametrize("height", [24, 31, 50, 117, 900])
def test_every_size(detector, gray, height, effort):
    scale = height / 117
    assert ious(detector.detect(resized(gray, scale), effort=effort).xyxy[:1], FACE * scale) > 0.6


def test_the_range_of_sizes(detector, gray):
    small = resized(gray, 12 / 117)
    assert not detector.detect(small)
    assert ious(detector.detect(small, min_size=10).xyxy, FACE * 12 / 117).max() > 0.5
    assert len(detector.detect(gray, min_size=100, max_size=130)) == 1
    assert not detector.detect(gray, min_size=170)
    assert not detector.detect(gray, max_size=80)


@pytest.mark.parametrize(
    "region", [np.s_[70:172, 100:188], np.s_[:, 118:], np.s_[:, :172], np.s_[88:], np.s_[:152]], ids=str
)
def test_tight_crops_and_faces_cut_by_the_border(detector, gray, region):
    faces = detector.detect(gray[region])
    assert len(faces) == 1
    assert faces.xyxy.min() >= 0
    assert (faces.xyxy[0, 2:] <= gray[region].shape[::-1]).all()


@given(st.integers(1, 90), st.integers(1, 90), st.integers(0, 255), st.sampled_from([4, 24]))
def test_a_blank_image_has_no_faces(detector, height, width, value, min_size):
    faces = detector.detect(np.full((height, width), value, np.uint8), min_size=min_size)
    assert (faces.xyxy.shape, faces.confidence.shape, faces.landmarks.shape) == ((0, 4), (0,), (0, 5, 2))


def test_swapping_red_and_blue_changes_nothing(detector, portrait):
    rgb = np.asarray(portrait)
    assert detector.detect(rgb[..., ::-1].copy(), threshold=0) == detector.detect(rgb, threshold=0)


@pytest.mark.parametrize("effort", ["fast", "balanced", "thorough"])
def test_a_face_in_a_dark_photo(detector, portrait, effort):
    assert ious(detector.detect(np.asarray(portrait) // 10, effort=effort).xyxy[:1], FACE) > 0.6


def test_a_threshold_only_filters(detector, photo):
    everything = detector.detect(photo, threshold=0, effort="thorough")
    assert len(everything) > 1
    assert (np.diff(everything.confidence) <= 0).all()
    assert detector.detect(photo, effort="thorough") == everything[everything.confidence >= detector.threshold]


def test_threads_change_nothing(detector, gray):
    crowd = np.tile(gray, (8, 7))
    alone = detector.detect(crowd, threshold=0, threads=1)
    assert (alone.confidence > 0.9).sum() == 56
    assert detector.detect(crowd, threshold=0, threads=3) == alone


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", ["threads", *multiprocessing.get_all_start_methods()])
def test_pools_share_one_detector(detector, gray, method):
    images = [np.tile(gray[:, shift:], (4, 4)) for shift in range(16)]
    expected = [detector.detect(image, threads=1) for image in images]
    detector.detect(images[0], threads=2)
    with ThreadPoolExecutor(8) if method == "threads" else multiprocessing.get_context(method).Pool(2) as pool:
        assert list(pool.map(detector.detect, images)) == expected


def test_a_detector_is_immutable_even_after_pickling(detector):
    for copy in (detector, pickle.loads(pickle.dumps(detector))):
        with pytest.raises(dataclasses.FrozenInstanceError):
            copy.threshold = 0.1
        with pytest.raises(ValueError, match="read-only"):
            copy.stages[0].network.layers[0].weights[0] = 1


@pytest.mark.parametrize(
    "options",
    [
        {"threshold": 50},
        {"threshold": float("nan")},
        {"min_size": 0},
        {"min_size": (30, 30)},
        {"max_size": 10},
        {"effort": "best"},
        {"rotation": "sideways"},
        {"threads": 0},
        {"threads": 1.5},
        {"channels": "hsv"},
    ],
    ids=str,
)
def test_a_wrong_option_is_named(detector, gray, options):
    with pytest.raises(facesieve.OptionError, match=f"^{next(iter(options))} must be"):
        detector.detect(gray, **options)


def test_a_search_that_would_fill_the_memory_is_refused():
    detector = facesieve.load("face-svm")
    with pytest.raises(facesieve.OptionError, match="larger min_size"):
        detector.detect(np.broadcast_to(np.uint8(0), (12_000, 12_000)), min_size=4)


def test_detections_index_like_arrays():
    found = detections(np.arange(12), [0.9, 0.6, 0.3], np.zeros((3, 5, 2), np.float32))
    assert found[-1] == found[2:] == found[found.confidence < 0.5] == list(found)[2]
    assert found[1].xyxy.tolist() == [[4, 5, 6, 7]]
    assert found[1].landmarks.shape == (1, 5, 2)
    with pytest.raises(facesieve.OptionError, match=r"\(2, 4\), not \(3, 4\)"):
        detections(np.arange(12), [0.9, 0.6])
