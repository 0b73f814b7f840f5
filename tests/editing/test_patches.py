import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import facesieve
from facesieve.editing.covering import cover_planes
from facesieve.editing.patches import Look
from tests.builders import detections

STYLES = "blur", "mosaic", "fill"


def covered(plane, faces, look, visible=None):
    cover_planes([copy := plane.astype(np.float32)], faces, look, visible)
    return copy


@given(st.sampled_from(STYLES), st.floats(-9, 50), st.floats(10, 70), st.floats(2, 70), st.sampled_from([0, 0.15, 1]))
def test_a_box_keeps_at_most_16_numbers(style, left, width, height, margin):
    """Painting is linear, so whatever pictures go in, the boxes that come out span at most 16 dimensions."""
    faces, look = detections([left, 5, left + width, 5 + height], [1]), Look(style, margin)
    box = np.s_[5 : int(np.ceil(4.99 + height)), max(int(left + 0.01), 0) : int(np.ceil(left + width - 0.01))]
    pictures = np.random.default_rng(0).normal(size=(24, 64, 64))
    outputs = np.array([covered(picture, faces, look)[box].ravel() for picture in pictures])
    assert 1 <= np.linalg.matrix_rank(outputs, tol=1e-4) <= (1 if style == "fill" else 16)


@pytest.mark.parametrize("style", STYLES)
def test_more_boxes_on_a_face_keep_no_more_of_it(rng, style):
    faces = detections([[20, 20, 60, 70], [25, 30, 40, 45], [38, 45, 70, 80]], [0.9, 0.3, 0.2])
    pictures = np.zeros((40, 90, 90))
    pictures[:, 20:70, 20:60] = rng.normal(size=(40, 50, 40))
    outputs = np.array([covered(picture, faces, Look(style)).ravel() for picture in pictures])
    assert np.linalg.matrix_rank(outputs, tol=1e-4) <= 16


def test_the_default_patch_is_smooth_and_rounded_and_the_mosaic_has_16_cells(rng):
    noise = Image.fromarray(rng.integers(0, 256, (200, 200), np.uint8))
    before, box = np.asarray(noise), [50, 50, 150, 150]
    after = np.asarray(facesieve.blur(noise, box)).astype(int)
    assert np.abs(np.diff(after[50:150, 50:150])).max() <= 1
    assert (after[35:42, 35:42] == before[35:42, 35:42]).all()
    assert (after[40:45, 90:110] != before[40:45, 90:110]).mean() > 0.9
    mosaic = np.asarray(facesieve.blur(noise, box, style="mosaic", margin=0))[50:150, 50:150]
    means = before[50:150, 50:150].reshape(4, 25, 4, 25).mean((1, 3))
    np.testing.assert_allclose(mosaic, np.kron(means, np.ones((25, 25))), atol=0.51)


def test_a_weaker_patch_keeps_off_a_visible_face_but_another_face_is_hidden_whole(rng):
    plane, visible = rng.normal(size=(100, 140)).astype(np.float32), detections([40, 30, 80, 80], [0.99])
    faces = detections([[75, 30, 120, 80], [20, 10, 70, 60]], [0.9, 0.2])
    after = covered(plane, faces, Look("fill"), visible)
    np.testing.assert_array_equal(after[30:80, 40:75], plane[30:80, 40:75])
    assert np.ptp(after[30:80, 80:120]) == 0
    assert (after[30:80, 75:80] != plane[30:80, 75:80]).all()
    # A false box that a reviewer has dismissed must not uncover a better face inside it.
    dismissed = detections([0, 0, 140, 100], [0.6])
    np.testing.assert_array_equal(covered(plane, faces[0], Look(), dismissed), covered(plane, faces[0], Look()))


def test_an_unknown_style(portrait):
    with pytest.raises(facesieve.OptionError, match="style must be"):
        facesieve.blur(portrait, style="swirl")
